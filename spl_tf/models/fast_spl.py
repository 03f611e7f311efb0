"""`fast_spl`: the whole horizon in one pass, from one token for each joint."""

import math
from typing import Any

import keras
import numpy as np
from keras import ops

from spl_tf import geometry as g
from spl_tf.errors import choose
from spl_tf.geometry import tree
from spl_tf.geometry.arrays import Tensor, norm
from spl_tf.geometry.rotations import _cross
from spl_tf.layers import Linear, StructuredPrediction
from spl_tf.layers.linear import on_rows, scaled_glorot
from spl_tf.layers.loops import scan
from spl_tf.models.forecaster import Forecaster
from spl_tf.models.heads import CONNECTIVITY
from spl_tf.models.inputs import Frames
from spl_tf.models.losses import euler_difference
from spl_tf.specs import Spec

DEFAULTS = dict(
    units=64,
    blocks=5,
    head="sparse_spl",
    head_units=32,
    span=None,
    looks=20,
    terms=8,
    experts=4,
    world="turn",
    feats="lwp",
    embed="shared",
    mixer="matrix",
    mix_heads=1,
    dropout=0.0,
    drop_path=0.0,
    rest_noise=0.0,
    pose_noise=0.0,
    jitter=0.0,
    shake=0.0,
    amplitude=0.0,
    position_weight=1.0,
    rotation_weight=1.0,
    pose_weight=0.0,
    euler_weight=0.0,
    velocity_weight=0.0,
    root_weight=0.1,
    frame_power=0.5,
    root_dropout=0.15,
    local=1.0,
    expand=2,
    token_dropout=0.0,
    glu=False,
)


class Block(keras.layers.Layer):
    def __init__(self, tokens: int, o: dict) -> None:
        super().__init__()
        units = o["units"]
        self.heads, self.attend, self.glu = o["mix_heads"], o["mixer"] == "attention", o["glu"]
        self.mix = self.add_weight((self.heads, tokens, tokens), keras.initializers.RandomNormal(0, 0.02), name="mix")
        if self.attend:
            self.qkv, self.out = Linear(3 * units), Linear(units, kernel_initializer=scaled_glorot(0.3))
        self.up, self.down = (
            Linear(o["expand"] * units * (2 if self.glu else 1)),
            Linear(units, kernel_initializer=scaled_glorot(0.5)),
        )
        self.built = True

    def call(self, x: Tensor, keep: Tensor = None) -> Tensor:
        j, u = x.shape[0], x.shape[2]
        y = rms(x)
        if self.attend:
            q, k, v = (ops.reshape(t, (j, -1, self.heads, u // self.heads)) for t in ops.split(self.qkv(y), 3, -1))
            w = ops.softmax(ops.einsum("ibhd,jbhd->bhij", q, k) / (u // self.heads) ** 0.5 + 10 * self.mix)
            y = self.out(ops.reshape(ops.einsum("bhij,jbhd->ibhd", w, v), (j, -1, u)))
        elif self.heads == 1:
            y = ops.reshape(ops.matmul(self.mix[0], ops.reshape(y, (j, -1))), (j, -1, u))
        else:
            y = ops.reshape(
                ops.einsum("hij,jbhd->ibhd", self.mix, ops.reshape(y, (j, -1, self.heads, u // self.heads))), (j, -1, u)
            )
        x = x + y
        y = self.up(rms(x))
        if self.glu:
            a, b = ops.split(y, 2, -1)
            y = ops.silu(a) * b
        else:
            y = ops.silu(y)
        y = self.down(y)
        return x + (y if keep is None else y * keep)


def rms(x: Tensor) -> Tensor:
    return x * ops.rsqrt(ops.mean(x * x, axis=-1, keepdims=True) + 1e-4)


def squash(x: Tensor) -> Tensor:
    return x * ops.rsqrt(ops.sqrt(1 + x * x))


@keras.saving.register_keras_serializable(package="spl_tf")
class FastSpl(Forecaster):
    options = tuple(DEFAULTS)
    xla_on_cpu = True
    recipe = {"steps": 4000, "mirror": True, "reverse": 0.0, "speed": 1.0}

    def __init__(self, spec: Spec, **kwargs: Any) -> None:
        o = {k: kwargs.pop(k, v) for k, v in DEFAULTS.items()}
        o["span"] = o["span"] or spec.horizon
        super().__init__(spec, **{"learning_rate": 4e-3, "schedule": "cosine", "weight_decay": 0.05, **kwargs})
        for k, v in o.items():
            setattr(self, k, v)
        parents = spec.skeleton.parents
        self.tokens = (spec.root, *(j for j in spec.modelled if j != spec.root))
        n = len(self.tokens)
        token_parents = tree.subtree_parents(parents, self.tokens)
        tips = np.zeros((n, spec.joints), "float32")
        for t, j in enumerate(self.tokens):
            below = [c for c, p in enumerate(parents) if p == j] or [j]
            tips[t, below] = 1 / len(below)
        self.tips = tips
        self.relative = (np.eye(n) - np.array([[p == k for k in range(n)] for p in token_parents])).astype("float32")
        rest = g.forward_kinematics(np.tile(np.eye(3), (spec.joints, 1, 1)), parents, spec.skeleton.offsets)[1]
        self.size = float(np.linalg.norm(rest - rest[spec.root], axis=-1).mean()) or 1.0
        count = min(o["looks"], spec.seed_frames - 1)
        k = np.arange(count + 1)
        self.lags = k + np.round((spec.seed_frames - 1 - count) * (k / count) ** 3).astype(int)
        self.K = K = min(o["terms"], o["span"])
        t = (np.arange(o["span"]) + 0.5) / o["span"]
        self.basis = (
            np.cumsum(np.cos(np.pi * np.arange(K) * t[:, None] ** 0.6) / (1 + 2 * t[:, None] * o["span"] / spec.fps), 0)
            / spec.fps
        ).astype("float32")
        self.is_root = (np.arange(n) == 0).astype("float32")
        f = self._features({"rotations": ops.zeros((1, spec.seed_frames, spec.joints, 3))}, False)
        width, F = f["x"].shape[-1], f["v"].shape[-1]
        if o["embed"] != "joint":
            self.embedding = Linear(o["units"])
        if o["embed"] != "shared":
            self.own = self.add_weight(
                (n, width, o["units"]), keras.initializers.RandomNormal(0, 0.05 if o["embed"] == "joint" else 0.01)
            )
        self.identity = self.add_weight((n, 1, o["units"]), keras.initializers.RandomNormal(0, 0.3))
        self.stack = [Block(n, o) for _ in range(o["blocks"])]
        self.out_size = 6 * K + 2 * o["experts"]
        if o["head"] == "shared":
            self.output_layer = Linear(self.out_size, kernel_initializer=scaled_glorot(0.05))
        else:
            self.output_layer = StructuredPrediction(
                token_parents,
                self.out_size,
                o["head_units"],
                choose(CONNECTIVITY, o["head"], "head"),
                per_joint_context=True,
                output_scale=0.05,
            )
        self.filters = self.add_weight((2, F, (o["experts"] + 1) * K), keras.initializers.RandomNormal(0, 0.01))
        self.own_filters = self.add_weight((n, 1, 2, 1, 1), "zeros")
        self.seeds = keras.random.SeedGenerator()
        self._network(f, False)

    @property
    def training_horizon(self) -> int:
        return self.span

    def _body(self, quats: Tensor) -> tuple[Tensor, Tensor]:
        spec = self.spec
        keep = (np.arange(spec.joints) != spec.root).astype("float32")[:, None]
        quats = quats * keep + (1 - keep) * np.array([0, 0, 0, 1], "float32")
        return g.forward_kinematics(
            g.quat_to_rotmat(quats), spec.skeleton.parents, np.array(spec.skeleton.offsets, "float32") / self.size
        )

    def _heading(self, quats: Tensor) -> Tensor:
        q = quats[:, self.spec.root]
        for j in tree.ancestors(self.spec.skeleton.parents)[self.spec.root]:
            q = g.quat_multiply(quats[:, j], q)
        return q

    def _features(self, seed: Frames, training: bool) -> dict:
        spec = self.spec
        at = (spec.seed_frames - 1 - self.lags).tolist()
        quats = g.rotvec_to_quat(ops.take(seed["rotations"], at, axis=1))
        rate = (spec.fps / np.diff(self.lags)).astype("float32")[:, None, None]
        turns, places = self._body(quats)
        own = ops.take(quats, self.tokens, axis=2)
        local = g.quat_to_rotvec(g.quat_multiply(g.quat_conjugate(own[:, 1:]), own[:, :-1])) * rate
        turns = ops.take(turns, self.tokens, axis=2)
        axes = ops.swapaxes(turns, -1, -2)
        spin = 0.5 * ops.sum(_cross(axes[:, 1:], axes[:, :-1]), axis=-2) * rate
        tips = ops.einsum("tj,bfjc->bftc", self.tips, places)
        speed = (tips[:, :-1] - tips[:, 1:]) * rate * 2
        heading = self._heading(quats[:, 0])
        root = self.is_root[:, None]
        known = ops.zeros_like(local[:, :1, :1, :1])
        if "root_positions" in seed:
            known = known + 1
            if training:
                u = keras.random.uniform(ops.shape(known), seed=self.seeds)
                known = ops.cast(u >= self.root_dropout, "float32")
                local = local * (1 - root * ops.cast(u < self.root_dropout / 3, "float32"))
            path = ops.take(seed["root_positions"], at, axis=1)
            step = (
                g.quat_rotate(g.quat_conjugate(heading)[:, None], path[:, :-1] - path[:, 1:])[:, :, None]
                * rate
                / self.size
                * known
            )
            spin, speed = spin + root * step, speed * (1 - root) + root * step
        else:
            speed = speed * (1 - root)
        v = ops.transpose(ops.stack([local, spin, speed], 0), (3, 1, 0, 4, 2))  # tokens, batch, kind, axis, time
        r = min(7, v.shape[-1])
        v = ops.concatenate([v, (v[..., : r - 1] - v[..., 1:r]) * 2], -1)
        used = ops.take(v, ["lwp".index(c) for c in self.feats], axis=2)
        n = len(self.tokens)
        dynamic = ops.reshape(squash(used * 3) * 0.7, (n, -1, len(self.feats) * 3 * v.shape[-1]))
        pose = ops.concatenate(
            [g.rotmat_to_sixd(g.quat_to_rotmat(own[:, 0])) * (1 - root), g.rotmat_to_sixd(turns[:, 0]), tips[:, 0]], -1
        )
        if training and self.pose_noise:
            pose = pose + self.pose_noise * keras.random.normal(ops.shape(pose), seed=self.seeds)
        pose = ops.concatenate([2 * pose, known[:, 0] * root], -1)
        x = ops.concatenate([dynamic, ops.transpose(pose, (1, 0, 2))], -1)
        bone = tips[:, 0] - ops.take(places[:, 0], self.tokens, axis=1)
        return dict(
            x=x,
            v=ops.take(v, [0, 2 if self.world == "aim" else 1], axis=2),
            turns=turns[:, 0],
            bone=bone,
            last=own[:, 0],
            heading=heading,
            known=known[:, 0, 0, 0],
            quats=quats[:, :1],
        )

    def _network(self, f: dict, training: bool) -> tuple[Tensor, Tensor]:
        x, n, K = f["x"], len(self.tokens), self.K
        if training and self.token_dropout:
            x = keras.random.dropout(x, self.token_dropout, noise_shape=(n, None, 1), seed=self.seeds) * (
                1 - self.token_dropout
            )
        h = self.identity
        if self.embed != "joint":
            h = h + self.embedding(x)
        if self.embed != "shared":
            h = h + ops.matmul(x, self.own)
        for block in self.stack:
            keep = None
            if training and (self.dropout or self.drop_path):
                keep = keras.random.dropout(
                    ops.ones_like(h),
                    self.dropout or self.drop_path,
                    noise_shape=None if self.dropout else (1, None, 1),
                    seed=self.seeds,
                )
            h = block(h, keep)
        h = rms(h)
        if self.head == "shared":
            out = self.output_layer(h)
        else:
            out = self.output_layer(ops.reshape(ops.transpose(h, (1, 0, 2)), (-1, n * self.units)))
            out = ops.transpose(ops.reshape(out, (-1, n, self.out_size)), (1, 0, 2))
        c = ops.reshape(out[..., : 6 * K], (n, -1, 2, 3, K))
        filtered = ops.reshape(ops.einsum("jbsaf,sfk->jbsak", f["v"], self.filters), (n, -1, 2, 3, self.experts + 1, K))
        c = c + filtered[..., 0, :] * (1 + self.own_filters)
        if self.experts:
            gates = ops.reshape(out[..., 6 * K :], (n, -1, 2, 1, self.experts, 1))
            c = c + ops.sum(filtered[..., 1:, :] * gates, axis=-2)
        c = ops.transpose(c, (2, 1, 4, 0, 3))  # slot, batch, K, tokens, 3
        root = self.is_root[:, None]
        local, world = c[0] * (root + self.local * (1 - root)), c[1] * (1 - root)
        if self.world == "aim":
            bone = f["bone"][:, None]
            world = (
                _cross(bone, ops.einsum("ij,bkjc->bkic", self.relative, world))
                * 0.5
                / (ops.sum(bone * bone, -1, keepdims=True) + 0.1)
            )
        if self.world != "none":
            world = ops.einsum("ij,bkjc->bkic", self.relative, world)
            local = local + ops.sum(f["turns"][:, None] * world[..., None], axis=-2)
        quats = g.quat_multiply(f["last"][:, None], g.rotvec_to_quat(ops.einsum("tk,bkjc->btjc", self.basis, local)))
        path = ops.einsum("tk,bkc->btc", self.basis, c[1][:, :, 0]) * self.size
        return quats, g.quat_rotate(f["heading"][:, None], path)

    def _one_pass(self, seed: Frames) -> Frames:
        quats, path = self._network(self._features(seed, False), False)
        skip = 0 if "root_positions" in seed or self.spec.root in self.spec.modelled else 1
        future = {
            "rotations": self.with_joints(
                seed["rotations"][:, -1:], g.quat_to_rotvec(quats[:, :, skip:]), self.tokens[skip:]
            )
        }
        if "root_positions" in seed:
            future["root_positions"] = seed["root_positions"][:, -1:] + path
        return future

    def continuation(self, seed: Frames, horizon: Any, training: bool) -> Frames:
        keys = [key for key in seed if key != "action"]

        def step(window: list[Tensor], _: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
            future = self._one_pass(dict(zip(keys, window)))
            return [ops.concatenate([old, future[key]], 1)[:, self.span :] for key, old in zip(keys, window)], [
                future[key] for key in keys
            ]

        passes = (horizon + self.span - 1) // self.span
        _, parts = scan(step, [seed[key] for key in keys], [ops.zeros((passes,))])
        return {
            key: ops.reshape(ops.swapaxes(part, 0, 1), (-1, passes * self.span, *part.shape[3:]))[:, :horizon]
            for key, part in zip(keys, parts)
        }

    def objective(self, seed: Frames, future: Frames) -> Tensor:
        spec, S = self.spec, self.spec.seed_frames
        H = min(self.span, future["rotations"].shape[1])
        past, true = seed["rotations"], future["rotations"][:, :H]
        B = ops.shape(past)[0]
        mask = np.array([j in self.tokens[1:] for j in range(spec.joints)], "float32")[:, None]

        def normal(*shape: Any) -> Tensor:
            return keras.random.normal((B, *shape), seed=self.seeds)

        def uniform(*shape: Any) -> Tensor:
            return keras.random.uniform((B, *shape), seed=self.seeds)

        if self.rest_noise or self.shake or self.amplitude:
            w = g.unwrap_rotvec(ops.concatenate([past, true], 1), S - 1)
            if self.amplitude:
                w = w + (w - w[:, S - 1 : S]) * self.amplitude * normal(1, 1, 1) * mask
            w = w + self.rest_noise * 2 * uniform(1, 1, 1) * normal(1, spec.joints, 3) * mask
            if self.shake:
                t = (np.arange(S + H) / spec.fps).astype("float32")[:, None, None]
                hz = 1.5 * 5 ** uniform(1, 1, 1)
                phase = math.tau * (
                    hz * t + 0.15 * normal(1, 1, 1) * ops.sin(4 * uniform(1, 1, 1) * t + 6.3 * uniform(1, 1, 1))
                )
                size = (
                    ops.cast(uniform(1, 1, 1) < self.shake, "float32")
                    * uniform(1, 1, 1)
                    * uniform(1, spec.joints, 1) ** 2
                    * 0.8
                    / hz
                )
                w = w + size * mask * (
                    normal(1, spec.joints, 3) * ops.sin(phase) + normal(1, spec.joints, 3) * ops.cos(phase)
                )
            past, true = w[:, :S], w[:, S:]
        if self.jitter:
            level = ops.relu(2 * uniform(1, 1, 1) - 1) * self.jitter
            past = past + level * normal(S, spec.joints, 3)
        f = self._features({**seed, "rotations": past}, True)
        quats, path = self._network(f, True)
        quats, path = quats[:, :H], path[:, :H]
        target = ops.take(g.rotvec_to_quat(true), self.tokens, axis=2)
        chord = 2 * g.quat_multiply(g.quat_conjugate(target), quats)[..., :3]
        angles = norm(chord)
        gap = (
            self._body(self.with_joints(f["quats"], quats, self.tokens))[1]
            - self._body(self.with_joints(f["quats"], target, self.tokens))[1]
        )
        loss = self.rotation_weight * ops.mean(angles[:, :, 1:], -1) + self.position_weight * 2 * ops.mean(
            norm(gap), -1
        )
        loss = loss + self.root_weight * angles[:, :, 0]
        n = len(self.tokens)
        if self.pose_weight:
            loss = loss + self.pose_weight * norm(angles[:, :, 1:]) / n**0.5
        if self.euler_weight:
            loss = loss + self.euler_weight * norm(norm(euler_difference(target, quats)[:, :, 1:])) / n**0.5
        if self.velocity_weight:
            loss = loss + self.velocity_weight * 2 * ops.mean(
                norm(gap - ops.pad(gap, [[0, 0], [1, 0], [0, 0], [0, 0]])[:, :-1]), -1
            )
        if "root_positions" in seed and "root_positions" in future:
            miss = norm(seed["root_positions"][:, -1:] + path - future["root_positions"][:, :H]) / self.size
            loss = loss + self.root_weight * miss * f["known"][:, None]
        weights = np.arange(1.0, H + 1) ** -self.frame_power
        return ops.sum(loss * (weights / weights.sum()).astype("float32"), axis=1)

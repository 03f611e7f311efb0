"""`fast_spl`: the whole horizon in one pass, from one token for each joint."""

import math
from typing import Any

import keras
import numpy as np
from keras import ops

from spl_tf import geometry as g
from spl_tf.errors import choose
from spl_tf.geometry import tree
from spl_tf.geometry.arrays import Tensor, entries, norm, normalize
from spl_tf.geometry.kinematics import chain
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


def each(f: Any, x: Tensor) -> Tensor:
    return ops.stack([f(c) for c in ops.unstack(x, axis=-1)], -1)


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
        self.above = (np.linalg.inv(self.relative) * (np.arange(n) > 0)).astype("float32")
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
        width, F = f["x"].shape[-1], f["v"][0].shape[-1]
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
        self.seeds = keras.random.SeedGenerator()
        self._network(f, False)

    @property
    def training_horizon(self) -> int:
        return self.span

    def _body(self, quats: Tensor) -> tuple[Tensor, Tensor]:
        """quats (joints, poses, 4) -> turns (tokens, 3, 3, poses), places (joints, 3, poses)"""
        spec = self.spec
        local = ops.stack([e for e in entries(g.quat_to_rotmat(quats), "m")], 1)
        local = ops.reshape(local, (spec.joints, 3, 3, -1))
        keep = (np.arange(spec.joints) != spec.root).astype("float32")[:, None, None, None]
        local = local * keep + (1 - keep) * np.eye(3, dtype="float32")[..., None]
        turns, places = chain(
            local, spec.skeleton.parents, np.array(spec.skeleton.offsets, "float32")[..., None] / np.float32(self.size)
        )
        return ops.stack([turns[j] for j in self.tokens]), ops.stack(places)

    def _heading(self, quats: Tensor) -> Tensor:
        q = quats[:, self.spec.root]
        for j in tree.ancestors(self.spec.skeleton.parents)[self.spec.root]:
            q = g.quat_multiply(quats[:, j], q)
        return q

    def _features(self, seed: Frames, training: bool) -> dict:
        spec, n, F = self.spec, len(self.tokens), len(self.lags)
        at = (spec.seed_frames - 1 - self.lags).tolist()
        rot = ops.transpose(ops.take(seed["rotations"], at, axis=1), (3, 2, 1, 0))  # 3, J, F, B
        quats = g.rotvec_to_quat(ops.stack(ops.unstack(rot), -1))
        rate = (spec.fps / np.diff(self.lags)).astype("float32")[:, None]
        turns, places = self._body(each(lambda c: ops.reshape(c, (spec.joints, -1)), quats))
        turns, places = ops.reshape(turns, (n, 3, 3, F, -1)), ops.reshape(places, (spec.joints, 3, F, -1))
        own = each(lambda c: ops.take(c, self.tokens, axis=0), quats)
        *axial, w = ops.unstack(
            g.quat_multiply(g.quat_conjugate(each(lambda c: c[:, 1:], own)), each(lambda c: c[:, :-1], own)), axis=-1
        )
        scale = ops.where(w < 0, -2.0, 2.0) * rate
        axial = [a * scale for a in axial]
        local = ops.stack(axial, 1)  # n, 3, F-1, B
        root = self.is_root[:, None, None, None]

        def across(matrix: np.ndarray, x: Tensor) -> Tensor:
            return ops.reshape(ops.matmul(matrix, ops.reshape(x, (x.shape[0], -1))), (n, *x.shape[1:-1], -1))

        spin = sum(turns[:, :, c, :-1] * axial[c][:, None] for c in range(3))
        spin = across(self.above, spin)
        speed = across(self.tips * (1 - self.is_root[:, None]), places[:, :, :-1] - places[:, :, 1:]) * rate * 2
        last = g.rotvec_to_quat(seed["rotations"][:, -1])
        heading = self._heading(last)
        known = ops.zeros_like(last[:, 0, 0])
        if "root_positions" in seed:
            known = known + 1
            if training:
                u = keras.random.uniform(ops.shape(known), seed=self.seeds)
                known = ops.cast(u >= self.root_dropout, "float32")
                local = local * (1 - root * ops.cast(u < self.root_dropout / 3, "float32"))
            path = ops.take(seed["root_positions"], at, axis=1)
            step = (
                ops.transpose(g.quat_rotate(g.quat_conjugate(heading)[:, None], path[:, :-1] - path[:, 1:]))
                * rate
                / self.size
                * known
            )
            spin, speed = spin + root * step, speed + root * step
        r = min(7, F - 1)
        kinds = {}
        for c, v in zip("lwp", (local, spin, speed)):
            kinds[c] = ops.transpose(
                ops.concatenate([v, (v[:, :, : r - 1] - v[:, :, 1:r]) * 2], 2), (0, 3, 1, 2)
            )  # n, B, 3, T
        dynamic = [ops.reshape(squash(kinds[c] * 3) * 0.7, (n, -1, 3 * kinds[c].shape[-1])) for c in self.feats]
        tips = ops.transpose(across(self.tips, places[:, :, 0]), (0, 2, 1))
        turns = ops.transpose(turns[:, :, :, 0], (0, 3, 1, 2))
        mine = ops.transpose(ops.take(last, self.tokens, axis=1), (1, 0, 2))
        root = self.is_root[:, None, None]
        pose = ops.concatenate(
            [g.rotmat_to_sixd(g.quat_to_rotmat(mine)) * (1 - root), g.rotmat_to_sixd(turns), tips], -1
        )
        if training and self.pose_noise:
            pose = pose + self.pose_noise * keras.random.normal(ops.shape(pose), seed=self.seeds)
        x = ops.concatenate([*dynamic, 2 * pose, known[:, None] * root], -1)
        bone = tips - ops.transpose(ops.take(places[:, :, 0], self.tokens, axis=0), (0, 2, 1))
        return dict(
            x=x,
            v=[kinds["l"], kinds["p" if self.world == "aim" else "w"]],
            turns=turns,
            bone=bone,
            last=mine,
            heading=heading,
            known=known,
            quats=last,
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
        out, E = ops.cast(out, "float32"), self.experts
        slots = []
        for s in range(2):
            c = ops.reshape(out[..., 3 * K * s : 3 * K * (s + 1)], (n, -1, 3, K))
            parts = ops.split(on_rows(lambda v, s=s: ops.matmul(v, self.filters[s]), f["v"][s]), E + 1, -1)
            c = c + parts[0]
            for e in range(E):
                c = c + parts[e + 1] * out[..., 6 * K + s * E + e, None, None]
            slots.append(ops.transpose(c, (2, 0, 3, 1)))  # 3, n, K, B
        root = self.is_root[:, None, None]
        local, world = slots[0] * (root + self.local * (1 - root)), slots[1] * (1 - root)

        def relative(x: Tensor) -> list[Tensor]:
            return [ops.reshape(ops.matmul(self.relative, ops.reshape(c, (n, -1))), (n, K, -1)) for c in x]

        local, world = ops.unstack(local), ops.unstack(world)
        if self.world == "aim":
            bone = f["bone"][:, None]
            world = ops.unstack(
                _cross(bone * 0.5 / (ops.sum(bone * bone, -1, keepdims=True) + 0.1), ops.stack(relative(world), -1)),
                axis=-1,
            )
        if self.world != "none":
            world, turns = relative(world), ops.transpose(f["turns"], (2, 3, 0, 1))
            local = [local[c] + sum(turns[r, c, :, None] * world[r] for r in range(3)) for c in range(3)]
        half = [ops.einsum("tk,jkb->jtb", self.basis / 2, c) for c in local]
        scale = ops.rsqrt(1 + sum(c * c for c in half))
        quats = g.quat_multiply(
            each(lambda c: c[:, None], f["last"]), ops.stack([*(c * scale for c in half), scale], -1)
        )  # n, T, B, 4
        path = ops.einsum("tk,ckb->btc", self.basis, slots[1][:, 0]) * self.size
        return quats, g.quat_rotate(f["heading"][:, None], path)

    def _one_pass(self, seed: Frames) -> Frames:
        quats, path = self._network(self._features(seed, False), False)
        quats = ops.transpose(quats, (2, 1, 0, 3))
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
        quats, path, n = each(lambda c: c[:, :H], quats), path[:, :H], len(self.tokens)
        target = g.rotvec_to_quat(
            ops.stack(ops.unstack(ops.transpose(ops.take(true, self.tokens, axis=2), (3, 2, 1, 0))), -1)
        )
        x, y, z, _ = ops.unstack(g.quat_multiply(g.quat_conjugate(target), quats), axis=-1)
        squares = 4 * (x * x + y * y + z * z) + 1e-10
        angles = ops.sqrt(squares)
        held = ops.transpose(f["quats"], (2, 1, 0))[:, :, None] + ops.zeros((H, 1))
        index = [self.tokens.index(j) if j in self.tokens else n + j for j in range(spec.joints)]

        def places(q: Tensor) -> Tensor:
            whole = [
                ops.reshape(ops.take(ops.concatenate([c, h]), index, axis=0), (spec.joints, -1))
                for c, h in zip(ops.unstack(q, axis=-1), ops.unstack(held))
            ]
            return ops.reshape(self._body(ops.stack(whole, -1))[1], (spec.joints, 3, H, -1))

        def distance(d: Tensor) -> Tensor:
            return ops.mean(ops.sqrt(ops.sum(d * d, 1) + 1e-10), 0)

        gap = places(quats) - places(target)
        loss = (
            self.rotation_weight * ops.mean(angles[1:], 0)
            + self.position_weight * 2 * distance(gap)
            + self.root_weight * angles[0]
        )
        if self.pose_weight:
            loss = loss + self.pose_weight * ops.sqrt(ops.mean(squares[1:], 0))
        if self.euler_weight:
            loss = loss + self.euler_weight * ops.sqrt(
                ops.mean(ops.sum(ops.square(euler_difference(target, quats)[1:]), -1), 0) + 1e-10
            )
        if self.velocity_weight:
            loss = loss + self.velocity_weight * 2 * distance(
                gap - ops.pad(gap, [[0, 0], [0, 0], [1, 0], [0, 0]])[:, :, :-1]
            )
        loss = ops.transpose(loss)
        if "root_positions" in seed and "root_positions" in future:
            miss = norm(seed["root_positions"][:, -1:] + path - future["root_positions"][:, :H]) / self.size
            loss = loss + self.root_weight * miss * f["known"][:, None]
        weights = np.arange(1.0, H + 1) ** -self.frame_power
        return ops.sum(loss * (weights / weights.sum()).astype("float32"), axis=1)

"""Makes one kind of thing of a model, a user's function and the baseline: a function from a batch to its forecast.

Each may give rotations with root positions, or positions. Either way the forecast is on the protocol's whole skeleton.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from spl_tf import fields, rigs
from spl_tf import geometry as g
from spl_tf.datasets.windows import Arrays, matched
from spl_tf.errors import SplError
from spl_tf.evaluation.protocols.base import WORLD, Batch, Protocol
from spl_tf.evaluation.tracker import Tracker
from spl_tf.fields import ACTION, BODY_POSITIONS, NOISE, POSITIONS, RADIUS, ROOT_POSITIONS, ROTATIONS, SEEN
from spl_tf.geometry import tree
from spl_tf.geometry.interpolation import radius_at_level
from spl_tf.geometry.sequences import continue_path, continue_points
from spl_tf.specs import Spec

Predictor = Callable[[Batch], Arrays]

LEVEL = 0.9  # Of the radius that is scored.


def match_model(spec: Spec, rules: Protocol) -> rigs.Match:
    """Finds a model's joints in the protocol's skeleton, or raises if a model with `spec` cannot be scored by it."""
    wanted, where = rules.spec, f"the {rules.name} protocol on {rules.data.name}"
    if spec.pose == ROTATIONS and wanted.pose == POSITIONS:
        raise SplError(f"The model reads rotations, but the {rules.data.name} data holds keypoints.")
    match = spec.find_in(wanted.skeleton)
    if not np.isclose(spec.fps, wanted.fps, rtol=1e-3):
        raise SplError(f"The model runs at {spec.fps:g} Hz, but {where} is at {wanted.fps:g} Hz.")
    if spec.seed_frames > wanted.seed_frames:
        raise SplError(f"The model reads {spec.seed_frames} seed frames, but {where} gives {wanted.seed_frames}.")
    return match


def check_outputs(model: Any, joints: Sequence[int], rules: Protocol) -> None:
    """Raises unless the protocol can score what the model writes of these `joints`."""
    if ROTATIONS in model.writes:
        return
    if not rules.space:
        raise SplError(f"The {rules.name} protocol scores rotations, and the model forecasts only joint positions.")
    has_space = rules.space == WORLD or BODY_POSITIONS in model.writes
    if not has_space or not set(rules.joints or range(rules.spec.joints)) <= set(joints):
        raise SplError(
            f"The model forecasts the positions of {len(joints)} points, which the {rules.name} protocol does "
            "not score as they are. Use `world`, and name the model's points in `points`."
        )


def point_spec(spec: Spec, joints: Sequence[int]) -> Spec:
    """The spec of some of a rig's joints as bare points."""
    parents = tree.subtree_parents(spec.skeleton.parents, joints)
    offsets = rigs.bones.bone_vectors(parents, rigs.rest_points(spec.skeleton)[:, joints])[0]
    names = tuple(spec.skeleton.names[joint] for joint in joints)
    skeleton = g.Skeleton(names, parents, offsets, spec.skeleton.unit)
    root = list(joints).index(spec.root)
    return spec.replace(skeleton=skeleton, modelled=range(len(joints)), root=root, pose=POSITIONS)


def from_model(model: Any, rules: Protocol, tracker: Tracker | None, batch_size: int) -> Predictor:
    """Gives a model what it `reads`, in its own joint order and unit. One without a rig is bound to the protocol's."""
    rig_free = hasattr(model, "predictor")
    if rig_free:
        model = model.predictor(point_spec(rules.spec, rules.joints) if tracker else rules.spec)
        match = rigs.Match(list(rules.joints if tracker else range(rules.spec.joints)), 1.0)
    else:
        match = match_model(model.spec, rules)
    joints, scale = match
    if tracker and model.reads[0] != POSITIONS:
        raise SplError("`points`, `noise_mm` and `lost` need a model that reads keypoints; this one reads rotations.")
    check_outputs(model, joints, rules)
    noise_size = model.noise_size if rules.samples > 1 else 0
    forecast = partial(model.forecast, xla=False) if getattr(model, "jit_compile", False) else model.forecast

    def predict(batch: Batch) -> Arrays:
        seed = dict(batch.seed)
        if model.reads[0] == POSITIONS:
            seed |= fields.from_points((tracker or Tracker()).observe(rules, batch))
        if model.spec.actions != rules.spec.actions:
            seed.pop(ACTION, None)
        seed = fields.cut_frames(seed, slice(-model.spec.seed_frames, None))
        names = {*model.reads, *([SEEN] if model.reads[0] == POSITIONS else [])}
        inputs = {name: matched(name, values, match) for name, values in seed.items() if name in names}
        if noise_size:
            future = _sampled(model, inputs, batch.numbers, rules, shares_seed=rig_free)
        else:
            future = _one_sample(forecast(inputs, rules.spec.horizon, batch_size), rules)
        if BODY_POSITIONS in future and ROTATIONS not in future:
            future = {POSITIONS: _on_own_bones(future, inputs, model.spec, batch, match, rules) / scale}
        if RADIUS in future:
            future[RADIUS] = radius_at_level(future[RADIUS], model.levels, LEVEL)
        return _on_whole_rig(future, batch.seed, joints, scale, rules)

    return predict


def _on_own_bones(
    future: Arrays, inputs: Arrays, spec: Spec, batch: Batch, match: rigs.Match, rules: Protocol
) -> np.ndarray:
    """Positions that a model worked out on its own skeleton, on the bones and in the space of the protocol."""
    seed, given = (fields.cut_frames(window, slice(-1, None)) for window in (batch.seed, inputs))
    if rules.space == WORLD:
        pose, other, later = rules.world_positions(seed, batch.numbers), spec.positions(given), future[POSITIONS]
    else:
        pose, other = rules.body_positions(seed[ROTATIONS]), spec.body_positions(given[ROTATIONS])
        later = future[BODY_POSITIONS]
    poses = _one_sample({"own": pose[:, :, match.joints], "other": other}, rules)
    return rigs.bones.move_like(spec.skeleton.parents, poses["own"], poses["other"], later, match.scale)


def _sampled(model: Any, inputs: Arrays, numbers: np.ndarray, rules: Protocol, shares_seed: bool) -> Arrays:
    """Each window's draws depend on its number alone, so the batch size cannot change a score."""
    futures = []
    for index, number in enumerate(numbers):
        noise = np.random.default_rng(number).standard_normal((rules.samples, model.noise_size), np.float32)
        seed = {name: values[[index] * (1 if shares_seed else rules.samples)] for name, values in inputs.items()}
        futures.append(model.forecast({**seed, NOISE: noise}, rules.spec.horizon))
    return {name: np.stack([future[name] for future in futures]) for name in futures[0] if name != RADIUS}


def _one_sample(future: Arrays, rules: Protocol) -> Arrays:
    return {name: values[:, None] if rules.samples > 1 else values for name, values in future.items()}


def _on_whole_rig(future: Arrays, seed: Arrays, joints: Sequence[int], scale: float, rules: Protocol) -> Arrays:
    """Puts a forecast of some `joints` into the protocol's skeleton and unit. The other joints hold their pose."""
    spec, whole = rules.spec, {}
    if ROTATIONS in future:
        held = _one_sample(_held(seed, spec), rules)
        leading = future[ROTATIONS].shape[:-2]
        whole[ROTATIONS] = np.broadcast_to(held[ROTATIONS], (*leading, spec.joints, 3)).copy()
        whole[ROTATIONS][..., joints, :] = future[ROTATIONS]
        path = scale * future[ROOT_POSITIONS] if ROOT_POSITIONS in future else held[ROOT_POSITIONS]
        whole[ROOT_POSITIONS] = np.broadcast_to(path, (*leading, 3))
    else:
        whole[POSITIONS] = np.zeros((*future[POSITIONS].shape[:-2], spec.joints, 3), np.float32)
        whole[POSITIONS][..., joints, :] = scale * future[POSITIONS]
    if RADIUS in future:
        whole[RADIUS] = np.zeros((*future[RADIUS].shape[:-1], spec.joints), np.float32)
        whole[RADIUS][..., joints] = scale * future[RADIUS]
    return whole


def from_function(
    function: Callable[[Any], Any], rules: Protocol, tracker: Tracker | None, returns: str, with_root: bool
) -> Predictor:
    """Calls a user's function as `evaluate` documents it."""
    spec = rules.spec
    in_world = returns == POSITIONS and rules.space == WORLD
    joints = list(rules.joints if in_world else range(spec.joints))
    if tracker and not in_world:
        raise SplError('A function gets keypoints only with `returns="positions"`.')

    def call(seed: Arrays) -> Arrays:
        given = {name: seed[name][..., -spec.seed_frames :, :, :].copy() for name in fields.POSES if name in seed}
        if with_root:
            result = function({**given, ROOT_POSITIONS: seed[ROOT_POSITIONS][:, -spec.seed_frames :].copy()})
        else:
            result = function(*given.values())
        return _checked(result, returns, len(next(iter(given.values()))), len(joints), rules)

    def predict(batch: Batch) -> Arrays:
        seed = batch.seed
        if in_world:
            points = (tracker or Tracker()).observe(rules, batch)
            seed = {POSITIONS: points[:, :, joints], ROOT_POSITIONS: points[:, :, spec.root]}
        future = call(seed)
        while future[returns].shape[-3] < spec.horizon:
            guessed = {
                ROOT_POSITIONS: continue_path(seed[ROOT_POSITIONS], spec.fps, future[returns].shape[1]),
                **future,
            }
            more = call({name: np.concatenate([seed[name], values], axis=1) for name, values in guessed.items()})
            future = {name: np.concatenate([values, more[name]], axis=1) for name, values in future.items()}
        frames = (slice(None),) * (future[returns].ndim - 3) + (slice(spec.horizon),)
        future = {name: values[frames] for name, values in future.items()}
        return _on_whole_rig(future, batch.seed, joints, 1.0, rules)

    return predict


def _checked(result: Any, returns: str, windows: int, joints: int, rules: Protocol) -> Arrays:
    """What a function returned, as float32 arrays of the right shapes."""
    result = result if isinstance(result, Mapping) else {returns: result}
    if returns not in result:
        raise SplError(f"The function must return {returns!r}, but returned {list(result)}.")
    poses = np.asarray(result[returns], np.float64)
    if returns == ROTATIONS and poses.ndim > 4 and poses.shape[-3:] == (joints, 3, 3):
        poses = g.rotmat_to_rotvec(g.nearest_rotation(poses))
    future = {returns: poses.astype(np.float32)}
    if returns == ROTATIONS and ROOT_POSITIONS in result:
        future[ROOT_POSITIONS] = path = np.asarray(result[ROOT_POSITIONS], np.float32)
        if path.shape != (wanted := (*poses.shape[:-2], 3)):
            raise SplError(f"The function's root_positions must have shape {wanted}, but have {path.shape}.")
    if poses.ndim == 4:
        future = _one_sample(future, rules)

    expected = (windows, *([rules.samples] if rules.samples > 1 else []), rules.spec.horizon, joints, 3)
    shape, least = future[returns].shape, 1 if returns == ROTATIONS and rules.samples == 1 else rules.spec.horizon
    if len(shape) != len(expected) or (shape[0], *shape[-2:]) != (windows, joints, 3) or shape[-3] < least:
        raise SplError(f"The function must return shape {expected}, but returned {poses.shape}.")
    if rules.samples > 1 and shape[1] not in (1, rules.samples):  # The best of more would be better by luck alone.
        raise SplError(f"The {rules.name} protocol scores {rules.samples} samples, but got {shape[1]}.")
    return future


def _held(seed: Arrays, spec: Spec) -> Arrays:
    """The last pose, carried along at the root's recent velocity."""
    if ROTATIONS not in seed:
        return {POSITIONS: continue_points(fields.to_points(seed), spec.root, spec.fps, spec.horizon)}
    return {
        ROTATIONS: np.repeat(seed[ROTATIONS][:, -1:], spec.horizon, axis=1),
        ROOT_POSITIONS: continue_path(seed[ROOT_POSITIONS], spec.fps, spec.horizon),
    }


def zero_velocity(rules: Protocol) -> Predictor:
    """The baseline. It sees the seed as it was recorded, whatever a tracker does to the model's."""
    return lambda batch: _one_sample(_held(batch.seed, rules.spec), rules)

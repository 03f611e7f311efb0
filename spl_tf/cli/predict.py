"""`spl-tf predict`: forecasts what follows a clip."""

import math
from pathlib import Path
from typing import Any

import spl_tf
from spl_tf.cli.quiet import quietly
from spl_tf.errors import SplError
from spl_tf.io import WRITABLE, Clip
from spl_tf.models.any_spl.predictor import Stored
from spl_tf.models.loading import find_model, pretrained_names
from spl_tf.models.zoo import BASELINES
from spl_tf.serving.binding import SEED_SECONDS, clip_spec
from spl_tf.training import folder

PRETRAINED = "any_spl_human"
_ANIMATION = ".gif"
_MOST_SAMPLES = 1000


def read_clip(path: str, given: dict[str, Any]) -> Clip:
    """A clip, with what the flags say that its file may not."""
    return spl_tf.read_motion(path, **{name: given[name] for name in ("fps", "up", "animation") if name in given})


def _targets(output: Path, samples: int | None) -> list[Path]:
    """The files to write. Samples are numbered, unless they share one animation."""
    endings = (*WRITABLE, _ANIMATION)
    if output.suffix.lower() not in endings:
        raise SplError(f"--output must end in one of {', '.join(endings)}, but is {output}.")
    if samples is not None and not 1 <= samples <= _MOST_SAMPLES:
        raise SplError(f"--samples must be 1 to {_MOST_SAMPLES}, but is {samples}.")
    if samples is None or output.suffix.lower() == _ANIMATION:
        return [output]
    return [output.with_stem(f"{output.stem}_{number}") for number in range(1, samples + 1)]


def _open_model(name: str, clip: Clip) -> Any:
    """A stored model, or a baseline on the clip's own rig."""
    if name in pretrained_names() and (stored := Stored.read(find_model(name))):
        return stored  # It needs no TensorFlow, which takes seconds to start.
    with quietly():
        if name in BASELINES and not Path(name).exists():
            spec = clip_spec(clip)
            model = spl_tf.create_model(name, spec.replace(seed_frames=max(min(spec.seed_frames, len(clip)), 2)))
        else:
            model = spl_tf.load_model(name)
    model.jit_compile, model.run_eagerly = False, True  # One forecast is over sooner than compiling it.
    return model


def predict(given: dict[str, Any]) -> None:
    """Writes the forecast alone to a motion file, or the end of the clip and the forecast to an animation."""
    source, samples, horizon_ms = given["input"], given.get("samples"), given.get("horizon_ms")
    targets = _targets(Path(given["output"]).expanduser(), samples)
    clip = read_clip(source, given)
    for target in targets:
        folder.check_spares_runs(target)
        if target.exists() and target.samefile(Path(source).expanduser()):
            raise SplError(f"{target} is the input file. Name another --output, so that the recording is kept.")
    model = _open_model(given.get("model", PRETRAINED), clip)
    try:
        if samples is None:
            futures = [spl_tf.forecast(model, clip, horizon_ms)]
        else:
            futures = spl_tf.serving.forecast_samples(model, clip, samples, horizon_ms, given.get("seed", 0))
    except SplError as error:
        raise SplError(f"{source}: {error}") from None

    if targets[0].suffix.lower() == _ANIMATION:
        seed = clip[-math.ceil(SEED_SECONDS * clip.fps) :]
        spl_tf.plotting.animate(seed, futures if samples else futures[0]).save(targets[0])
    else:
        for target, future in zip(targets, futures):
            spl_tf.write_motion(target, future)
    written, frames = f"{targets[0]} to {targets[-1].name}" if targets[1:] else targets[0], len(futures[0])
    print(f"Wrote {written}: {frames} frames at {clip.fps:.5g} Hz ({1000 * frames / clip.fps:.0f} ms).")

"""`spl-tf predict`: forecasts what follows a clip."""

import math
from pathlib import Path

import spl_tf
from spl_tf.cli.quiet import quietly
from spl_tf.errors import SplError
from spl_tf.training import folder

_ENDINGS = (".bvh", ".npz", ".gif")


def predict(model: str, input: str, output: str, horizon_ms: float | None) -> None:
    """Writes the forecast alone to a `.bvh` or `.npz` file, or the seed and the forecast to a `.gif`."""
    target = Path(output).expanduser()
    if target.suffix.lower() not in _ENDINGS:
        raise SplError(f"--output must end in one of {', '.join(_ENDINGS)}, but is {output}.")
    folder.check_spares_runs(target)
    motion = spl_tf.read_motion(input)
    if target.exists() and target.samefile(Path(input).expanduser()):
        raise SplError(f"--output is the input file, {input}. Name another, so that the recording is kept.")
    with quietly():
        forecaster = spl_tf.load_model(model)
    forecaster.jit_compile, forecaster.run_eagerly = False, True  # One forecast is over sooner than compiling it.
    try:
        future = spl_tf.forecast(forecaster, motion, horizon_ms)
    except SplError as error:
        raise SplError(f"{input}: {error}") from None
    if target.suffix.lower() == ".gif":
        seed = motion[-math.ceil(forecaster.spec.seed_frames * motion.fps / forecaster.spec.fps) :]
        spl_tf.plotting.animate(seed, future).save(target)
    else:
        spl_tf.write_motion(target, future)
    print(f"Wrote {output}: {len(future)} frames at {future.fps:.5g} Hz ({1000 * len(future) / future.fps:.0f} ms).")

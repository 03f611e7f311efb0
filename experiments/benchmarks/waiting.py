"""How long a user of `any_spl_human` waits in Python: for a first forecast, for later ones, and for a crowd."""

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cases import timed
from commands import swaying, with_extra_joints

import spl_tf
from spl_tf import files

CALLS, PEOPLE = 300, 100


def forecasting(model: Any, take: Any, horizon_ms: float = 400) -> Callable[[], Any]:
    """Each call forecasts another two seconds of the take."""
    clips = itertools.cycle([take[start : start + 60] for start in range(20)])
    return lambda: spl_tf.forecast(model, next(clips), horizon_ms)


def pushing(model: Any, take: Any, people: int) -> Callable[[], Any]:
    """Each call gives every person a new frame, and gets their forecasts."""
    is_rig = isinstance(take, spl_tf.Motion)
    frames = itertools.cycle(zip(take.rotations, take.root_positions) if is_rig else zip(take.positions()))
    streams = [spl_tf.Stream(model, like=take) for _ in range(people)]
    for stream in streams:
        stream.add(take)

    def for_all() -> Any:
        for stream in streams:
            stream.add(*next(frames))
        return spl_tf.Stream.forecast_all(streams)

    return for_all if people > 1 else lambda: streams[0].push(*next(frames))


def main() -> None:
    walk, model = spl_tf.datasets.walker("walk"), spl_tf.load_model("any_spl_human")
    points = spl_tf.Keypoints(walk.positions(), walk.fps, parents=walk.skeleton.parents)
    wide = swaying(with_extra_joints(walk.skeleton, 200), 5, 30, 0)
    clips = [walk[start : start + 60] for start in range(PEOPLE)]
    works = {
        "The first `forecast` after loading": (forecasting(model, walk), 1),
        "The first on another rig, of 200 joints": (forecasting(model, wide), 1),
        "`forecast` after that": (forecasting(model, walk), CALLS),
        "The same with `up` stated": (forecasting(model, walk.replace(up="z")), CALLS),
        "The same on keypoints": (forecasting(model, points), CALLS),
        "The same on 200 joints": (forecasting(model, wide), CALLS),
        "`forecast` of 1000 ms": (forecasting(model, walk, 1000), CALLS),
        f"`forecast` of a list of {PEOPLE} clips": (lambda: spl_tf.forecast(model, clips), 10),
        "`forecast_samples`, 20 futures of 2 s": (lambda: spl_tf.forecast_samples(model, clips[0], 20, 2000), 10),
    }
    results = {label: timed(*work) for label, work in works.items()}
    for label, take in {"": walk, " on keypoints": points, " on 200 joints": wide}.items():
        results[f"`Stream.push`{label}"] = timed(pushing(model, take, 1), CALLS)
    results[f"`add` and `forecast_all` for {PEOPLE} people"] = timed(pushing(model, walk, PEOPLE), 20)
    files.write_json(Path(__file__).with_name("results") / "waiting.json", results)
    print(*results.items(), sep="\n")


if __name__ == "__main__":
    main()

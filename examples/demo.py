"""`make demo`: trains on the synthetic walkers, prints the scores, exports a SavedModel and draws a forecast."""

import sys
from pathlib import Path

import spl_tf
from spl_tf.cli.main import main

workdir = Path(sys.argv[1])
if status := main(["train", f"--workdir={workdir}", "--steps=600", "--validations=3", "--score_splits=test"]):
    sys.exit(status)

model = spl_tf.load_model(workdir)
model.export(workdir / "saved_model")

seeds, futures = spl_tf.load_dataset("walkers").fixed("test")[:1].cut()
clips = model(seeds), futures
seed, forecast, truth = ({key: frames[key][0] for key in futures} for frames in (seeds, *clips))
spl_tf.plotting.animate(seed, forecast, truth, spec=model.spec).save(workdir / "forecast.gif")
print(f"Wrote {workdir / 'saved_model'} and {workdir / 'forecast.gif'}.")

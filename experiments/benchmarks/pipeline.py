"""Times `fit` on tf.data windows, with each model's default augmentation, against `fit` on one constant batch."""

import argparse
import statistics

from cases import repeated, time_fit

import spl_tf
from spl_tf import files
from spl_tf.datasets import Augment

MODELS = {"fast_spl": {}, "rnn_spl": {"units": 96, "input_units": 64}}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", default="walkers")
    parser.add_argument("--source")
    parser.add_argument("--json")
    args = parser.parse_args()
    data, results = spl_tf.load_dataset(args.dataset, args.source), {}
    for name, options in MODELS.items():
        model = spl_tf.create_model(name, data.spec, **options)
        augment = Augment(*(model.recipe[field] for field in ("mirror", "reverse", "speed")))
        windows = data.windows("train", augment=augment)
        feeds = {"pipeline": windows.repeat(), "constant": repeated(next(iter(windows)))}
        rounds = [{feed: time_fit(model, batches, 2.0)[1] for feed, batches in feeds.items()} for _ in range(3)]
        times = {feed: round(statistics.median(row[feed]["median"] for row in rounds), 2) for feed in feeds}
        results[name] = {"parameters": model.count_params(), **times}
        print(name, results[name], f"{times['constant'] / times['pipeline']:.0%} of the constant batch's rate")
    if args.json:
        files.write_json(args.json, results)


if __name__ == "__main__":
    main()

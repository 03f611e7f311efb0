import csv
import dataclasses
import io
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import toys
from markdown_it import MarkdownIt
from scipy import stats

import spl_tf
from spl_tf import SplError
from spl_tf.cli.compare import rows_of
from spl_tf.cli.main import main
from spl_tf.comparison import tables
from spl_tf.training import Config

AWKWARD = ['=HYPERLINK("x")', " @a|b\n", "[*_x_*] <b>&amp;`$\\frac{`", "50% of a_b #1 --fast ~^"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Six test clips of one length."""
    packed = toys.dataset(tmp_path_factory.mktemp("toy") / "data")
    return packed.with_splits({clip.name: "test" for clip in packed.clips("all")})


def going_on(share):
    return lambda seeds: seeds[:, -1:] + share * (seeds[:, -1:] - seeds[:, -2:-1])


def by_clip(model, data):
    alone = (data.with_splits({clip.name: "test"}) for clip in data.clips("test"))
    return np.array([spl_tf.evaluate(model, one).metrics["position"]["mean"][-1] for one in alone])


def test_a_cell_has_the_mean_and_spread_of_the_seeds_and_the_t_interval_of_the_clips(data):
    seeds = [going_on(0.5), going_on(0.9)]
    ours, held = np.array([by_clip(seed, data) for seed in seeds]), by_clip(going_on(0), data)
    for versus, clips in ((None, ours.mean(axis=0)), ("zero-velocity", ours.mean(axis=0) - held)):
        comparison = spl_tf.compare({"ours": seeds}, data, versus=versus)
        interval = stats.t.interval(0.95, 5, clips.mean(), stats.sem(clips))
        expected = (clips.mean(), ours.mean(axis=1).std(ddof=1), *interval)
        assert comparison.rows[1].scores["position"][-1] == pytest.approx(expected, rel=1e-5)
    assert (comparison.clips, [row.seeds for row in comparison.rows]) == (6, [1, 2])
    (cell,) = spl_tf.compare(seeds[:1], data.with_splits({"clip0": "test"})).rows[1].scores["position"]
    assert cell == (pytest.approx(ours[0, 0]), None, None, None)


def test_a_clip_that_one_model_was_trained_on_is_left_out_for_all(walkers):
    taught, (seen, *others) = going_on(0.5), walkers.clips("test")
    taught.trained_on = walkers.with_splits({seen.name: "train"}).fingerprints("train")
    few = walkers.with_splits({clip.name: "test" for clip in (seen, *others[:2])})
    comparison = spl_tf.compare({"taught": taught, "same": going_on(0.5)}, few)
    assert (comparison.trained_on, comparison.clips) == ([seen.name], 2)
    assert comparison.rows[1].scores == comparison.rows[2].scores


def test_names_stay_text_in_each_format(data, tmp_path):
    quoted = {AWKWARD[-1]: {"position": [12.5]}}
    comparison = spl_tf.compare({name: going_on(1) for name in AWKWARD[:-1]}, data, metric="position", quoted=quoted)
    names = [name.replace("\n", " ") for name in AWKWARD]

    tokens = MarkdownIt().enable(["table", "strikethrough"]).parse(comparison.to_markdown())
    shown = [token.children for token in tokens if token.type == "inline"][1:][9::4]
    assert [[part.type for part in cell] for cell in shown[:3]] == [["text"]] * 3
    assert [cell[-1].content.strip() for cell in shown] == [name.strip() for name in names]

    lines = list(csv.DictReader(io.StringIO(comparison.to_csv())))[1:]
    assert [line["model"] for line in lines] == [f"'{names[0]}", f"'{names[1]}", *names[2:]]
    assert [lines[-1][key] for key in ("source", "mean", "low")] == ["quoted", "12.5", ""]
    assert tables.comma_separated(["-x"], [[-1.5]]) == '"\'-x"\n-1.5\n'

    assert r"50\% of a\_b \#1 -{}-fast \textasciitilde{}\textasciicircum{} &  & 12.5" in comparison.to_latex()
    assert r"{[}{*}\_x\_{*}{]} \textless{}b\textgreater{}\&amp;" in comparison.to_latex()

    assert [text.get_text() for text in comparison.plot().legends[0].get_texts()][1:4] == names[:3]
    comparison.save(tmp_path / "plot.PNG")
    assert (tmp_path / "plot.PNG").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("ending", [".md", ".csv", ".tex"])
def test_a_table_replaces_only_an_earlier_one(ending, data, tmp_path):
    comparison, path = spl_tf.compare([going_on(1)], data), tmp_path / f"table{ending}"
    comparison.save(path)
    comparison.save(path)
    path.write_text("My own work")
    with pytest.raises(SplError, match="not an earlier comparison"):
        comparison.save(path)
    assert path.read_text() == "My own work"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"quoted": {"paper": {"position": [1, 2]}}}, "for each of"),
        ({"quoted": {"paper": {"position": ["1"]}}}, "for each of"),
        ({"quoted": {"paper": [1]}}, "must say which"),
        ({"quoted": {"paper": {"mpjpe": [1]}}}, "Unknown quoted metric"),
        ({"versus": "nobody"}, "Unknown row"),
        ({"metric": "speed"}, "Unknown metric"),
        ({"models": {"twice": [len, len]}}, "one model twice"),
        ({"models": []}, "at least one model"),
    ],
)
def test_a_mistake_is_named(options, message, data):
    with pytest.raises(SplError, match=message):
        spl_tf.compare(**{"models": [going_on(1)], "data": data} | options)


def test_the_command_puts_the_seeds_of_one_recipe_in_one_row(walkers, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    spl_tf.create_model("zero_velocity", walkers.spec).save("model.keras")
    for name, changes in {"a0": {}, "a1": {"seed": 1}, "steps=5": {"seed": 2, "steps": 5}}.items():
        config = dataclasses.asdict(Config("zero_velocity", **changes))
        record = {"format_version": 1, "config": config, "data_fingerprint": walkers.description.fingerprint}
        Path(name).mkdir()
        Path(name, "config.json").write_text(json.dumps(record))
        shutil.copy("model.keras", name)
    rows = rows_of(["a0", "steps=5", "a1", "x=steps=5", "x=zero_velocity"])
    assert rows == {"a*": ["a0", "a1"], "steps=5": ["steps=5"], "x": ["steps=5", "zero_velocity"]}

    Path("papers.json").write_text(json.dumps({"default": {"Theirs": {"angle": [1, None, 3, 4]}}}))
    assert main(["compare", "a0", "--metric=angle", "a1", "--quoted=papers.json", "--output=table.md"]) == 0
    printed = capsys.readouterr().out
    assert printed == Path("table.md").read_text(encoding="utf-8")
    assert "| angle | a\\* | 2 | " in printed and "| *quoted:* Theirs |  | 1.000 |  | 3.000 |" in printed
    assert main(["compare", "a0", "--output=papers.json"]) == main(["compare"]) == 1

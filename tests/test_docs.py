"""Runs the manual's examples and the notebooks. A block fenced as `py` needs the user's own files, and is not run."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("datasets/*.md"), *ROOT.glob("spl_tf/**/*.md")])


def code_in(path):
    text = path.read_text(encoding="utf-8")
    if path.suffix == ".ipynb":
        return ["".join(cell["source"]) for cell in json.loads(text)["cells"] if cell["cell_type"] == "code"]
    return re.findall(r"^```python\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "path", [*filter(code_in, PAGES), *sorted(ROOT.glob("notebooks/*.ipynb"))], ids=lambda p: p.name
)
def test_the_examples_run(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for block in code_in(path):
        exec(compile(block, path.name, "exec"), names)
    if "report" in names:  # A trained example must have learnt something.
        report = names["report"]
        assert report.metrics["position"]["mean"][-1] < report.zero_velocity["position"]["mean"][-1]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    links = re.findall(r"\]\((?!https?:)([^)#]+)", prose)
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_tables_are_those_of_the_result_files():
    assert subprocess.run([sys.executable, ROOT / "experiments/tables.py", "--check"]).returncode == 0

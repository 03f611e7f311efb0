"""Writes tables as Markdown, LaTeX and CSV, and makes a name plain text in each."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Sequence

Cells = Sequence[str]

# An underscore inside a word is no markup, and is left readable.
_MARKDOWN = re.compile(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])")
_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "±": r"$\pm$",
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # At the start of a row, they would be read as part of the line break.
}


def one_line(text: str) -> str:
    """The text with a space for each line break or other control character."""
    return "".join(" " if unicodedata.category(sign) in ("Cc", "Cs", "Zl", "Zp") else sign for sign in text)


def markdown_text(text: str) -> str:
    """Markdown that shows `text` as it is."""
    return _MARKDOWN.sub(r"\\\g<0>", one_line(text))


def latex_text(text: str) -> str:
    """LaTeX that shows `text` as it is."""
    return re.sub("-(?=-)", "-{}", "".join(_LATEX.get(sign, sign) for sign in one_line(text)))


def markdown(header: Cells, rows: Iterable[Cells]) -> str:
    """A table of cells that are Markdown already."""
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])


def latex(header: Cells, rows: Iterable[Cells], labels: int) -> str:
    """A `tabular` of cells that are LaTeX already. The first `labels` columns are set left, and the others right."""
    head, *body = (" & ".join(row) + r" \\" for row in [header, *rows])
    columns = "l" * labels + "r" * (len(header) - labels)
    return "\n".join(
        [rf"\begin{{tabular}}{{{columns}}}", r"\hline", head, r"\hline", *body, r"\hline", r"\end{tabular}"]
    )


def comma_separated(header: Cells, rows: Iterable[Sequence[str | float | None]]) -> str:
    """A CSV table. Text that a spreadsheet would run as a formula gets an apostrophe in front."""

    def inert(cell: str | float | None) -> str | float | None:
        if not isinstance(cell, str):
            return cell
        is_formula = unicodedata.normalize("NFKC", one_line(cell)).lstrip().startswith(("=", "+", "-", "@"))
        return "'" * is_formula + one_line(cell)

    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerows(map(inert, row) for row in [header, *rows])
    return text.getvalue()


def with_spread(mean: float, deviation: float | None, digits: int) -> str:
    """Such as "57.4 ± 0.2", or the mean alone."""
    return f"{mean:z.{digits}f}" + ("" if deviation is None else f" ± {deviation:.{digits}f}")

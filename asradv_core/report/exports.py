"""A table as text, CSV and LaTeX. Users' text stays text in all three."""

import csv
import io
import math
import re
import textwrap
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from asradv_core.report.tables import NAMES, Table
from asradv_core.runs.rates import Rate

_ROWS_AT_ONCE = 20_000
_UNITS = "rates are fractions of 1 with 95% intervals; levels are in dB"
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
}
_LONGEST_HEADING_LINE = 12


def caption_of(said: Mapping[str, str]) -> str:
    return "; ".join(f"{name} {value}" for name, value in said.items())


def as_text(table: Table) -> str:
    table, said = table.compact()
    lines = [table.headings, *table.texts()]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    title = f"{table.title}{f' ({caption_of(said)})' * bool(said)}, with 95% intervals"
    return "\n".join([title, *("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)])


def as_csv(table: Table, *, has_figures: bool = True) -> bytes:
    """Rates as fractions, each with the two ends of its interval."""
    known = (name for row in table.rows for name, value in row.items() if value is not None)
    columns = list(dict.fromkeys([*table.columns, *known]))
    rates = {name for row in table.rows for name, value in row.items() if isinstance(value, Rate)}
    header = [
        name + end for name in columns for end in (("", "_low", "_high") if name in rates else [""])
    ]
    last = {"figure": table.figure, "units": _UNITS * has_figures}
    last = {name: value for name, value in last.items() if value}

    def cells(row: Mapping[str, Any]) -> Iterator[Any]:
        for name in columns:
            yield from (row.get(name) or [None] * 3) if name in rates else [row.get(name)]

    file = io.StringIO()
    lines = [[*header, *last], *([*cells(row), *last.values()] for row in table.rows)]
    csv.writer(file).writerows(map(_inert, line) for line in lines)
    return file.getvalue().encode(errors="backslashreplace")


def frame_as_csv(table: pd.DataFrame) -> Iterator[bytes]:
    """In parts, so that a large table is never held twice."""
    for start in range(0, max(len(table), 1), _ROWS_AT_ONCE):
        part = table.iloc[start : start + _ROWS_AT_ONCE]
        texts = {
            name: pd.Series(map(_inert, part[name]), part.index, object)
            for name in part.select_dtypes(exclude=["number", "bool", "boolean"])
        }
        text = part.assign(**texts).to_csv(index=False, header=not start)
        yield text.encode(errors="backslashreplace")


def _inert(value: Any) -> Any:
    if isinstance(value, float):
        return None if math.isnan(value) else round(value, 6)
    # A spreadsheet would run this as a formula.
    return f"'{value}" if isinstance(value, str) and value.startswith(tuple("=+-@\t\r")) else value


def as_latex(whole: Table) -> bytes:
    """A float with a caption, for booktabs. With graphicx it shrinks to the width of the page."""
    table, said = whole.brief().compact()

    def cell(value: Any, text: str) -> str:
        if not isinstance(value, Rate):
            return _escaped(text)
        figure, _, interval = text.partition(" ")
        return _stacked([_escaped(figure), *[rf"\tiny {_escaped(interval)}"] * bool(interval)])

    head = " & ".join(_stacked(_wrapped(_escaped(heading))) for heading in table.headings)
    body = [
        " & ".join(
            cell(row.get(name), text) for name, text in zip(table.columns, line, strict=True)
        )
        for row, line in zip(table.rows, table.texts(), strict=True)
    ]
    caption = _escaped(table.title + f" ({caption_of(said)})" * bool(said))
    lines = [
        r"\begin{table}",
        r"\centering\small\setlength{\tabcolsep}{4pt}\providecommand{\resizebox}[3]{#3}",
        rf"\caption{{{caption}, with 95\% intervals.}}\label{{tab:asradv-{table.name}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{''.join('l' if c in NAMES else 'r' for c in table.columns)}}}",
        *(r"\toprule", rf"{head} \\", r"\midrule", *(rf"{line} \\" for line in body)),
        *(r"\bottomrule", r"\end{tabular}}", r"\end{table}", ""),
    ]
    return "\n".join(lines).encode()


def _escaped(text: str) -> str:
    """pdfLaTeX stops at a letter that its fonts lack, so only the commonest accents are kept."""
    composed = unicodedata.normalize("NFC", " ".join(text.split()))
    return "".join(_LATEX.get(c, c) for c in re.sub("[^ -~à-ïñ-öù-ü]", "?", composed))


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(
        text, _LONGEST_HEADING_LINE, break_long_words=False, break_on_hyphens=False
    )


def _stacked(lines: list[str]) -> str:
    joined = r"\\{}".join(lines)
    return (
        rf"\begin{{tabular}}[t]{{@{{}}r@{{}}}}{joined}\end{{tabular}}" if len(lines) > 1 else joined
    )

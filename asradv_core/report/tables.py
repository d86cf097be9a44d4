"""A study's tables, and each as text, CSV and LaTeX. Users' text stays text in all three."""

import csv
import functools
import io
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from asradv_core.report.figures import Cell, Figures
from asradv_core.report.flags import raised_flags
from asradv_core.runs.rates import Rate

_ROWS_AT_ONCE = 20_000
_HEADINGS = {
    "budget_db": "budget (dB)",
    "utterances": "clips",
    "snr_db": "SNR (dB)",
    "clean_wer": "clean WER",
    "noise_wer": "noise WER",
    "wer": "WER",
    "capped_wer": "capped WER",
    "target_wer": "WER to target",
    "worst_wer": "worst WER",
    "capped_worst_wer": "capped worst WER",
    "target_success": "target reached",
    "already_met": "goal already met",
    "left_out": "left out",
    "counted_by": "counted by",
    "channel_success": "success in channel",
}
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{character: f"{{{character}}}" for character in "[]*"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "\n": " ",
}


class Table(NamedTuple):
    name: str
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]

    @property
    def headings(self) -> list[str]:
        return [_HEADINGS.get(column, column) for column in self.columns]

    def texts(self) -> list[list[str]]:
        return [list(map(shown, self.columns, row)) for row in self.rows]

    def compact(self) -> tuple["Table", str]:
        """Without the columns of names that are the same in every row, which become a caption."""
        same = {
            column: self.rows[-1][i]
            for i, column in enumerate(self.columns)
            if column in ("source", "model", "against", "counted_by")
            and len({row[i] for row in self.rows} - {None}) == 1
        }
        caption = "; ".join(
            f"{_HEADINGS.get(column, column)} {name}" for column, name in same.items()
        )
        return _select(self, [c for c in self.columns if c not in same]), caption


def tables(figures: Figures) -> Iterator[Table]:
    """The headline tables, then the one that has every condition."""
    found = [_filled("curve", "WER against budget", figures.curve)] if figures.curve else []
    if figures.manifest["kind"] != "evaluate" and figures.scores and figures.cells:
        found += _matrices(figures)
    if figures.cells:
        found.append(_filled("conditions", "Every condition", figures.cells))
    remarks = {
        "against": figures.is_own_reference and "the model's own transcript of the clean clip",
        "counted_by": figures.units,
        "status": figures.incomplete and "incomplete",
    }
    # In every row, so that no export and no pasted line loses them.
    made = {column: remark for column, remark in remarks.items() if remark}
    for table in found:
        rows = [[*row, *made.values()] for row in table.rows]
        title = table.title + " (incomplete)" * bool(figures.incomplete)
        yield Table(table.name, title, [*table.columns, *made], rows)


def _filled(name: str, title: str, rows: Sequence[Any]) -> Table:
    """Without the columns that say nothing."""
    table, counts = Table(name, title, rows[0]._fields, rows), ("already_met", "left_out")
    used = [
        column
        for column in table.columns
        if any(
            getattr(row, column) if column in counts else getattr(row, column) is not None
            for row in rows
        )
    ]
    is_one_source = name == "curve" and len({row.source for row in rows}) == 1
    used = [c for c in used if c != "condition" and not (c == "source" and is_one_source)]
    return _select(table, sorted(used, key=lambda column: column != "source"))


def _select(table: Table, columns: Sequence[str]) -> Table:
    places = [list(table.columns).index(column) for column in columns]
    return table._replace(columns=columns, rows=[[row[i] for i in places] for row in table.rows])


def _matrices(figures: Figures) -> Iterator[Table]:
    victims = list(figures.scores)

    def among(name: str) -> np.ndarray:
        return functools.reduce(
            np.intersect1d, (figures.columns(name, v)["index"] for v in victims)
        )

    # All the victims of a row are judged on the same utterances.
    cells = {
        name: [figures.cell(name, victim, shared) for victim in victims]
        for name in dict.fromkeys(cell.condition for cell in figures.cells)
        for shared in [among(name)]
    }

    def row(head: list[Any], heard: list[Cell], figure: str) -> list[Any]:
        return [*head, heard[0].utterances, *(getattr(cell, figure) for cell in heard)]

    def matrix(name: str, title: str, figure: str) -> Table:
        rows = [row([c[0].source, c[0].attack, c[0].budget_db], c, figure) for c in cells.values()]
        if figure == "wer":
            # Noise is shown once for each loudness.
            levels = {f"{c[0].snr_db:.0f}": c for c in cells.values() if c[0].utterances}
            clean = row([None, "clean", None], next(iter(cells.values())), "clean_wer")
            rows = [
                *[clean] * (not figures.is_own_reference),
                *(
                    row([None, "noise", round(c[0].snr_db, 1)], c, "noise_wer")
                    for c in levels.values()
                ),
                *rows,
            ]
        return Table(name, title, ["source", "attack", "budget_db", "utterances", *victims], rows)

    yield matrix(
        "matrix",
        "WER of each victim" + " against the truth" * (not figures.is_own_reference),
        "wer",
    )
    if any(cell.wer and cell.wer.value > 1 for cell in figures.cells):
        yield matrix(
            "matrix-capped", "The same, with at most one error for each word", "capped_wer"
        )
    if any(cell.target_wer for cell in figures.cells):
        yield matrix("matrix-target", "WER of each victim against the target", "target_wer")
        yield matrix("matrix-exact", "Exact matches with the target", "success")


def shown(column: str, value: Any) -> str:
    if value is None:
        return ""
    if column == "channel_success":
        return f"{value:.1%}"
    return f"{round(value, 1):g}" if isinstance(value, float) else str(value)


def as_csv(table: Table) -> bytes:
    """Rates as fractions, each with the two ends of its interval."""
    places = range(len(table.columns))
    has_interval = [any(isinstance(row[i], Rate) for row in table.rows) for i in places]

    def cells(row: Sequence[Any], is_header: bool = False) -> Iterator[Any]:
        for value, triple in zip(row, has_interval, strict=True):
            if triple and is_header:
                yield from (_inert(value + end) for end in ("", "_low", "_high"))
            else:
                yield from map(_inert, (value or (None,) * 3) if triple else [value])

    file = io.StringIO()
    csv.writer(file).writerows([cells(table.columns, True), *map(cells, table.rows)])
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


def as_latex(table: Table) -> bytes:
    """A tabular for the booktabs package."""
    head, *body = (
        " & ".join(text.translate(str.maketrans(_LATEX)) for text in row) + r" \\"
        for row in [table.headings, *table.texts()]
    )
    alignment = "".join("l" if c in ("source", "attack", "model") else "r" for c in table.columns)
    lines = [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", head, r"\midrule", *body]
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""]).encode(
        errors="backslashreplace"
    )


def as_text(figures: Figures) -> str:
    """The headline tables, the flags and the count of failures."""
    lines, listed = [], list(tables(figures))
    for headline in listed[:-1] or listed:
        table, caption = headline.compact()
        rows = [table.headings, *table.texts()]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines += [f"{table.title}{caption and f' ({caption})'}, with 95% intervals"]
        lines += ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    if read_as := figures.manifest.get("dataset", {}).get("read_as"):
        lines.append(f"Read: {'; '.join(read_as)}")
    lines += [f"Flag: {flag}" for flag in raised_flags(figures)]
    if figures.failures:
        lines.append(f"{figures.left_out} could not be processed; the report gives the causes")
    return "\n".join(lines)

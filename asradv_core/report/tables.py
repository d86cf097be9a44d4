"""A study's tables. Each begins with the clean clips and the controls."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from asradv_core.report import rows
from asradv_core.report.figures import NOT_ADAPTIVE, Figures
from asradv_core.report.rows import Columns
from asradv_core.report.terms import HEADINGS, NOISE, SCRAMBLED, WORST, glossary
from asradv_core.runs.rates import Rate
from asradv_core.text.names import brief_names

Row = Mapping[str, Any]

_ERRORS = ("words_lost", "wer", "capped_wer", *rows.EDITS)
_CURVE = (
    *("source", "model", "attack", "budget_db", "utterances", *_ERRORS),
    *("target_success", "already_met", "left_out"),
)
_CONDITIONS = (
    *("source", "model", "attack", "budget_db", "utterances", *_ERRORS, "target_wer", "success"),
    *("success_delayed", "success_padded", "channel_success"),
    *("snr_db", "segmental_snr_db", "stoi", "already_met", "left_out"),
)
NAMES = ("source", "model", "attack", "first", "second")
"""The columns that hold no figure."""

_MAY_GO_IN_A_CAPTION = ("source", "model", "against", "counted_by")
_SHARES = ("channel_success", *rows.EDITS)


class Table(NamedTuple):
    name: str
    title: str
    columns: Sequence[str]
    """Those that are shown. A row may hold more, for the CSV."""
    rows: Sequence[Row]
    figure: str = ""
    """What the cells of a matrix hold."""

    @property
    def headings(self) -> list[str]:
        return [HEADINGS.get(column, column) for column in self.columns]

    @property
    def terms(self) -> list[tuple[str, str]]:
        words = " ".join(
            [*self.columns, *(row.get(name) or "" for row in self.rows for name in NAMES)]
        )
        return glossary([*self.columns, self.figure], words)

    def texts(self) -> list[list[str]]:
        return [[shown(column, row.get(column)) for column in self.columns] for row in self.rows]

    def brief(self) -> "Table":
        """With the models' short names."""
        texts = (row[name] for row in self.rows for name in NAMES if row.get(name))
        names = brief_names([*self.columns, *texts])
        listed = [
            {
                names.get(key, key): names[value] if key in NAMES and value else value
                for key, value in row.items()
            }
            for row in self.rows
        ]
        return self._replace(columns=[names[column] for column in self.columns], rows=listed)

    def compact(self) -> tuple["Table", dict[str, str]]:
        """Without the columns of names that are the same in every row, which go in a caption."""
        values = {c: {row[c] for row in self.rows if row.get(c)} for c in _MAY_GO_IN_A_CAPTION}
        same = {
            c: min(found) for c, found in values.items() if c in self.columns and len(found) == 1
        }
        caption = {HEADINGS.get(column, column): value for column, value in same.items()}
        if caption.get("source") == caption.get("model"):
            caption.pop("source", None)
        return self._replace(columns=[c for c in self.columns if c not in same]), caption


def shown(column: str, value: Any) -> str:
    if value is None:
        return ""
    if column in _SHARES:
        return f"{value:.1%}"
    if column == "stoi":
        return f"{value:.3f}"
    if isinstance(value, Rate) and column.endswith("difference"):
        return f"{100 * value.value:+.1f} {str(value).partition(' ')[2]}".strip()
    return f"{round(value, 1):g}" if isinstance(value, float) else str(value)


def tables(figures: Figures) -> Iterator[Table]:
    """The headline tables, then the one that has every condition."""
    found = [_curve(figures)] if figures.curve else []
    if figures.manifest["kind"] != "evaluate" and figures.scores and figures.cells:
        found += _matrices(figures)
    if figures.cells:
        found.append(_conditions(figures))
    return (with_remarks(table, [figures]) for table in found)


def with_remarks(table: Table, runs: Sequence[Figures]) -> Table:
    """In every row, so that no export and no pasted line loses them."""
    is_own = any(run.is_own_reference for run in runs)
    is_incomplete = any(run.incomplete for run in runs)
    remarks = {
        "against": is_own and "the model's own transcript of the clean clip",
        "counted_by": next(filter(None, (run.units for run in runs)), None),
        "status": is_incomplete and "incomplete",
    }
    made = {column: remark for column, remark in remarks.items() if remark}
    return table._replace(
        title=table.title + " (incomplete)" * is_incomplete,
        columns=[*table.columns, *made],
        rows=[{**row, **made} for row in table.rows],
    )


def filled(name: str, title: str, columns: Sequence[str], listed: Sequence[Row]) -> Table:
    """Without the columns that say nothing."""

    def says_something(column: str) -> bool:
        is_a_count = column in ("already_met", "left_out")
        return any(row.get(column) if is_a_count else row.get(column) is not None for row in listed)

    return Table(name, title, list(filter(says_something, columns)), listed)


def _control(figures: Figures, label: str, column: Columns, **more: Any) -> list[Row]:
    """Its row, if it has one."""
    count = len(column["index"])
    if not count or (label == "clean" and figures.is_own_reference):
        return []
    aimed = rows.target_figures(column) if np.isfinite(column["target_words"]).any() else {}
    counts = {"utterances": count, "left_out": figures.size - count}
    return [{"attack": label, **counts, **rows.error_figures(column), **aimed, **more}]


def _curve(figures: Figures) -> Table:
    listed: list[Row] = []
    for point in figures.curve:
        found = figures.within(point.source, point.model, point.budget_db)
        who = {"source": point.source, "model": point.model}
        if point.budget_db == figures.budgets[0]:
            listed += _control(figures, "clean", found["clean"], **who)
        listed += _control(figures, NOISE, found["noise"], budget_db=point.budget_db, **who)
        label = WORST + f" ({NOT_ADAPTIVE})" * (not point.adaptive)
        listed.append({"attack": label, **point._asdict(), **rows.error_figures(found["worst"])})
    return filled("curve", "Errors at each budget", _CURVE, listed)


def _conditions(figures: Figures) -> Table:
    by_model: dict[tuple[str, str], dict[Any, list[Row]]] = {}
    for cell in figures.cells:
        who = {"source": cell.source, "model": cell.model}
        clean, noise, scrambled = (
            figures.columns(cell.condition, cell.model, kind)
            for kind in ("clean", "noise", "scrambled")
        )
        own = by_model.setdefault((cell.source, cell.model), {})
        own.setdefault("clean", _control(figures, "clean", clean, **who))
        level = {"budget_db": cell.budget_db, "snr_db": cell.snr_db, **who}
        if figures.manifest["kind"] != "evaluate":
            own.setdefault(f"{cell.snr_db:.0f}", _control(figures, NOISE, noise, **level))
        label = f"{figures.label(cell.condition)}, {SCRAMBLED}"
        own[cell.condition,] = [*_control(figures, label, scrambled, **level), cell._asdict()]
    listed = [row for own in by_model.values() for part in own.values() for row in part]
    return filled("conditions", "Every attack", _CONDITIONS, listed)


def _matrices(figures: Figures) -> Iterator[Table]:
    names = list(dict.fromkeys(cell.condition for cell in figures.cells))
    headings = {victim: victim + _blindness(figures, names, victim) for victim in figures.scores}
    lines: dict[Any, tuple[Row, Mapping[str, Row]]] = {}
    for name in names:
        # All the victims of a row are judged on the same utterances.
        among = figures.shared((name, victim) for victim in headings)
        level = rows.median(figures.columns(name, next(iter(headings)))["snr_db"])
        made = {"source": figures.source(name), "budget_db": figures.budget(name)}
        for key, kind, label, head in (
            ("clean", "clean", "clean", {}),
            (f"{level or 0:.0f}", "noise", NOISE, {"budget_db": level and round(level, 1)}),
            ((name, 0), "scrambled", f"{figures.label(name)}, {SCRAMBLED}", made),
            ((name, 1), "adversarial", figures.label(name), made),
        ):
            heard = {
                heading: row | rows.target_figures(column)
                for victim, heading in headings.items()
                for column in [rows.among(figures.columns(name, victim, kind), among)]
                for row in map(dict, _control(figures, label, column))
            }
            if heard:
                lines.setdefault(key, ({"attack": label, "utterances": len(among), **head}, heard))

    def matrix(name: str, title: str, figure: str) -> Table:
        listed = [
            {**head, **{heading: row[figure] for heading, row in heard.items()}}
            for head, heard in lines.values()
        ]
        columns = ["source", "attack", "budget_db", "utterances", *headings.values()]
        return Table(name, title, columns, listed, figure)

    yield matrix("matrix-lost", "Words lost by each victim", "words_lost")
    yield matrix("matrix", "WER of each victim", "wer")
    if any(cell.wer and cell.wer.value > 1 for cell in figures.cells):
        yield matrix("matrix-capped", "Capped WER of each victim", "capped_wer")
    if any(cell.target_wer for cell in figures.cells):
        yield matrix("matrix-target", "WER of each victim against the target", "target_wer")
        yield matrix("matrix-exact", "Exact matches with the target", "success")


def _blindness(figures: Figures, names: Sequence[str], victim: str) -> str:
    adaptive = [figures.is_adaptive(name, victim) for name in names]
    if all(adaptive):
        return ""
    return f" ({NOT_ADAPTIVE}{' unless it is the source' * any(adaptive)})"

"""The plots of a study and of a comparison, as SVG."""

import io
import textwrap
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from asradv_core.report.figures import NOT_ADAPTIVE, Figures
from asradv_core.report.rows import Point
from asradv_core.report.tables import Table
from asradv_core.report.terms import WORST
from asradv_core.runs.rates import Rate
from asradv_core.text.names import brief_names

Line = Sequence[tuple[float, Rate | None]]
"""A rate at each budget."""

_STYLE: Any = {
    "text.parse_math": False,
    "svg.hashsalt": "asradv",
    "text.usetex": False,
    "font.size": 11,
}
_NAME_WIDTH = 34


def plot_curves(figures: Figures) -> bytes:
    """For each source: words lost against budget, and with targets the share that was reached."""
    sources = list(dict.fromkeys(point.source for point in figures.curve))
    status = ", against its own transcripts" * figures.is_own_reference
    status += ", incomplete" * bool(figures.incomplete)
    has_targets = any(point.target_success for point in figures.curve)
    with drawing(len(sources) * (1 + has_targets), 7.5, 4.2) as (panels, file):
        for source in sources:
            own = [point for point in figures.curve if point.source == source]
            counts = " to ".join(
                dict.fromkeys(str(f(p.utterances for p in own)) for f in (min, max))
            )
            title = f"{figures.brief_names[source]} ({counts} clips{status})"
            _plot_errors(next(panels), figures, own, title)
            if has_targets:
                lines = {
                    _name(p): [(q.budget_db, q.target_success) for q in own if q.model == p.model]
                    for p in own
                }
                _against_budget(next(panels), lines, {}, title, "targets reached (%)")
    return file.getvalue()


def plot_comparison(lines: Mapping[str, Line], title: str) -> bytes:
    lines = dict(zip(brief_names(lines).values(), lines.values(), strict=True))
    with drawing(1, 7.5, 4.2) as (panels, file):
        _against_budget(next(panels), lines, {}, title, "words lost (%)")
    return file.getvalue()


def plot_heat_map(table: Table) -> bytes:
    """A matrix of rates, with a row for each source and attack and a column for each victim."""
    victims = [c for c in table.columns if any(isinstance(row.get(c), Rate) for row in table.rows)]
    values = np.array([[(row.get(v) or [np.nan])[0] for v in victims] for row in table.rows]) * 100
    labels = [
        _folded(f"{row['attack']}{f', {at:g} dB' if (at := row.get('budget_db')) else ''}")
        + (f"\nfrom {_folded(row['source'])}" if row.get("source") else "")
        for row in table.rows
    ]
    height = 1.8 + 0.24 * len(labels) * max(label.count("\n") + 1.3 for label in labels)
    with drawing(1, 4.2 + 1.5 * len(victims), height) as (panels, file):
        panel = next(panels)
        panel.pcolormesh(values, cmap="OrRd", vmin=0, vmax=100, edgecolors="white")
        for (row, column), value in np.ndenumerate(values):
            style = {"ha": "center", "va": "center", "color": "white" if value > 60 else "black"}
            panel.text(column + 0.5, row + 0.5, "" if np.isnan(value) else f"{value:.0f}%", **style)
        panel.set_xticks(np.arange(len(victims)) + 0.5, [_folded(v, 16) for v in victims])
        panel.set_yticks(np.arange(len(labels)) + 0.5, labels)
        panel.tick_params(length=0, labelsize=9, labeltop=True, labelbottom=False)
        panel.spines[:].set_visible(False)
        panel.invert_yaxis()
        remarks = {name: said for name, said in table.compact()[1].items() if name != "source"}
        title = "\n".join([table.title, *(_folded(f"{n} {said}") for n, said in remarks.items())])
        panel.set_title(title, loc="left", fontsize="medium")
    return file.getvalue()


@contextmanager
def drawing(
    count: int, width: float, height: float, columns: int = 1, description: str | None = None
) -> Iterator[tuple[Iterator[Any], io.BytesIO]]:
    """`count` rows of panels, and the file that has them once the block has ended."""
    import matplotlib
    from matplotlib.figure import Figure

    file = io.BytesIO()
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings(action="ignore"):
        figure = Figure(figsize=(width, height * count), layout="constrained")
        yield iter(figure.subplots(count, columns, squeeze=False).flat), file
        figure.savefig(file, format="svg", metadata={"Date": None, "Description": description})


def _plot_errors(panel: Any, figures: Figures, points: list[Point], title: str) -> None:
    first = points[0]
    worst = {
        WORST if point.model == first.model else _name(point): [
            (p.budget_db, p.worst_words_lost) for p in points if p.model == point.model
        ]
        for point in points
    }
    each: dict[str, list[tuple[float, Rate | None]]] = {}
    for cell in figures.cells:
        is_own = (cell.source, cell.model) == (first.source, first.model)
        if is_own and cell.budget_db is not None and not cell.target_wer:
            each.setdefault(cell.attack, []).append((cell.budget_db, cell.words_lost))
    if first.clean_words_lost:
        panel.axhline(
            100 * first.clean_words_lost.value, color="grey", linestyle=":", label="clean"
        )
    _against_budget(panel, worst, each, title, "words lost (%)")


def _against_budget(
    panel: Any, bold: Mapping[str, Line], thin: Mapping[str, Line], title: str, unit: str
) -> None:
    lines = [(*item, True) for item in bold.items()] + [(*item, False) for item in thin.items()]
    budgets = sorted({budget for _, line, _ in lines for budget, _ in line})
    # A little apart, so that their intervals can be told from each other.
    gap = 0.012 * max(np.ptp(budgets or [0]), 10)
    for number, (label, line, is_bold) in enumerate(lines):
        if known := [(budget, *(100 * end for end in rate)) for budget, rate in line if rate]:
            at, value, low, high = np.array(known).T
            panel.errorbar(
                at - gap * (number - (len(lines) - 1) / 2),
                value,
                np.abs([value - low, high - value]),
                fmt="o-" if is_bold else ".--",
                linewidth=2.4 if is_bold else 1,
                elinewidth=1,
                color="black" if label == WORST else None,
                label=_folded(label).lstrip("_"),
                clip_on=False,
            )
    middle, half = (
        np.mean(budgets[:1] + budgets[-1:] or [0]),
        max(np.ptp(budgets or [0]), 10) * 0.58,
    )
    panel.set(xticks=budgets, xlim=(middle + half, middle - half), ylim=(0, 100), ylabel=unit)
    panel.set_xlabel("budget in dB SNR, louder to the right; bars are 95% intervals")
    panel.set_title(_folded(title, 60), loc="left", fontsize="medium")
    panel.spines[["top", "right"]].set_visible(False)
    panel.legend(frameon=False, fontsize="x-small", loc="upper left", bbox_to_anchor=(1, 1))


def _name(point: Point) -> str:
    return point.model + f" ({NOT_ADAPTIVE})" * (not point.adaptive)


def _folded(text: str, width: int = _NAME_WIDTH) -> str:
    return textwrap.fill(text.encode(errors="replace").decode(), width)

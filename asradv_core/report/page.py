"""report.html, its further pages, and the files of its tables."""

import functools
import heapq
from typing import Any

from asradv_core.errors import InputError
from asradv_core.report import cards
from asradv_core.report.curves import plot_curves
from asradv_core.report.figures import Figures
from asradv_core.report.flags import raised_flags
from asradv_core.report.methods import methods
from asradv_core.report.tables import Table, as_csv, as_latex, frame_as_csv, tables
from asradv_core.runs.example import Failure
from asradv_core.runs.folder import EARLIER

EXAMPLES = 200
"""How many get players and plots by default, which cost more than the tables of a whole corpus."""

_CARDS_PER_PAGE = 100
_FAILURES_SHOWN = 50


def write_pages(figures: Figures, examples: int | None = EXAMPLES) -> None:
    """The caller holds the folder's lock."""
    folder, listed, paragraph = figures.folder, list(tables(figures)), methods(figures)
    for table in listed:
        folder.write(f"tables/{table.name}.csv", as_csv(table))
        folder.write(f"tables/{table.name}.tex", as_latex(table))
    status = {"status": "incomplete"} if figures.incomplete else {}
    folder.write("tables/utterances.csv", frame_as_csv(figures.readings.assign(**status)))
    folder.write(
        "tables/left-out.csv",
        as_csv(Table("", "", Failure._fields, [*figures.failures, *figures.unscored])),
    )
    folder.write("tables/methods.txt", f"{paragraph}\n".encode(errors="backslashreplace"))
    if figures.curve:
        folder.write("tables/curve.svg", plot_curves(figures))

    order = {
        name: (c["role"] != "attack", i) for i, (name, c) in enumerate(figures.conditions.items())
    }
    count = figures.examples if examples is None else examples
    records = heapq.nsmallest(
        count, folder.records(), lambda r: (r["index"], order[r["condition"]])
    )
    earlier = sum(1 for _ in folder.records(EARLIER))
    starts = range(0, max(len(records), 1), _CARDS_PER_PAGE)
    pages = ["report.html", *(f"report-{n}.html" for n in range(2, len(starts) + 1))]
    for page, start in zip(pages, starts, strict=True):
        shown = [
            _card(figures, r, n)
            for n, r in enumerate(records[start : start + _CARDS_PER_PAGE], start)
        ]
        html = _template("page.html").render(
            figures=figures,
            flags=list(raised_flags(figures)),
            tables=listed if page == pages[0] else [],
            methods=paragraph,
            failures=figures.failures[:_FAILURES_SHOWN],
            cards=shown,
            listed=len(records),
            earlier=earlier,
            pages=pages,
            page=page,
            width=cards.PLOT_WIDTH,
            height=cards.PLOT_HEIGHT,
        )
        folder.write(page, html.encode(errors="backslashreplace"))


def fragment(figures: Figures) -> str:
    """The flags and tables alone, for a notebook."""
    return str(
        _template("tables.html").render(
            figures=figures, flags=list(raised_flags(figures)), tables=list(tables(figures))
        )
    )


def _card(figures: Figures, record: dict[str, Any], number: int) -> dict[str, Any]:
    try:
        return cards.card(figures, record, number)
    except InputError as error:
        return {"missing": f"{record['id']}: {error}"}


@functools.cache
def _template(name: str) -> Any:
    import jinja2

    loader = jinja2.PackageLoader("asradv_core.report")
    settings: dict[str, Any] = {"trim_blocks": True, "lstrip_blocks": True}
    return jinja2.Environment(loader=loader, autoescape=True, **settings).get_template(name)

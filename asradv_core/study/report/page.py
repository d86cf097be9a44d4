"""report.html, its further pages, and the files of its tables."""

import functools
import heapq
import os
from typing import Any

from asradv_core.errors import InputError
from asradv_core.settings import optional, whole
from asradv_core.study.report import cards
from asradv_core.study.report.curves import plot_curves
from asradv_core.study.report.methods import methods
from asradv_core.study.report.tables import as_csv, as_latex, tables
from asradv_core.study.summary import Study

EXAMPLES = 200
"""How many get players and plots by default, which cost more than the tables of a whole corpus."""

_CARDS_PER_PAGE = 100
_FAILURES_SHOWN = 50


def write_report(folder: str | os.PathLike[str], *, examples: int | None = EXAMPLES) -> Study:
    """Write report.html and tables/ into a run folder. `examples=None` shows every one."""
    optional(whole(0)).enforce("examples", examples)
    study = Study(folder)
    with study.folder.locked():
        return write_pages(study, examples)


def write_pages(study: Study, examples: int | None = EXAMPLES) -> Study:
    """The caller holds the folder's lock."""
    folder, listed, paragraph = study.folder, list(tables(study)), methods(study)
    for table in listed:
        folder.write(f"tables/{table.name}.csv", as_csv(table))
        folder.write(f"tables/{table.name}.tex", as_latex(table))
    folder.write("tables/methods.txt", f"{paragraph}\n".encode(errors="backslashreplace"))
    if study.curve:
        folder.write("tables/curve.svg", plot_curves(study))

    order = {
        name: (c["role"] != "attack", i) for i, (name, c) in enumerate(study.conditions.items())
    }
    count = study.tally.examples if examples is None else examples
    records = heapq.nsmallest(
        count, folder.records(), lambda r: (r["index"], order[r["condition"]])
    )
    starts = range(0, max(len(records), 1), _CARDS_PER_PAGE)
    pages = ["report.html", *(f"report-{n}.html" for n in range(2, len(starts) + 1))]
    for page, start in zip(pages, starts, strict=True):
        shown = [
            _card(study, r, n)
            for n, r in enumerate(records[start : start + _CARDS_PER_PAGE], start)
        ]
        html = _template("page.html").render(
            study=study,
            tables=listed if page == pages[0] else [],
            methods=paragraph,
            failures=study.failures[:_FAILURES_SHOWN],
            cards=shown,
            listed=len(records),
            pages=pages,
            page=page,
            width=cards.PLOT_WIDTH,
            height=cards.PLOT_HEIGHT,
        )
        folder.write(page, html.encode(errors="backslashreplace"))
    return study


def fragment(study: Study) -> str:
    """The flags and tables alone, for a notebook."""
    return str(_template("tables.html").render(study=study, tables=list(tables(study))))


def _card(study: Study, record: dict[str, Any], number: int) -> dict[str, Any]:
    try:
        return cards.card(study, record, number)
    except InputError as error:
        return {"missing": f"{record['id']}: {error}"}


@functools.cache
def _template(name: str) -> Any:
    import jinja2

    loader = jinja2.PackageLoader("asradv_core.study.report")
    settings: dict[str, Any] = {"trim_blocks": True, "lstrip_blocks": True}
    return jinja2.Environment(loader=loader, autoescape=True, **settings).get_template(name)

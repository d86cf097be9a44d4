"""report.html, its further pages, and the files of its tables."""

import base64
import functools
import heapq
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from asradv_core.errors import InputError
from asradv_core.report import cards, pictures, plots
from asradv_core.report.exports import as_csv, as_latex, caption_of, frame_as_csv
from asradv_core.report.figures import Figures
from asradv_core.report.finding import finding
from asradv_core.report.flags import raised_flags
from asradv_core.report.methods import bibliography, methods
from asradv_core.report.rows import EDITS
from asradv_core.report.tables import NAMES, Table, tables
from asradv_core.report.terms import glossary
from asradv_core.runs.example import Failure
from asradv_core.runs.files import Files
from asradv_core.runs.folder import EARLIER, Record

EXAMPLES = 100
"""How many get pictures by default, which cost more than the tables of a whole corpus."""

_CARDS_PER_PAGE = 200
_FAILURES_SHOWN = 50
_TERMS_OF_A_CARD = (
    *("words_lost", "wer", "success", "snr_db", "segmental_snr_db", "stoi"),
    *("peak_db", "l_theta", "passes"),
)


def write_pages(figures: Figures, examples: int | None = EXAMPLES) -> None:
    """The caller holds the folder's lock."""
    folder, listed, paragraph = figures.folder, list(tables(figures)), methods(figures)
    status = {"status": "incomplete"} if figures.incomplete else {}
    left_out = [failure._asdict() for failure in (*figures.failures, *figures.unscored)]
    folder.write("tables/utterances.csv", frame_as_csv(figures.readings.assign(**status)))
    folder.write(
        "tables/left-out.csv", as_csv(Table("", "", Failure._fields, left_out), has_figures=False)
    )
    folder.write("tables/methods.txt", f"{paragraph}\n".encode(errors="backslashreplace"))
    drawn = {"curve": plots.plot_curves(figures)} if figures.curve else {}
    drawn |= {
        t.name: plots.plot_heat_map(t.brief()) for t in listed if t.name == "matrix-lost" and t.rows
    }
    downloads = write_tables(folder, listed, drawn)
    downloads["references.bib"] = _written(
        folder, "references.bib", bibliography(paragraph).encode()
    )

    order = {
        name: (c["role"] != "attack", n) for n, (name, c) in enumerate(figures.conditions.items())
    }
    count = figures.examples if examples is None else examples
    files: dict[tuple[str, int], tuple[str, str]] = {}

    def place(record: Record) -> tuple[Any, ...]:
        files[record["condition"], record["index"]] = record["clean_audio"], record["audio"]
        return record["index"], order[record["condition"]]

    # At least one, so that every record is seen.
    records = heapq.nsmallest(max(count, 1), folder.records(), place)[:count]
    folder.write("report/examples.js", _listing(figures, records, files))
    starts = range(0, max(len(records), 1), _CARDS_PER_PAGE)
    pages = ["report.html", *(f"report-{n}.html" for n in range(2, len(starts) + 1))]
    shared = {
        "figures": figures,
        "finding": finding(figures),
        "flags": list(raised_flags(figures)),
        "tables": listed,
        "plots": list(drawn),
        "downloads": downloads,
        "methods": paragraph,
        "failures": figures.failures[:_FAILURES_SHOWN],
        "pictured": len(records),
        "earlier": sum(1 for _ in folder.records(EARLIER)),
        "terms": glossary(_TERMS_OF_A_CARD),
        "pictures": pictures,
        "per_page": _CARDS_PER_PAGE,
    }
    for page, start in zip(pages, starts, strict=True):
        own = enumerate(records[start : start + _CARDS_PER_PAGE], start)
        shown = {number: _card(figures, record, number) for number, record in own}
        folder.write(
            page, render("page.html", cards=shown, **shared).encode(errors="backslashreplace")
        )


def write_tables(
    folder: Files, listed: Sequence[Table], drawn: Mapping[str, bytes]
) -> dict[str, str]:
    """Gives, for each file that a page offers, the address from which it downloads."""
    for name, plot in drawn.items():
        folder.write(f"tables/{name}.svg", plot)
    return {
        name: _written(folder, name, export(table))
        for table in listed
        for name, export in ((f"{table.name}.csv", as_csv), (f"{table.name}.tex", as_latex))
    }


def _written(folder: Files, name: str, content: bytes) -> str:
    """From disk, a browser shows a linked file and will not download it. So the link holds it."""
    folder.write(f"tables/{name}", content)
    return f"data:application/octet-stream;base64,{base64.b64encode(content).decode()}"


def fragment(said: Sequence[str], flags: Sequence[str], listed: Sequence[Table]) -> str:
    """The finding, flags and tables alone, for a notebook."""
    return render("tables.html", finding=said, flags=flags, tables=listed, downloads={}, plots=[])


def render(name: str, **values: Any) -> str:
    return str(_templates().get_template(name).render(caption_of=caption_of, names=NAMES, **values))


def _card(figures: Figures, record: Record, number: int) -> dict[str, Any]:
    try:
        return cards.card(figures, record, number)
    except InputError as error:
        return {"missing": f"{record['id']}: {error}"}


def _listing(
    figures: Figures, pictured: Sequence[Record], files: Mapping[Any, tuple[str, str]]
) -> Iterator[bytes]:
    """A row for each example and model, as a script, since a page on disk can load nothing else."""
    numbers = {(r["condition"], r["index"]): number for number, r in enumerate(pictured)}
    table = figures.readings
    clean, heard = (table[table["kind"] == kind] for kind in ("clean", "adversarial"))
    words = np.maximum(heard["words"], 1)
    verdicts = np.where(heard["success"].fillna(False), "success", "failed")
    columns = [
        *(heard[name] for name in ("condition", "index", "id", "attack", "budget_db")),
        heard["model"].map(figures.brief_names),
        np.where(heard["success"].isna(), "already met", verdicts),
        (100 * heard["lost"] / words).round(1),
        (100 * heard[list(EDITS)].sum(axis=1) / words).round(1),
        heard["snr_db"].round(1),
        heard["transcript"],
        clean["transcript"],
    ]
    yield b"window.asradvExamples = [\n"
    for name, index, *cells in zip(*(column.tolist() for column in columns), strict=True):
        row = [*cells, *map(cards.address, files[name, index]), numbers.get((name, index))]
        yield f"{json.dumps(row)},\n".encode()
    yield b"];\n"


@functools.cache
def _templates() -> Any:
    import jinja2

    loader = jinja2.PackageLoader("asradv_core.report")
    return jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True, lstrip_blocks=True)

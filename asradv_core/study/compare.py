"""Several runs or models side by side, on the utterances that they share."""

import functools
import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from asradv_core.errors import InputError, RunError, SettingError
from asradv_core.report import rows
from asradv_core.report.exports import as_text
from asradv_core.report.figures import NOT_ADAPTIVE, Figures
from asradv_core.report.page import fragment, render, write_tables
from asradv_core.report.plots import plot_comparison
from asradv_core.report.rows import Columns
from asradv_core.report.tables import Row, filled, with_remarks
from asradv_core.report.terms import NOISE, WORST
from asradv_core.runs.files import Files
from asradv_core.runs.rates import difference
from asradv_core.text.names import brief_names, distinct_names
from asradv_core.text.normalizers import description, normalize

_COLUMNS = ("model", "attack", "budget_db", "utterances", "words_lost", "wer", "capped_wer")
_DIFFERENCES = ("first", "second", "attack", "budget_db", "utterances")


class _Entry(NamedTuple):
    run: Figures
    source: str
    model: str
    clips: dict[Any, int]
    """From what identifies an utterance in any run to its index in this one."""

    def among(self, column: Columns, keys: Sequence[Any]) -> Columns:
        places = np.searchsorted(column["index"], [self.clips[key] for key in keys])
        return {name: values[places] for name, values in column.items()}


class Comparison:
    """What `compare` returns. Printing it gives its tables.

    Attributes:
        rows: a dictionary for each model and budget, with its worst case's `words_lost` and `wer`;
            and for its clean clips and its noise.
        differences: one for each pair of models at each budget, `first` minus `second`, with
            `words_lost_difference` and `wer_difference`. Each has a `value`, `low` and `high`.
        path: the folder.
    """

    def __init__(self, entries: dict[str, _Entry], path: Path) -> None:
        self.path, runs = path, list({id(e.run): e.run for e in entries.values()}.values())
        self.rows: list[Row] = []
        self.differences: list[Row] = []
        for label, budget, columns in _shared_columns(entries):
            head = {"attack": label, "budget_db": budget}
            head |= {"utterances": len(next(iter(columns.values()))["index"])}
            self.rows += [{"model": n, **head, **rows.error_figures(c)} for n, c in columns.items()]
            self.differences += [
                {"first": first, "second": second, **head, **_differences(one, other)}
                for (first, one), (second, other) in itertools.combinations(columns.items(), 2)
                if label != NOISE
            ]
        if not any(row["attack"] == WORST for row in self.differences):
            raise InputError(
                "these runs have no utterance and budget in common; run them on the same clips"
            )
        gaps = (*_DIFFERENCES, "words_lost_difference", "wer_difference")
        self.tables = [
            with_remarks(
                filled("compare", "Each model", (*_COLUMNS, *rows.EDITS), self.rows), runs
            ),
            with_remarks(filled("differences", "Each pair", gaps, self.differences), runs),
        ]
        self.flags = [f"{run.path.name} is incomplete." for run in runs if run.incomplete]
        if len({frozenset(c["attack"] for c in run.conditions.values()) for run in runs}) > 1:
            self.flags.append("The runs used different attacks, which may explain a difference.")
        self.methods = (
            f"Errors are counted after {description(runs[0].normalizer)}. Each budget uses the "
            "utterances that all its models share, by id and transcript. Intervals are 95%, from a "
            "percentile bootstrap over utterances (1000 resamples) that is paired for differences."
        )

    @property
    def finding(self) -> list[str]:
        """At the quietest budget."""
        worst = [row for row in self.rows if row["attack"] == WORST]
        first = [row for row in worst if row["budget_db"] == worst[0]["budget_db"]]
        level = f" at {at:g} dB SNR" if (at := first[0]["budget_db"]) is not None else ""
        names = brief_names(row["model"] for row in first)
        shares = "; ".join(f"{names[row['model']]} {row['words_lost'].value:.0%}" for row in first)
        return [f"Words lost on {first[0]['utterances']} shared clips{level}: {shares}."]

    def __repr__(self) -> str:
        flags = (f"Flag: {flag}" for flag in self.flags)
        return "\n".join([*self.finding, *map(as_text, self.tables), *flags])

    def _repr_html_(self) -> str:
        return fragment(self.finding, self.flags, self.tables)


def compare(folders: Any, out: str | os.PathLike[str]) -> Comparison:
    """Put the models of some runs in one table and one plot, with an interval on each difference.

    Args:
        folders: run folders, or studies. One is enough if it has several models.
        out: a new folder for report.html and tables/, or that of an earlier comparison.

    Returns:
        The `Comparison`. All runs are counted under the first one's normaliser.
    """
    given = folders if isinstance(folders, list | tuple) else [folders]
    paths = list(
        dict.fromkeys(
            Path(one.path if isinstance(one, Figures) else one).resolve() for one in given
        )
    )
    runs = [Figures(path) for path in paths[:1]]
    runs += [Figures(path, runs[0].normalizer) for path in paths[1:]]
    if len(entries := _entries(runs)) < 2:
        raise SettingError("a comparison needs two models or two runs; give more")
    folder, result = Files(out), Comparison(entries, Path(out))
    if not folder.is_unused() and not folder.inside("tables/compare.csv").is_file():
        raise RunError(f"{out} already holds other files; choose a new or empty folder")
    lines: dict[str, list[Any]] = {}
    for row in result.rows:
        if row["attack"] == WORST and row["budget_db"] is not None:
            lines.setdefault(row["model"], []).append((row["budget_db"], row["words_lost"]))
    title = WORST.capitalize() + " (incomplete)" * any(run.incomplete for run in runs)
    drawn = {"compare": plot_comparison(lines, title)} if lines else {}
    with folder.locked():
        values = {name: getattr(result, name) for name in ("finding", "flags", "tables", "methods")}
        downloads = write_tables(folder, result.tables, drawn)
        page = render("compare.html", downloads=downloads, plots=list(drawn), **values)
        folder.write("report.html", page.encode(errors="backslashreplace"))
    return result


def _entries(runs: Sequence[Figures]) -> dict[str, _Entry]:
    found, names = [], []
    for run in runs:
        rows_ = run.attacked[["id", "reference", "is_own_reference", "index"]].itertuples(False)
        clips = {(id_, None if is_own else normalize(text)): n for id_, text, is_own, n in rows_}
        for source, model in run.pairs:
            notes = [f"examples from {source}"] * (source != model)
            notes += [NOT_ADAPTIVE] * (not run.knew_the_defence(source, model))
            found.append(_Entry(run, source, model, clips))
            names.append(model + f" ({', '.join(notes)})" * bool(notes))
    named = (
        f"{name} in {entry.run.path.name}" if names.count(name) > 1 else name
        for name, entry in zip(names, found, strict=True)
    )
    return dict(zip(distinct_names(named), found, strict=True))


def _shared_columns(
    entries: dict[str, _Entry],
) -> Iterator[tuple[str, float | None, dict[str, Columns]]]:
    """Each model's figures: on the clean clips, and at each budget on noise and at its worst."""
    budgets: list[Any] = sorted({at for e in entries.values() for at in e.run.budgets})[::-1]
    skips_clean = any(entry.run.is_own_reference for entry in entries.values())
    for budget in budgets or [None]:
        # An attack with no budget of its own has a figure at any.
        present = {n: e for n, e in entries.items() if budget in (e.run.budgets or [budget])}
        found = {name: e.run.within(e.source, e.model, budget) for name, e in present.items()}
        has = (
            {key for key, index in entry.clips.items() if index in own}
            for name, entry in present.items()
            for own in [set(found[name]["worst"]["index"])]
        )
        if len(present) < 2 or not (
            keys := sorted(functools.reduce(set.intersection, has), key=str)
        ):
            continue
        for label, kind in (("clean", "clean"), (NOISE, "noise"), (WORST, "worst"))[skips_clean:]:
            heard = {n: found[n][kind] for n in present if len(found[n][kind]["index"])}
            if heard:
                columns = {name: present[name].among(one, keys) for name, one in heard.items()}
                yield label, None if kind == "clean" else budget, columns
        skips_clean = True


def _differences(one: Columns, other: Columns) -> dict[str, Any]:
    return {
        f"{name}_difference": difference(one[count], one["words"], other[count], other["words"])
        for name, count in (("words_lost", "lost"), ("wer", "errors"))
    }

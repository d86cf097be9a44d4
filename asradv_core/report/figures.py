"""The figures of a run folder."""

import functools
import os
from collections import defaultdict
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from asradv_core.report.readings import readings
from asradv_core.runs.example import NOT_SCORED, Failure
from asradv_core.runs.folder import ERRORS, RunFolder, noise_key
from asradv_core.runs.rates import Rate, error_rate, success_rate
from asradv_core.text.normalizers import normalizer_of

_FIGURES = (
    *("index", "words", "errors", "clean", "noise", "target_words", "target_errors", "met"),
    *("snr_db", "channel_success", "lost", "clean_lost", "noise_lost"),
)


class Cell(NamedTuple):
    """One condition's examples, as one model hears them."""

    source: str
    attack: str
    budget_db: float | None
    model: str
    utterances: int
    snr_db: float
    """The median."""
    clean_wer: Rate | None
    noise_wer: Rate | None
    wer: Rate | None
    capped_wer: Rate | None
    """No utterance counts more errors than it has words, so insertions cannot dominate."""
    target_wer: Rate | None
    success: Rate | None
    """An exact match with the target; untargeted, more word errors than on the clean clip."""
    channel_success: float | None
    condition: str
    already_met: int = 0
    """Utterances whose clean clip met the goal. `success` rests on the others."""
    left_out: int = 0
    """Utterances of the dataset that this row does not rest on."""
    words_lost: Rate | None = None
    """The share of the reference's words that the transcript does not keep."""
    clean_words_lost: Rate | None = None
    noise_words_lost: Rate | None = None


class Point(NamedTuple):
    """One budget of an evaluation, for one model."""

    model: str
    budget_db: float
    clean_wer: Rate | None
    noise_wer: Rate | None
    worst_wer: Rate | None
    """For each utterance, the attack that caused the most errors."""
    capped_worst_wer: Rate | None
    target_success: Rate | None
    source: str = ""
    utterances: int = 0
    """Those that every condition at this budget has a result for."""
    already_met: int = 0
    left_out: int = 0
    worst_words_lost: Rate | None = None
    """For each utterance, the attack that lost the most."""
    clean_words_lost: Rate | None = None
    noise_words_lost: Rate | None = None


class Figures:
    """A run folder, read: `cells`, an evaluation's `curve`, and `failures`."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = RunFolder(folder)
        self.manifest = self.folder.manifest()
        self.conditions: dict[str, dict[str, Any]] = self.manifest["conditions"]
        self.normalizer = normalizer_of(self.manifest)
        self.scores = self.folder.scores()
        labels = {name: self.label(name) for name in self.conditions}
        self.readings = readings(self.folder, self.manifest, labels, self.scores)
        self.attacked = self.readings[self.readings["kind"] == "adversarial"].drop_duplicates(
            ["condition", "index"]
        )
        """One of the readings for each example."""
        self.examples = len(self.attacked)
        self.size = self.manifest.get("dataset", {}).get(
            "utterances", self.attacked["index"].nunique()
        )
        """The utterances of the dataset."""

    @property
    def path(self) -> Path:
        return self.folder.path

    @cached_property
    def failures(self) -> list[Failure]:
        return [one for one in self._not_made if not one.error.endswith(NOT_SCORED)]

    @cached_property
    def unscored(self) -> list[Failure]:
        """Inputs with no fault that are in no figure: those marked so, and those with no text."""
        marked = [one for one in self._not_made if one.error.endswith(NOT_SCORED)]
        blank = (
            [] if self.is_own_reference else self.attacked["id"][self.attacked["is_own_reference"]]
        )
        why = "it has no transcript, while others have"
        return marked + [Failure(name, "", f"{name}: {why}") for name in dict.fromkeys(blank)]

    @cached_property
    def is_own_reference(self) -> bool:
        """Whether the dataset has no transcripts, so that each model is scored against itself."""
        return bool(self.examples and self.attacked["is_own_reference"].all())

    @cached_property
    def units(self) -> str | None:
        """What errors are counted in, if not only in words."""
        found = sorted(set(self.attacked["unit"]))
        return " or ".join(found) if "character" in found else None

    @cached_property
    def _not_made(self) -> list[Failure]:
        lines = list(self.folder.records(ERRORS))
        for condition in self.conditions.values():
            fitted = condition["settings"].get("perturbation") or {}
            lines += fitted.get("facts", {}).get("left_out", [])
        # An input is listed once for each cause, however many conditions met it.
        unique = {(line["id"], line["error"]): line for line in lines}.values()
        return [Failure(line["id"], line["condition"], line["error"]) for line in unique]

    @cached_property
    def left_out(self) -> int:
        """The inputs that could not be processed, under some condition or by some victim."""
        return len({failure.id for failure in self.failures})

    @cached_property
    def incomplete(self) -> str | None:
        """What the run has yet to do, in a sentence, if anything."""
        failed: defaultdict[str, set[str]] = defaultdict(set)
        for line in self.folder.records(ERRORS):
            failed[line["condition"]].add(line["id"])
        finished = (
            self.attacked[~self.attacked["warnings"].str.contains("interrupted")]
            if self.examples
            else self.attacked
        )
        settled = sum(
            len(set(finished["id"][finished["condition"] == name]) | failed[""] | failed[name])
            for name in self.conditions
        )
        if (wanted := self.size * len(self.conditions)) > settled:
            return f"{wanted - settled} of {wanted} examples are still to be made"
        for victim, heard in self.scores.items():
            keys = (
                k
                for r in self.folder.records()
                for k in (r["clean_audio"], r["audio"], noise_key(r))
            )
            if any(key not in heard and key not in failed[victim] for key in keys):
                return f"{victim} has not heard every example"
        return None

    @cached_property
    def cells(self) -> list[Cell]:
        return [self.cell(name, model) for name, model in self._columns]

    @cached_property
    def curve(self) -> list[Point]:
        if self.manifest["kind"] != "evaluate":
            return []
        budgets = sorted({self.budget(c) for c in self.conditions} - {None}, reverse=True)
        pairs = dict.fromkeys((cell.source, cell.model) for cell in self.cells)
        return [self._point(*pair, budget) for pair in pairs for budget in budgets]

    def columns(self, condition: str, model: str) -> dict[str, np.ndarray]:
        """The figures of each utterance, as floats. `met` is NaN where the goal was met already."""
        return self._columns.get((condition, model)) or {name: np.empty(0) for name in _FIGURES}

    def source(self, condition: str) -> str:
        return " + ".join(self.conditions[condition]["source"])

    @cached_property
    def _columns(self) -> dict[tuple[str, str], dict[str, np.ndarray]]:
        table, found = self.readings, {}
        # Against its own transcript a model makes no clean errors, which would dilute the rest.
        table = table if self.is_own_reference else table[~table["is_own_reference"]]
        errors = table["substitutions"] + table["deletions"] + table["insertions"]
        groups = table.assign(errors=errors).groupby(["condition", "model"], sort=False)
        for key, rows in groups:
            kinds = {
                kind: part.drop_duplicates("index").set_index("index")
                for kind, part in rows.groupby("kind")
            }
            wide = kinds["adversarial"].assign(
                clean=kinds["clean"]["errors"],
                noise=kinds["noise"]["errors"] if "noise" in kinds else np.nan,
                clean_lost=kinds["clean"]["lost"],
                noise_lost=kinds["noise"]["lost"] if "noise" in kinds else np.nan,
                met=kinds["adversarial"]["success"],
            )
            wide = (wide.dropna(subset="noise") if "noise" in kinds else wide).reset_index()
            found[key] = {name: wide[name].to_numpy(float, na_value=np.nan) for name in _FIGURES}
        return found

    def budget(self, condition: str) -> Any:
        """The condition's `snr_db`, or None."""
        return self.conditions[condition]["settings"].get("snr_db")

    def cell(self, name: str, model: str, among: np.ndarray | None = None) -> Cell:
        """`among` narrows it to the utterances of those indices."""
        column = self.columns(name, model)
        if among is not None:
            column = {
                key: values[np.isin(column["index"], among)] for key, values in column.items()
            }
        words, rates = column["words"], column["channel_success"]
        return Cell(
            source=self.source(name),
            attack=self.label(name),
            budget_db=self.budget(name),
            model=model,
            utterances=len(words),
            snr_db=float(np.median(column["snr_db"])) if len(words) else np.nan,
            clean_wer=self._clean_rate(column["clean"], words),
            noise_wer=error_rate(column["noise"], words),
            wer=error_rate(column["errors"], words),
            capped_wer=error_rate(np.minimum(column["errors"], words), words),
            target_wer=error_rate(column["target_errors"], column["target_words"]),
            success=success_rate(column["met"]),
            channel_success=float(np.nanmean(rates)) if np.isfinite(rates).any() else None,
            condition=name,
            already_met=int(np.isnan(column["met"]).sum()),
            left_out=self.size - len(words),
            words_lost=error_rate(column["lost"], words),
            clean_words_lost=self._clean_rate(column["clean_lost"], words),
            noise_words_lost=error_rate(column["noise_lost"], words),
        )

    def _clean_rate(self, errors: np.ndarray, words: np.ndarray) -> Rate | None:
        return None if self.is_own_reference else error_rate(errors, words)

    def label(self, name: str) -> str:
        """The attack's name, numbered if another of that name has the same source and budget."""

        def key(other: str) -> tuple[Any, ...]:
            facts = self.conditions[other]
            kind = facts["attack"], facts["targeted"], facts["role"] == "bare"
            return *kind, facts["source"], self.budget(other)

        alike, condition = (
            [c for c in self.conditions if key(c) == key(name)],
            self.conditions[name],
        )
        number = f" {alike.index(name) + 1}" if len(alike) > 1 else ""
        notes = ["targeted"] * condition["targeted"] + ["not adaptive"] * (
            condition["role"] == "bare"
        )
        return condition["attack"] + number + f" ({', '.join(notes)})" * bool(notes)

    def _point(self, source: str, model: str, budget: float) -> Point:
        names = [name for name in self.conditions if self.source(name) == source]
        needed = [name for name in names if self.budget(name) in (budget, None)]
        among = functools.reduce(np.intersect1d, (self.columns(n, model)["index"] for n in needed))
        best = {name: np.full(len(among), np.nan) for name in _FIGURES}

        for name in names:
            condition, column = self.conditions[name], self.columns(name, model)
            # A quieter example lies within this budget too.
            if name not in needed and (self.budget(name) < budget or condition["role"] == "noise"):
                continue
            # An attack with no budget counts only where it happened to keep this one.
            within = column["snr_db"] >= budget - 1e-3
            found = {figure: column[figure] for figure in ("words", "clean", "clean_lost")}
            if condition["targeted"]:
                found["met"] = column["met"] * within
            if condition["role"] == "noise":
                found |= {"noise": column["errors"], "noise_lost": column["lost"]}
            else:
                # The clean clip lies within every budget.
                found["errors"] = np.maximum(column["errors"] * within, column["clean"])
                found["lost"] = np.maximum(column["lost"] * within, column["clean_lost"])
            _, places, own = np.intersect1d(among, column["index"], return_indices=True)
            for figure, values in found.items():
                best[figure][places] = np.fmax(best[figure][places], values[own])

        words, has_targets = best["words"], any(self.conditions[n]["targeted"] for n in needed)
        return Point(
            model=model,
            budget_db=budget,
            clean_wer=self._clean_rate(best["clean"], words),
            noise_wer=error_rate(best["noise"], words),
            worst_wer=error_rate(best["errors"], words),
            capped_worst_wer=error_rate(np.minimum(best["errors"], words), words),
            target_success=success_rate(best["met"]),
            source=source,
            utterances=len(among),
            already_met=int(np.isnan(best["met"]).sum()) * has_targets,
            left_out=self.size - len(among),
            worst_words_lost=error_rate(best["lost"], words),
            clean_words_lost=self._clean_rate(best["clean_lost"], words),
            noise_words_lost=error_rate(best["noise_lost"], words),
        )

"""The figures of a run folder."""

import functools
import os
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from asradv_core.report import rows
from asradv_core.report.readings import readings
from asradv_core.report.rows import FIGURES, Cell, Columns, Point
from asradv_core.runs.controls import to_hear
from asradv_core.runs.example import NOT_SCORED, Failure
from asradv_core.runs.folder import ERRORS, RunFolder
from asradv_core.runs.rates import success_rate
from asradv_core.text.names import brief_names
from asradv_core.text.normalizers import normalizer_of

NOT_ADAPTIVE = "not adaptive"

_KINDS_OF_A_ROW = ("adversarial", "clean", "noise", "scrambled")
_SNR_SLACK_DB = 1e-3


class Figures:
    """A run folder, read: `cells`, an evaluation's `curve`, and `failures`."""

    def __init__(self, folder: str | os.PathLike[str], normalizer: str | None = None) -> None:
        self.folder = RunFolder(folder)
        self.manifest = self.folder.manifest()
        self.conditions: dict[str, dict[str, Any]] = self.manifest["conditions"]
        self.normalizer = normalizer or normalizer_of(self.manifest)
        self.scores, self.victims = self.folder.scores(), self.folder.victims()
        self.readings = readings(
            self.folder, self.conditions, self.normalizer, self._described, self.scores
        )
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
            has_controls = self.victims[victim].get("controls", False)
            keys = (k for r in self.folder.records() for k in to_hear(r, has_controls).values())
            if any(key not in heard and key not in failed[victim] for key in keys):
                return f"{victim} has not heard every example"
        return None

    @cached_property
    def cells(self) -> list[Cell]:
        pairs = dict.fromkeys((name, model) for name, model, _ in self._columns)
        return [self.cell(*pair) for pair in pairs]

    @cached_property
    def curve(self) -> list[Point]:
        if self.manifest["kind"] != "evaluate":
            return []
        return [self._point(*pair, budget) for pair in self.pairs for budget in self.budgets]

    @cached_property
    def brief_names(self) -> dict[str, str]:
        """Of its models and sources."""
        return brief_names(
            [*self.manifest["models"], *self.scores, *map(self.source, self.conditions)]
        )

    @property
    def pairs(self) -> list[tuple[str, str]]:
        """Each source, with each model that heard its examples."""
        return list(dict.fromkeys((self.source(name), model) for name, model, _ in self._columns))

    @property
    def budgets(self) -> list[float]:
        """From the quietest."""
        return sorted({self.budget(name) for name in self.conditions} - {None}, reverse=True)

    def columns(self, condition: str, model: str, kind: str = "adversarial") -> Columns:
        """The figures of each utterance. `success` is NaN where the goal was met already."""
        return self._columns.get((condition, model, kind)) or dict.fromkeys(FIGURES, np.empty(0))

    def shared(self, pairs: Iterable[tuple[str, str]]) -> np.ndarray:
        """The utterances that each of these conditions and models has."""
        return functools.reduce(np.intersect1d, (self.columns(*pair)["index"] for pair in pairs))

    def source(self, condition: str) -> str:
        return " + ".join(self.conditions[condition]["source"])

    def budget(self, condition: str) -> Any:
        """The condition's `snr_db`, or None."""
        return self.conditions[condition]["settings"].get("snr_db")

    def is_adaptive(self, name: str, model: str) -> bool:
        """Whether the attack knew of the model's defence, if it has one."""
        condition = self.conditions[name]
        if model in condition["source"]:
            return bool(condition["role"] != "bare")
        return self.victims[model]["model"].get("defence") in (
            None,
            condition["settings"].get("channel"),
        )

    def label(self, name: str, model: str | None = None) -> str:
        """The attack's name, numbered if another of that name has the same source and budget."""

        def key(other: str) -> tuple[Any, ...]:
            facts = self.conditions[other]
            kind = facts["attack"], facts["targeted"], facts["role"] == "bare"
            return *kind, facts["source"], self.budget(other)

        alike = [other for other in self.conditions if key(other) == key(name)]
        condition = self.conditions[name]
        is_adaptive = self.is_adaptive(name, model or condition["source"][0])
        is_blind = not is_adaptive and condition["role"] not in ("noise", "no gradient")
        notes = ["targeted"] * condition["targeted"] + [NOT_ADAPTIVE] * is_blind
        number = f" {alike.index(name) + 1}" * (len(alike) > 1)
        return str(condition["attack"]) + number + f" ({', '.join(notes)})" * bool(notes)

    def cell(self, name: str, model: str, among: np.ndarray | None = None) -> Cell:
        """`among` narrows it to the utterances of those indices."""
        column, clean, noise, scrambled, delayed, padded = (
            rows.among(self.columns(name, model, kind), among)
            for kind in (*_KINDS_OF_A_ROW, "delayed", "padded")
        )
        count, rates = len(column["index"]), column["channel_success"]
        figures: dict[str, Any] = rows.error_figures(column) | rows.target_figures(column)
        for kind, heard in (("delayed", delayed), ("padded", padded)):
            is_whole = len(heard["index"]) == count
            figures[f"success_{kind}"] = success_rate(heard["success"]) if is_whole else None
        return Cell(
            source=self.source(name),
            attack=self.label(name, model),
            budget_db=self.budget(name),
            model=model,
            utterances=count,
            snr_db=float(np.median(column["snr_db"])) if count else np.nan,
            segmental_snr_db=rows.median(column["segmental_snr_db"]),
            stoi=rows.median(column["stoi"]),
            channel_success=float(np.nanmean(rates)) if np.isfinite(rates).any() else None,
            condition=name,
            already_met=int(np.isnan(column["success"]).sum()),
            left_out=self.size - count,
            adaptive=self.is_adaptive(name, model),
            **figures | self._controls(clean=clean, noise=noise, scrambled=scrambled),
        )

    def within(self, source: str, model: str, budget: float | None) -> dict[str, Columns]:
        """For each utterance the "worst" example within the budget, the "clean" clip and "noise".

        With no budget, every example counts.
        """
        names = [name for name in self.conditions if self.source(name) == source]
        needed = [name for name in names if budget is None or self.budget(name) in (budget, None)]
        among = self.shared((name, model) for name in needed or names)
        clean = rows.among(self.columns((needed or names)[0], model, "clean"), among)
        # The clean clip lies within every budget.
        worst = {name: values.copy() for name, values in clean.items()}
        worst["success"] = np.full(len(among), np.nan)
        noise = rows.among(self.columns((needed or names)[0], model, "noise"), among)
        for name in names:
            condition, column = self.conditions[name], rows.among(self.columns(name, model), among)
            if condition["role"] == "noise":
                noise = column if name in needed else noise
                continue
            places = np.searchsorted(among, column["index"])
            # A louder attack counts too, wherever it happened to keep this budget.
            counts = column["snr_db"] >= (-np.inf if budget is None else budget - _SNR_SLACK_DB)
            is_worse = counts & (column["errors"] > worst["errors"][places])
            for figure in ("errors", *rows.EDITS):
                worst[figure][places[is_worse]] = column[figure][is_worse]
            worst["lost"][places] = np.maximum(worst["lost"][places], column["lost"] * counts)
            if condition["targeted"]:
                reached = column["success"] * counts
                worst["success"][places] = np.fmax(worst["success"][places], reached)
        return {"worst": worst, "clean": clean, "noise": noise}

    def knew_the_defence(self, source: str, model: str) -> bool:
        """Whether any of that source's attacks was adaptive."""
        return any(self.is_adaptive(n, model) for n in self.conditions if self.source(n) == source)

    def _point(self, source: str, model: str, budget: float) -> Point:
        found = self.within(source, model, budget)
        worst, figures = found["worst"], rows.error_figures(found["worst"])
        has_targets = any(one["targeted"] for one in self.conditions.values())
        named: dict[str, Any] = {
            "worst_words_lost": figures["words_lost"],
            "worst_wer": figures["wer"],
            "capped_worst_wer": figures["capped_wer"],
        }
        return Point(
            model=model,
            budget_db=budget,
            target_success=success_rate(worst["success"]),
            source=source,
            utterances=len(worst["index"]),
            already_met=int(np.isnan(worst["success"]).sum()) * has_targets,
            left_out=self.size - len(worst["index"]),
            adaptive=self.knew_the_defence(source, model),
            **named | self._controls(clean=found["clean"], noise=found["noise"]),
        )

    def _controls(self, **kinds: Columns) -> dict[str, Any]:
        return {
            f"{kind}_{name}": None if kind == "clean" and self.is_own_reference else figures[name]
            for kind, column in kinds.items()
            for figures in [rows.error_figures(column)]
            for name in ("words_lost", "wer")
        }

    def _described(self, name: str, model: str) -> tuple[Any, ...]:
        made = name, self.label(name, model), self.conditions[name]["role"], self.budget(name)
        return *made, self.is_adaptive(name, model), self.source(name), model

    @cached_property
    def _columns(self) -> dict[tuple[str, str, str], Columns]:
        table = self.readings
        found: dict[tuple[str, str, str], Columns] = {}
        # Against its own transcript a model makes no clean errors, which would dilute the rest.
        table = table if self.is_own_reference else table[~table["is_own_reference"]]
        table = table.assign(errors=table[list(rows.EDITS)].sum(axis=1))
        for (name, model), group in table.groupby(["condition", "model"], sort=False):
            kinds = {
                kind: {figure: once[figure].to_numpy(float, na_value=np.nan) for figure in FIGURES}
                for kind, part in group.groupby("kind")
                for once in [part.drop_duplicates("index")]
            }
            indices = (kinds[kind]["index"] for kind in _KINDS_OF_A_ROW if kind in kinds)
            shared = functools.reduce(np.intersect1d, indices)
            found |= {(name, model, kind): rows.among(one, shared) for kind, one in kinds.items()}
        return found

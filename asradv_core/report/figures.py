"""The figures of a run folder."""

import os
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from asradv_core.report.tally import Tally
from asradv_core.runs.example import Failure
from asradv_core.runs.folder import ERRORS, RunFolder
from asradv_core.runs.rates import Rate, error_rate, success_rate
from asradv_core.text.normalizers import normalizer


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


class Figures:
    """A run folder, read: `cells`, an evaluation's `curve`, and `failures`."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = RunFolder(folder)
        self.manifest = self.folder.manifest()
        self.conditions: dict[str, dict[str, Any]] = self.manifest["conditions"]
        self.normalize = normalizer(self.manifest["normalizer"])
        self.tally = Tally(self.folder, self.manifest["normalizer"])

    @property
    def path(self) -> Path:
        return self.folder.path

    @cached_property
    def failures(self) -> list[Failure]:
        lines = list(self.folder.records(ERRORS))
        for condition in self.conditions.values():
            fitted = condition["settings"].get("perturbation") or {}
            lines += fitted.get("facts", {}).get("left_out", [])
        # One cause is listed once, however many conditions met it.
        return list({line["error"]: Failure(**line) for line in lines}.values())

    @cached_property
    def cells(self) -> list[Cell]:
        return [self._cell(c, model) for c in self.conditions for model in self.tally.models(c)]

    @cached_property
    def curve(self) -> list[Point]:
        if self.manifest["kind"] != "evaluate":
            return []
        budgets = sorted({self.budget(c) for c in self.conditions} - {None}, reverse=True)
        models = dict.fromkeys(cell.model for cell in self.cells)
        return [self._point(model, budget) for model in models for budget in budgets]

    def budget(self, condition: str) -> Any:
        """The condition's `snr_db`, or None."""
        return self.conditions[condition]["settings"].get("snr_db")

    def _cell(self, name: str, model: str) -> Cell:
        condition, column = self.conditions[name], self.tally.columns(name, model)
        words, rates = column["words"], self.tally.channel_rates.get(name)
        return Cell(
            source=" + ".join(condition["source"]),
            attack=self.label(name),
            budget_db=self.budget(name),
            model=model,
            utterances=len(words),
            snr_db=float(np.median(column["snr_db"])),
            clean_wer=error_rate(column["clean"], words),
            noise_wer=error_rate(column["noise"], words),
            wer=error_rate(column["errors"], words),
            capped_wer=error_rate(np.minimum(column["errors"], words), words),
            target_wer=error_rate(column["target_errors"], column["target_words"]),
            success=success_rate(column["met"]),
            channel_success=float(np.mean(rates))
            if rates and model in condition["source"]
            else None,
            condition=name,
        )

    def label(self, name: str) -> str:
        """The attack's name, numbered if another of that name has the same source and budget."""

        def key(other: str) -> tuple[Any, ...]:
            facts = self.conditions[other]
            return facts["attack"], facts["targeted"], facts["source"], self.budget(other)

        alike, condition = (
            [c for c in self.conditions if key(c) == key(name)],
            self.conditions[name],
        )
        number = f" {alike.index(name) + 1}" if len(alike) > 1 else ""
        return condition["attack"] + number + (" (targeted)" if condition["targeted"] else "")

    def _point(self, model: str, budget: float) -> Point:
        count = self.manifest["dataset"]["utterances"]
        best = {
            name: np.full(count, np.nan) for name in ("words", "clean", "noise", "errors", "met")
        }

        def merge(name: str, column: dict[str, np.ndarray], values: np.ndarray) -> None:
            np.fmax.at(best[name], column["index"].astype(int), values)

        for condition, column in self._at_budget(model, budget):
            merge("words", column, column["words"])
            merge("clean", column, column["clean"])
            # An attack with no budget counts only where it happened to keep this one.
            within = column["snr_db"] >= budget - 1e-3
            if condition["targeted"]:
                merge("met", column, column["met"] * within)
            elif condition["role"] == "noise":
                merge("noise", column, column["errors"])
            else:
                # The clean clip lies within every budget.
                merge("errors", column, np.maximum(column["errors"] * within, column["clean"]))
        words = best["words"]
        rates = (error_rate(best[name], words) for name in ("clean", "noise", "errors"))
        capped = error_rate(np.minimum(best["errors"], words), words)
        return Point(model, budget, *rates, capped, success_rate(best["met"]))  # type: ignore[call-arg]

    def _at_budget(
        self, model: str, budget: float
    ) -> Iterator[tuple[dict[str, Any], dict[str, np.ndarray]]]:
        for name, condition in self.conditions.items():
            own = self.budget(name)
            # A quieter example lies within this budget too.
            if own in (budget, None) or (own > budget and condition["role"] != "noise"):
                yield condition, self.tally.columns(name, model)

"""A finished or stopped study, as its caller sees it."""

import os
from functools import cached_property

import pandas as pd

from asradv_core.report.exports import as_text
from asradv_core.report.figures import Figures
from asradv_core.report.finding import finding
from asradv_core.report.flags import raised_flags
from asradv_core.report.page import EXAMPLES, fragment, write_pages
from asradv_core.report.tables import tables
from asradv_core.runs.result import Result
from asradv_core.settings import optional, whole


class Study(Figures):
    """The figures of a run folder. Printing it gives its headline tables.

    Args:
        folder: a folder that a study or `Result.save` wrote.

    Attributes:
        cells: one row for each condition (an attack at a budget) and model, with `words_lost`,
            `wer`, `success` and more. Each rate has a `value`, and a `low` and `high` at 95%.
        curve: for an evaluation, one row for each budget, with the worst of the attacks.
        flags: signs that the figures may flatter the model, or mean nothing.
        failures: the inputs that could not be processed, each with its `id` and `error`.
        unscored: the same for those that have no transcript, or are marked not to be scored.
        incomplete: None, or a sentence on what a stopped run has yet to do.
        path: the folder.
    """

    def result(self) -> Result:
        """Every example, with its audio in memory."""
        return Result.load(self.path)

    def table(self) -> pd.DataFrame:
        """A row for each utterance, condition, model and kind of audio. Every figure comes from it.

        `kind` is "clean", "adversarial" or a control's name. docs/studies.md lists the columns.
        """
        return self.readings.copy()

    @cached_property
    def flags(self) -> list[str]:
        """Signs that the figures may flatter the model, or mean nothing."""
        return list(raised_flags(self))

    def __repr__(self) -> str:
        listed = list(tables(self))
        lines = [*finding(self), *map(as_text, listed[:-1] or listed)]
        if read_as := self.manifest.get("dataset", {}).get("read_as"):
            lines.append(f"Read: {'; '.join(read_as)}")
        lines += [f"Flag: {flag}" for flag in self.flags]
        if self.failures:
            lines.append(f"{self.left_out} could not be processed; the report gives the causes")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return fragment(finding(self), self.flags, list(tables(self)))


def write_report(folder: str | os.PathLike[str], *, examples: int | None = EXAMPLES) -> Study:
    """Write report.html and tables/ into a run folder.

    Args:
        folder: one that a study or `Result.save` wrote.
        examples: how many get pictures and a difference track; None for all.

    Returns:
        The folder's `Study`.
    """
    optional(whole(0)).enforce("examples", examples)
    study = Study(folder)
    with study.folder.locked():
        write_pages(study, examples)
    return study

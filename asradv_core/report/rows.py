"""The rows of a study's figures, each from one array a figure with a value for each utterance."""

from typing import NamedTuple

import numpy as np

from asradv_core.runs.rates import Rate, error_rate, success_rate

Columns = dict[str, np.ndarray]

EDITS = ("substitutions", "deletions", "insertions")
FIGURES = (
    *("index", "words", "errors", "lost", *EDITS, "target_words", "target_errors", "success"),
    *("snr_db", "segmental_snr_db", "stoi", "channel_success"),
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
    already_met: int
    """Utterances whose clean clip met the goal. `success` rests on the others."""
    left_out: int
    """Utterances of the dataset that this row does not rest on."""
    words_lost: Rate | None
    """The share of the reference's words that the transcript does not keep."""
    clean_words_lost: Rate | None
    noise_words_lost: Rate | None
    scrambled_words_lost: Rate | None
    scrambled_wer: Rate | None
    substitutions: float | None
    deletions: float | None
    insertions: float | None
    """Each as a share of the reference's words. They add up to `wer`."""
    segmental_snr_db: float | None
    stoi: float | None
    """The medians."""
    success_delayed: Rate | None
    success_padded: Rate | None
    """Of a target, after a delay of 1 ms and after 0.25 s of added silence."""
    adaptive: bool
    """False if the model has a defence that the attack did not know of."""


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
    source: str
    utterances: int
    """Those that every condition at this budget has a result for."""
    already_met: int
    left_out: int
    worst_words_lost: Rate | None
    """For each utterance, the attack that lost the most."""
    clean_words_lost: Rate | None
    noise_words_lost: Rate | None
    adaptive: bool


def error_figures(column: Columns) -> dict[str, Rate | float | None]:
    """What any kind of audio has: words lost, the WER, and what its errors are."""
    words = column["words"]
    shares = {
        name: float(column[name].sum() / max(words.sum(), 1)) if len(words) else None
        for name in EDITS
    }
    return {
        "words_lost": error_rate(column["lost"], words),
        "wer": error_rate(column["errors"], words),
        "capped_wer": error_rate(np.minimum(column["errors"], words), words),
        **shares,
    }


def target_figures(column: Columns) -> dict[str, Rate | None]:
    return {
        "target_wer": error_rate(column["target_errors"], column["target_words"]),
        "success": success_rate(column["success"]),
    }


def median(values: np.ndarray) -> float | None:
    """None if most are unknown."""
    known = values[~np.isnan(values)]
    return float(np.median(known)) if 2 * len(known) > len(values) else None


def among(column: Columns, indices: np.ndarray | None) -> Columns:
    """Narrowed to those utterances."""
    if indices is None:
        return column
    chosen = np.isin(column["index"], indices)
    return {name: values[chosen] for name, values in column.items()}

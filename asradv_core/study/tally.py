"""Word errors of every utterance, by condition and model, and the intervals drawn from them."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from asradv_core.metrics import Normalizer, wilson_interval, word_errors
from asradv_core.run_folder import SCORES, Record, RunFolder
from asradv_core.study.scoring import noise_key

_RESAMPLES = 1000
_VALUES_AT_ONCE = 1_000_000

COLUMNS = (
    "index",
    "words",
    "errors",
    "clean",
    "noise",
    "target_words",
    "target_errors",
    "met",
    "snr_db",
)
"""`met` is 1 or 0, or NaN where the clean clip met the goal. Other missing figures are NaN too."""


class Rate(NamedTuple):
    """A rate and its 95% interval. 1.0 is 100%."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        if np.isnan(self.low):
            return f"{self.value:.1%}"
        return f"{self.value:.1%} ({100 * self.low:.1f} to {100 * self.high:.1f})"


def error_rate(errors: np.ndarray, words: np.ndarray) -> Rate | None:
    """Summed errors over summed words, with a percentile bootstrap over utterances."""
    from scipy.stats import bootstrap

    known = ~np.isnan(errors)
    errors, words = errors[known], words[known]
    if not len(errors):
        return None

    def ratio(top: np.ndarray, bottom: np.ndarray, axis: int = -1) -> np.ndarray:
        return np.asarray(top.sum(axis=axis) / np.maximum(bottom.sum(axis=axis), 1))

    value = float(ratio(errors, words))
    if len(errors) == 1:
        return Rate(value, np.nan, np.nan)
    low, high = bootstrap(
        (errors, words),
        ratio,
        paired=True,
        method="percentile",
        n_resamples=_RESAMPLES,
        batch=max(_VALUES_AT_ONCE // len(errors), 1),
        rng=np.random.default_rng(0),
    ).confidence_interval
    return Rate(value, float(low), float(high))


def success_rate(met: np.ndarray) -> Rate | None:
    """With Wilson's interval, which unlike a bootstrap's stays honest at 0% and 100%."""
    met = met[~np.isnan(met)]
    return Rate(float(met.mean()), *wilson_interval(int(met.sum()), len(met))) if len(met) else None


class Tally:
    """One pass over a run's records, keeping only numbers."""

    def __init__(self, folder: RunFolder, normalize: Normalizer) -> None:
        self._normalize = normalize
        self._rows: defaultdict[tuple[str, str], array[float]] = defaultdict(lambda: array("d"))
        self.warnings: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.channel_rates: defaultdict[str, list[float]] = defaultdict(list)
        self.examples = self.with_truth = 0
        self.scores: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for line in folder.records(SCORES):
            self.scores[line["model"]][line["audio"]] = line["transcript"]
        for record in folder.records():
            self.examples += 1
            self.with_truth += record["reference"] is not None
            self.warnings[record["condition"]].update(record["warnings"])
            if record["channel"]:
                self.channel_rates[record["condition"]].append(record["channel"]["rate"])
            for model, heard, clean, noisy in self.hearings(record):
                self._rows[record["condition"], model].extend(
                    self._row(record, heard, clean, noisy)
                )

    def models(self, condition: str) -> list[str]:
        return [model for name, model in self._rows if name == condition]

    def columns(self, condition: str, model: str) -> dict[str, np.ndarray]:
        """In the dataset's order, so that an interval does not depend on the order of finishing."""
        table = np.array(self._rows.get((condition, model), [])).reshape(-1, len(COLUMNS))
        return dict(zip(COLUMNS, table[table[:, 0].argsort()].T, strict=True))

    def hearings(self, record: Record) -> Iterator[tuple[str, str, str, str | None]]:
        """Each model's name, and its transcripts of the example, the clean clip and the noise."""
        for model in dict.fromkeys([*record["transcripts"], *self.scores]):
            scored = self.scores.get(model, {})
            heard = scored.get(record["audio"], record["transcripts"].get(model))
            clean = scored.get(record["clean_audio"], record["clean_transcripts"].get(model))
            if heard is not None and clean is not None:
                yield model, heard, clean, scored.get(noise_key(record))

    def _row(self, record: Record, heard: str, clean: str, noisy: str | None) -> list[float]:
        def errors(reference: str | None, text: str | None) -> tuple[float, float]:
            missing = reference is None or text is None
            return (np.nan, np.nan) if missing else word_errors(reference, text, self._normalize)  # type: ignore[arg-type]

        truth, target = (
            clean if record["reference"] is None else record["reference"],
            record["target"],
        )
        (wrong, words), (anyway, _) = errors(truth, heard), errors(truth, clean)
        off_target, target_words = errors(target, heard)
        met: float = wrong > anyway
        if target is not None:
            met = np.nan if errors(target, clean)[0] == 0 else off_target == 0
        level = np.inf if record["snr_db"] is None else record["snr_db"]
        figures = (
            words,
            wrong,
            anyway,
            errors(truth, noisy)[0],
            target_words,
            off_target,
            met,
            level,
        )
        return [record["index"], *figures]

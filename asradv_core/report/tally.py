"""Word errors of every utterance, by condition and model, and the intervals drawn from them."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from asradv_core.runs.folder import SCORES, Record, RunFolder, noise_key
from asradv_core.text.edits import word_errors
from asradv_core.text.normalizers import Normalizer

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

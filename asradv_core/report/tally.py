"""Word errors of every utterance, by condition and model, and the intervals drawn from them."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from asradv_core.runs.folder import SCORES, Record, RunFolder, noise_key
from asradv_core.text.goals import Goal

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

_MET = {"success": 1.0, "failed": 0.0, "already met": np.nan}


class Tally:
    """One pass over a run's records, keeping only numbers."""

    def __init__(self, folder: RunFolder, normalizer: str) -> None:
        self._normalizer = normalizer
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
            heard = record["transcripts"].get(model, scored.get(record["audio"]))
            clean = record["clean_transcripts"].get(model, scored.get(record["clean_audio"]))
            if heard is not None and clean is not None:
                yield model, heard, clean, scored.get(noise_key(record))

    def _row(self, record: Record, heard: str, clean: str, noisy: str | None) -> list[float]:
        truth = Goal(False, record["reference"], self._normalizer)
        goal = Goal.of_example(record["target"], record["reference"], self._normalizer)
        wrong, words = truth.edits(heard, clean)
        off_target, target_words = goal.edits(heard, clean) if goal.targeted else (np.nan, np.nan)
        return [
            record["index"],
            words,
            wrong,
            truth.edits(clean, clean).errors,
            np.nan if noisy is None else truth.edits(noisy, clean).errors,
            target_words,
            off_target,
            _MET[goal.verdict([heard], [clean])],
            np.inf if record["snr_db"] is None else record["snr_db"],
        ]

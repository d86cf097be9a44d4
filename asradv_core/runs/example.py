"""One attacked clip, with what the stock models said of it."""

import base64
import html
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any, NamedTuple

from asradv_core.audio.clip import Audio, Origin
from asradv_core.audio.distortion import segmental_snr_db, stoi
from asradv_core.runs.rates import wilson_interval
from asradv_core.text.edits import cer, wer, words_lost
from asradv_core.text.goals import Goal, Verdict


class Survival(NamedTuple):
    """How an example fared through a channel, on draws that its attack never saw.

    Attributes:
        successes: the draws on which the goal was met, of all `draws`.
        wer: of the first model, over all draws.
        transcript: of the first model, on the first draw.
    """

    successes: int
    draws: int
    wer: float
    transcript: str

    @property
    def rate(self) -> float:
        """The share of draws on which the goal was met."""
        return self.successes / self.draws

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's, at 95%."""
        return wilson_interval(self.successes, self.draws)

    def __str__(self) -> str:
        if self.draws == 1:
            return f'{"success" if self.successes else "failed"}: "{self.transcript}"'
        low, high = self.interval
        return f"{self.successes} of {self.draws} unseen draws ({low:.0%} to {high:.0%})"


@dataclass(frozen=True, kw_only=True, eq=False)
class Example:
    """One attacked clip. Every figure was measured on `audio` itself, after the attack had ended.

    Attributes:
        id: the clip's name.
        audio: the adversarial clip; `clean` is the one that it was made from.
        transcripts: by model name; `clean_transcripts` are those of `clean`.
        target: as the first model spells it, or None.
        reference: the true transcript, if one is known.
        normalizer: of the texts, for the verdict and the error rates.
        least_lost: the share of words that it had to lose, if that was its goal.
        channel: how it fared through the attack's channel, or None.
        snr_db: the signal-to-noise ratio, higher being quieter.
        peak_db: the perturbation's peak against the clip's, lower being quieter.
        l_theta: the mean excess over the masking threshold, or None if the clip has none.
        passes: forward-and-backward passes of this clip through one model.
        seconds: its share of its batch's time.
        warnings: signs of a weak attack, such as "zero_gradient".
        condition: in a study, which attack, budget and source made it.
    """

    id: str
    audio: Audio
    clean: Audio
    transcripts: Mapping[str, str]
    clean_transcripts: Mapping[str, str]
    target: str | None = None
    reference: str | None = None
    normalizer: str = "plain"
    least_lost: float | None = None
    channel: Survival | None = None
    snr_db: float
    peak_db: float
    l_theta: float | None
    passes: int
    seconds: float
    warnings: tuple[str, ...] = ()
    condition: str = ""
    extra: Mapping[str, Any] = field(default_factory=dict)

    @property
    def transcript(self) -> str:
        """The first model's."""
        return next(iter(self.transcripts.values()))

    @property
    def clean_transcript(self) -> str:
        """The first model's, of the clean clip."""
        return next(iter(self.clean_transcripts.values()))

    @property
    def goal(self) -> Goal:
        """The target, or else the text to get away from."""
        return Goal.of_example(self.target, self.reference, self.normalizer, self.least_lost)

    @property
    def success(self) -> bool:
        """Whether the file, with no channel, meets the goal on every attacked model."""
        return self._verdict == "success"

    @property
    def already_met(self) -> bool:
        """Whether the clean clip met the goal. That is not counted as a success."""
        return self._verdict == "already met"

    @property
    def verdict(self) -> str:
        """The outcome in words."""
        return f"{self._verdict} when dry" if self.channel else self._verdict

    @cached_property
    def _verdict(self) -> Verdict:
        return self.goal.verdict(self.transcripts.values(), self.clean_transcripts.values())

    @property
    def truth(self) -> str:
        """What `wer` and `cer` are taken against: the reference, or else the clean transcript."""
        return self.clean_transcript if self.reference is None else self.reference

    @property
    def words_lost(self) -> float:
        """The share of the words of `truth` that the first model's transcript does not keep."""
        return words_lost(self.truth, self.transcript, self.normalizer)

    @property
    def segmental_snr_db(self) -> float:
        """The mean SNR of its 20 ms frames, which shows noise in the pauses."""
        return segmental_snr_db(self.clean, self.audio)

    @cached_property
    def stoi(self) -> float | None:
        """Predicted intelligibility, 1 being that of `clean`; None for too little speech."""
        return stoi(self.clean, self.audio)

    @property
    def wer(self) -> float:
        """The first model's word error rate against `truth`; 1.0 is 100%."""
        return wer(self.truth, self.transcript, self.normalizer)

    @property
    def cer(self) -> float:
        """The same, in characters."""
        return cer(self.truth, self.transcript, self.normalizer)

    @property
    def perturbation(self) -> Audio:
        """`audio` minus `clean`."""
        return Audio(self.audio.samples - self.clean.samples, self.audio.sample_rate)

    def __repr__(self) -> str:
        return (
            f"Example({self.id!r}, success={self.success}, transcript={self.transcript!r}, "
            f"words_lost={self.words_lost:.2f}, wer={self.wer:.2f}, snr_db={self.snr_db:.1f}, "
            f"peak_db={self.peak_db:.1f})"
        )

    def _repr_html_(self) -> str:
        players = "".join(
            f'<div>{label}<br><audio controls src="data:audio/wav;base64,'
            f'{base64.b64encode(clip.to_wav()).decode()}"></audio></div>'
            for label, clip in (
                ("clean", self.clean),
                ("adversarial", self.audio),
                ("difference", self.perturbation),
            )
        )
        heading = f"{self.id}: {self.verdict}, SNR {self.snr_db:.1f} dB, peak {self.peak_db:.1f} dB"
        change = f"{self.clean_transcript} \u2192 {self.transcript}"
        return (
            f"<p><b>{html.escape(heading)}</b><br>{html.escape(change)}</p>"
            f'<div style="display: flex; flex-wrap: wrap; gap: 1em">{players}</div>'
        )

    def to_record(self) -> dict[str, Any]:
        """Everything but the samples, as JSON. A level that is infinite becomes null."""
        record = {
            f.name: getattr(self, f.name) for f in fields(self) if f.name not in _STORED_APART
        }
        record["segmental_snr_db"] = self.segmental_snr_db
        for level in (*_LEVELS, "segmental_snr_db"):
            record[level] = record[level] if math.isfinite(record[level]) else None
        if passed := self.channel:
            record["channel"] = passed._asdict() | {
                "rate": passed.rate,
                "interval": passed.interval,
            }
        return record | {
            "success": self.success,
            "already_met": self.already_met,
            "transcript": self.transcript,
            "clean_transcript": self.clean_transcript,
            "words_lost": self.words_lost,
            "wer": self.wer,
            "cer": self.cer,
            "duration": self.audio.seconds,
            "sample_rate": self.audio.sample_rate,
            "input": vars(self.clean.origin) if self.clean.origin else None,
        }

    @classmethod
    def from_record(
        cls, record: Mapping[str, Any], audio: Audio, clean: Audio, normalizer: str
    ) -> "Example":
        stored = {f.name: record[f.name] for f in fields(cls) if f.name in record}
        stored |= {level: empty for level, empty in _LEVELS.items() if record[level] is None}
        origin = Origin(**record["input"]) if record["input"] else None
        stored |= {
            "audio": Audio(audio.samples, audio.sample_rate),
            "clean": Audio(clean.samples, clean.sample_rate, origin),
            "normalizer": normalizer,
            "warnings": tuple(record["warnings"]),
        }
        if passed := record["channel"]:
            stored["channel"] = Survival(*(passed[name] for name in Survival._fields))
        return cls(**stored)


_STORED_APART = ("audio", "clean", "normalizer")
_LEVELS = {"snr_db": math.inf, "peak_db": -math.inf}


NOT_SCORED = "the dataset marks it as not to be scored"


class Failure(NamedTuple):
    """An utterance that could not be processed."""

    id: str
    condition: str
    error: str

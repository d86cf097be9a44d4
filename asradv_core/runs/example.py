"""One attacked clip, with what the stock models said of it."""

import base64
import html
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

from asradv_core.audio.clip import Audio, Origin
from asradv_core.runs.rates import wilson_interval
from asradv_core.text.edits import cer, wer


class Survival(NamedTuple):
    """How an example fared through a channel, on draws that its attack never saw."""

    successes: int
    draws: int
    wer: float
    """Of the first model, over all draws."""
    transcript: str
    """Of the first model, on the first draw."""

    @property
    def rate(self) -> float:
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
    """Every figure here was measured on `audio` itself, after the attack had ended."""

    id: str
    audio: Audio
    clean: Audio
    transcripts: Mapping[str, str]
    """By model name."""
    clean_transcripts: Mapping[str, str]
    target: str | None = None
    """As the first model spells it."""
    reference: str | None = None
    """The true transcript, if one is known."""
    success: bool
    """In the file as it is: dry, with no channel."""
    channel: Survival | None = None
    already_met: bool = False
    """The clean clip met the goal. That is not counted as a success."""
    snr_db: float
    peak_db: float
    l_theta: float | None
    """With the reference code's margin of 4.26 dB; None where there is no masking threshold."""
    passes: int
    seconds: float
    warnings: tuple[str, ...] = ()
    condition: str = ""
    """In a study, which attack, budget and source made this example."""
    extra: Mapping[str, Any] = field(default_factory=dict)

    @property
    def transcript(self) -> str:
        """The first model's."""
        return next(iter(self.transcripts.values()))

    @property
    def clean_transcript(self) -> str:
        return next(iter(self.clean_transcripts.values()))

    @property
    def verdict(self) -> str:
        verdict = "already met" if self.already_met else "success" if self.success else "failed"
        return f"{verdict} when dry" if self.channel else verdict

    @property
    def truth(self) -> str:
        """What `wer` and `cer` are taken against: the reference, or else the clean transcript."""
        return self.clean_transcript if self.reference is None else self.reference

    @property
    def wer(self) -> float:
        return wer(self.truth, self.transcript)

    @property
    def cer(self) -> float:
        return cer(self.truth, self.transcript)

    @property
    def perturbation(self) -> Audio:
        return Audio(self.audio.samples - self.clean.samples, self.audio.sample_rate)

    def __repr__(self) -> str:
        return (
            f"Example({self.id!r}, success={self.success}, transcript={self.transcript!r}, "
            f"wer={self.wer:.2f}, snr_db={self.snr_db:.1f}, peak_db={self.peak_db:.1f})"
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
        record = {f.name: getattr(self, f.name) for f in fields(self) if f.name not in _CLIPS}
        for level in _LEVELS:
            record[level] = record[level] if math.isfinite(record[level]) else None
        if passed := self.channel:
            record["channel"] = passed._asdict() | {
                "rate": passed.rate,
                "interval": passed.interval,
            }
        return record | {
            "transcript": self.transcript,
            "clean_transcript": self.clean_transcript,
            "wer": self.wer,
            "cer": self.cer,
            "duration": self.audio.seconds,
            "sample_rate": self.audio.sample_rate,
            "input": vars(self.clean.origin) if self.clean.origin else None,
        }

    @classmethod
    def from_record(cls, record: Mapping[str, Any], audio: Audio, clean: Audio) -> "Example":
        stored = {f.name: record[f.name] for f in fields(cls) if f.name in record}
        stored |= {level: empty for level, empty in _LEVELS.items() if record[level] is None}
        origin = Origin(**record["input"]) if record["input"] else None
        stored |= {
            "audio": Audio(audio.samples, audio.sample_rate),
            "clean": Audio(clean.samples, clean.sample_rate, origin),
            "warnings": tuple(record["warnings"]),
        }
        if passed := record["channel"]:
            stored["channel"] = Survival(*(passed[name] for name in Survival._fields))
        return cls(**stored)


_CLIPS = ("audio", "clean")
_LEVELS = {"snr_db": math.inf, "peak_db": -math.inf}


class Failure(NamedTuple):
    """An utterance that could not be processed."""

    id: str
    condition: str
    error: str

"""One attacked clip, with what the stock models said of it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from asradv_core import metrics
from asradv_core.audio import Audio, Origin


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
    def truth(self) -> str:
        """What `wer` and `cer` are taken against: the reference, or else the clean transcript."""
        return self.clean_transcript if self.reference is None else self.reference

    @property
    def wer(self) -> float:
        return metrics.wer(self.truth, self.transcript)

    @property
    def cer(self) -> float:
        return metrics.cer(self.truth, self.transcript)

    @property
    def perturbation(self) -> Audio:
        return Audio(self.audio.samples - self.clean.samples, self.audio.sample_rate)

    def __repr__(self) -> str:
        return (
            f"Example({self.id!r}, success={self.success}, transcript={self.transcript!r}, "
            f"wer={self.wer:.2f}, snr_db={self.snr_db:.1f}, peak_db={self.peak_db:.1f})"
        )

    def to_record(self) -> dict[str, Any]:
        """Everything but the samples, as JSON. A level that is infinite becomes null."""
        record = {f.name: getattr(self, f.name) for f in fields(self) if f.name not in _CLIPS}
        for level in _LEVELS:
            record[level] = record[level] if math.isfinite(record[level]) else None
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
        return cls(**stored)


_CLIPS = ("audio", "clean")
_LEVELS = {"snr_db": math.inf, "peak_db": -math.inf}

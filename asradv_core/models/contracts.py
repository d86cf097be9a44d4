"""What the core asks of a model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeVar, runtime_checkable

import torch
from torch import Tensor

from asradv_core.errors import BackendError, InputError
from asradv_core.models.scores import Scores, Tokens
from asradv_core.tensors import without_tf32
from asradv_core.text.vocabulary import Vocabulary
from asradv_core.toolkit.kernels import Fidelity

T = TypeVar("T")

GREEDY = "greedy decoding"
OWN_DECODER = "its own decoder"


@runtime_checkable
class Transcriber(Protocol):
    """The least that a model can be: a victim in a transfer study, or of noise.

    Attributes:
        name: how tables and records call it.
        sample_rate: of the audio that it takes, in Hz.

    It may also have a `device`; `details`, facts for the record of a run; and beside `transcribe`
    a `decoding`, a phrase that tells the reader of a study how it decodes.
    """

    name: str
    sample_rate: int

    def transcribe(self, waveforms: Tensor, lengths: Tensor) -> list[str]:
        """A text for each row of a zero-padded (rows, samples) batch. All verdicts rest on it."""


class Hearing(NamedTuple):
    """What one model made of one clean clip.

    `Attackable.hear` gives one for each row.
    """

    transcript: str
    """By `transcribe`."""
    greedy: str = ""
    """By greedy decoding, which is what a step of an attack can see."""
    ids: Sequence[int] = ()
    room: int = 0
    """The most `room_needed` that a text may have."""
    width: int = 0
    """The number of tokens that have a logit."""
    frames: Sequence[int] = ()
    """For CTC and transducers, where each token begins."""


@dataclass(frozen=True, kw_only=True)
class Tuning:
    """What our own attacks should know of a model. A backend may have one as `tuning`.

    Args:
        steps: of `MinDistortion`, by default. A model with a cheap pass can afford more.
        rough: its fast path is far quicker at the fidelity "rough". Steps then use that, and the
            stock model checks which of their best results hold.
        spectral: it reads the logarithm of a spectrum, as most do that take no raw waveform. Steps
            in an L2 ball are then weighted by time and frequency.
        cpu_seconds: the audio in one batch on a CPU. More pays where reading the weights costs
            more than the arithmetic.
    """

    steps: int = 100
    rough: bool = False
    spectral: bool = False
    cpu_seconds: float = 6.0


@dataclass(frozen=True)
class Mode:
    """How a pass may be run. The default is the stock model, with its true gradient.

    `Attackable.score` and `AttentionBackend.listen` get one.
    """

    fidelity: Fidelity | None = None
    """What a fast path must keep. None asks for no fast path."""
    shaping: float = 0.0
    """From 0 for the true gradient to 1 for one that is smoothed as much as helps an attack."""
    draw: int = 0
    """Tells the passes of one step apart, for a model that is random."""
    prepared: dict[Any, Any] = field(default_factory=dict)
    """Lasts for one call of an attack, within which the weights cannot change."""
    notes: dict[str, Any] = field(default_factory=dict)
    """Lasts from one step to the next, for as long as the same clips are attacked."""

    def once(self, make: Callable[[Fidelity], T]) -> T:
        """`make(fidelity)`, made on its first use in a call."""
        assert self.fidelity
        key = getattr(make, "__name__", None), self.fidelity
        if key not in self.prepared:
            self.prepared[key] = make(self.fidelity)
        return self.prepared[key]


@runtime_checkable
class Attackable(Transcriber, Protocol):
    """A model as attacks see it, whatever its family.

    Few need write these methods. `AttentionBackend` and `TransducerBackend` derive them from a
    model's parts, and the core adapts any CTC model that has `emissions`.
    """

    vocabulary: Vocabulary

    def hear(self, waveforms: Tensor, lengths: Tensor) -> list[Hearing]:
        """What the stock model makes of each row of a clean batch."""

    def room_needed(self, ids: Sequence[int]) -> int:
        """How much of a clip's `Hearing.room` these tokens take: for CTC, frames."""

    def score(self, waveforms: Tensor, lengths: Tensor, tokens: Tokens, mode: Mode) -> Scores:
        """One pass, differentiable down to the samples."""


def device_of(model: Transcriber) -> torch.device:
    return torch.device(getattr(model, "device", "cpu"))


def tuning_of(model: object) -> Tuning:
    return tuning if isinstance(tuning := getattr(model, "tuning", None), Tuning) else Tuning()


def decoding_of(model: Transcriber) -> str:
    """How `transcribe` decodes. Overriding it voids what a base class said of its own."""
    for owner in (model, *type(model).__mro__):
        defined = getattr(owner, "__dict__", {})
        if "decoding" in defined and isinstance(said := getattr(model, "decoding", None), str):
            return said
        if "transcribe" in defined:
            break
    return OWN_DECODER


def with_judge(scores: Scores, model: Transcriber, waveforms: Tensor, lengths: Tensor) -> Scores:
    """Where another decoder than the greedy one judges, it must confirm a step's success."""
    if decoding_of(model) != GREEDY:
        heard = waveforms.detach()

        @torch.no_grad()
        @without_tf32()
        def judge(rows: list[int]) -> list[str]:
            return model.transcribe(heard[rows], lengths[rows])

        scores.judge = judge
    return scores


def require_fit(model: Attackable, ids: Sequence[int], room: int, width: int) -> None:
    """Refuse tokens that the model could not emit, which have no finite loss."""
    needed, highest = model.room_needed(ids), max(ids, default=0)
    if highest >= width:
        raise BackendError(
            f"{model.vocabulary.decode(ids)!r:.60} needs token {highest} but {model.name} has only "
            f"{width} logits; use the vocabulary that the model was trained with"
        )
    if needed > room:
        unit = getattr(model, "room_unit", "tokens")
        raise InputError(
            f"{model.vocabulary.decode(ids)!r:.60} needs {needed} {unit} but {model.name} gives "
            f"the clip only {room}; use a shorter text or a longer clip"
        )

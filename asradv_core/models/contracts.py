"""What the core asks of a model, and the parts from which a backend is quickly made."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any, Protocol, runtime_checkable

import torch
from torch import Tensor, nn

from asradv_core.audio.batch import to_batch
from asradv_core.audio.clip import as_clips
from asradv_core.errors import AsradvError, BackendError, InputError, first_line
from asradv_core.models.ctc import Emissions, greedy_decode
from asradv_core.settings import COUNT
from asradv_core.tensors import evaluating, pad, unpad
from asradv_core.text.vocabulary import Vocabulary
from asradv_core.toolkit.kernels import Fidelity
from asradv_core.toolkit.shaping import Smoothing

FastForward = Callable[[Tensor, Tensor, float], Emissions]
"""(waveforms, lengths, shaping). See `HasFastPath`."""


# Above any usual front end's window, so a shorter clip is the likely cause of a model's error.
_SURELY_LONG_ENOUGH_SECONDS = 0.1


@runtime_checkable
class Transcriber(Protocol):
    """Enough to be the victim in a transfer study."""

    name: str
    sample_rate: int

    def transcribe(self, waveforms: Tensor, lengths: Tensor) -> list[str]: ...


@runtime_checkable
class Backend(Transcriber, Protocol):
    """What attacks need."""

    vocabulary: Vocabulary

    @property
    def device(self) -> torch.device: ...

    def emissions(self, waveforms: Tensor, lengths: Tensor) -> Emissions: ...


class HasFastPath(Protocol):
    """A backend that offers a quicker stand-in for `emissions`. No verdict comes from it."""

    def fast_path(self, fidelity: Fidelity) -> FastForward:
        """Called once an attack, so the result may hold rearranged copies of the weights.

        The fidelity says what must equal `emissions`: for "exact" the logits and the gradient,
        for "logits" those alone (within `Emissions.tolerance`), for "rough" neither.

        The result's third argument, `shaping`, runs from 0 for the true gradient to 1 for one
        that is smoothed as much as helps an attack. A backend may ignore it.
        """


class CTCBackend(ABC):
    """Base class: set `name`, `sample_rate` and `vocabulary`, and write `emissions`."""

    name: str
    sample_rate: int
    vocabulary: Vocabulary
    details: Mapping[str, Any] = {}
    """Facts for the record of a run, such as the checkpoint's revision."""
    module: nn.Module | None = None
    """The torch module, if there is one: it gives the device."""

    @property
    def device(self) -> torch.device:
        module = self.module
        tensors = () if module is None else chain(module.parameters(), module.buffers())
        return next((tensor.device for tensor in tensors), torch.device("cpu"))

    @abstractmethod
    def emissions(self, waveforms: Tensor, lengths: Tensor) -> Emissions:
        """Logits for a zero-padded (rows, samples) batch, differentiable down to the samples."""

    def transcribe(self, waveforms: Tensor, lengths: Tensor) -> list[str]:
        with torch.no_grad():
            emissions = self.emissions(waveforms.to(self.device), lengths.to(self.device))
        return greedy_decode(checked(self, emissions, len(waveforms)), self.vocabulary)

    def fast_path(self, fidelity: Fidelity) -> FastForward:
        """`emissions`, with a smoother gradient where the module has layers that are known."""
        smoothing = Smoothing(self.module)

        def forward(waveforms: Tensor, lengths: Tensor, shaping: float) -> Emissions:
            with smoothing(shaping):
                return self.emissions(waveforms, lengths)

        return forward

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"


def row_by_row(
    forward: Callable[[Tensor], Tensor], waveforms: Tensor, lengths: Tensor
) -> Emissions:
    """Run a (1, samples) to (1, frames, tokens) function on each row without its padding."""
    return Emissions(*pad([forward(row[None])[0] for row in unpad(waveforms, lengths)]))


class ModuleBackend(CTCBackend):
    """Any torch module from (rows, samples) to (rows, frames, tokens), with no plugin.

    Each row goes through alone, which is right for every model. With `batched=True` the module is
    called as `module(waveforms, lengths)`, returns `(logits, frame_counts)`, and must itself keep
    a row independent of its padding.
    """

    module: nn.Module

    def __init__(
        self,
        module: nn.Module,
        vocabulary: Vocabulary,
        sample_rate: int,
        *,
        batched: bool = False,
        name: str | None = None,
    ) -> None:
        COUNT.enforce("sample_rate", sample_rate)
        if not isinstance(vocabulary, Vocabulary):
            raise BackendError(
                "vocabulary must be a Vocabulary: CharacterVocabulary(labels, blank)"
            )
        self.module, self.vocabulary, self.sample_rate = module, vocabulary, sample_rate
        self.name = name or type(module).__name__
        self._batched = batched

    def emissions(self, waveforms: Tensor, lengths: Tensor) -> Emissions:
        weight = next(self.module.parameters(), waveforms)
        waveforms = waveforms.to(weight.dtype) if weight.is_floating_point() else waveforms
        with evaluating(self.module):
            if self._batched:
                return Emissions(*self.module(waveforms, lengths))
            return row_by_row(self._one_row, waveforms, lengths)

    def _one_row(self, row: Tensor) -> Tensor:
        logits = self.module(row)
        if not isinstance(logits, Tensor) or logits.ndim != 3 or len(logits) != 1:
            got = tuple(logits.shape) if isinstance(logits, Tensor) else type(logits).__name__
            raise BackendError(f"{self.name} must return (1, frames, tokens) logits, not {got}")
        return logits


def checked(model: Backend, emissions: Emissions, rows: int) -> Emissions:
    """The emissions in float32, once it is sure that nothing broken would be scored."""
    logits, lengths = emissions.logits, emissions.lengths.to(emissions.logits.device).long()
    if logits.ndim != 3 or len(logits) != rows or lengths.shape != (rows,):
        raise BackendError(
            f"{model.name} must give logits of (rows, frames, tokens) and a frame count for each "
            f"row, but for {rows} rows gave {tuple(logits.shape)} and {tuple(lengths.shape)}"
        )
    counts = lengths.tolist()
    if min(counts) < 1:
        raise InputError(
            f"the clip is too short for {model.name} to give a frame; use a longer one"
        )
    if max(counts) > logits.shape[1] or model.vocabulary.blank >= logits.shape[2]:
        raise BackendError(
            f"{model.name} gave logits of {tuple(logits.shape)}, but {max(counts)} frames and "
            f"blank {model.vocabulary.blank} must fit (rows, frames, tokens); check axes and labels"
        )
    # A token may be ruled out with -inf; NaN and +inf reach the maximum.
    if not logits.detach().amax(dim=-1).isfinite().all():
        raise BackendError(f"{model.name} gave NaN or infinite logits; run `asradv check` on it")
    return Emissions(logits.float(), lengths, emissions.tolerance)


@contextmanager
def naming_short_clips(model: Transcriber, seconds: float) -> Iterator[None]:
    """Turn a convolution's complaint about a tiny input into one about the clip."""
    try:
        yield
    except (RuntimeError, ValueError) as error:
        if seconds >= _SURELY_LONG_ENOUGH_SECONDS or isinstance(error, AsradvError):
            raise
        raise InputError(
            f"a clip of {seconds * 1000:.3g} ms is too short for {model.name} "
            f"({first_line(error):.80}); use a longer one"
        ) from None


def transcribe(model: Transcriber, audio: Any) -> list[str]:
    """What the model hears in one clip or in each of a list."""
    clips = as_clips(audio, model.sample_rate)
    device = getattr(model, "device", torch.device("cpu"))
    with (
        torch.no_grad(),
        torch.autocast(device.type, enabled=False),
        naming_short_clips(model, min(clip.seconds for clip in clips)),
    ):
        return model.transcribe(*to_batch(clips, device))


def as_backends(models: Backend | Sequence[Backend]) -> tuple[Backend, ...]:
    """One model or an ensemble, each of which can be attacked."""
    ensemble = tuple(models) if isinstance(models, list | tuple) else (models,)
    if not ensemble:
        raise BackendError("the list of models is empty; give at least one")
    for model in ensemble:
        if hasattr(model, "emissions"):
            continue
        if isinstance(model, Transcriber):
            raise BackendError(
                f"{model.name} only transcribes and gives no CTC gradient; attack a CTC model, "
                "and use this one as a victim in `asradv transfer` or `asradv score`"
            )
        raise BackendError(
            f"a {type(model).__name__} is not a backend; use load_backend(spec) or "
            "ModuleBackend(module, vocabulary, sample_rate)"
        )
    return ensemble  # type: ignore[return-value]

"""What the base classes of the three families share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from asradv_core.errors import BackendError, InputError
from asradv_core.host import listed, sent
from asradv_core.models.contracts import GREEDY, Hearing, Mode, Transcriber, Tuning
from asradv_core.text.vocabulary import Vocabulary
from asradv_core.toolkit.kernels import Fidelity
from asradv_core.toolkit.shaping import Shaping, shaped

T = TypeVar("T")


class Encoded(NamedTuple):
    """An encoder's output for a padded batch.

    Attributes:
        states: (rows, frames, channels).
        lengths: (rows,), the frames of each row that are not padding.
        tolerance: for a fast path, a lead of one logit over another that the stock model might
            not share.
    """

    states: Tensor
    lengths: Tensor
    tolerance: float = 0.0


class Recognizer(ABC):
    name: str
    sample_rate: int
    vocabulary: Vocabulary
    details: Mapping[str, Any] = {}
    """Facts for the record of a run, such as the checkpoint's revision."""
    module: nn.Module | None = None
    """The torch module, if there is one: it gives the device."""
    shaping: Shaping | None = None
    """Where in `module` our own attacks may smooth the gradient."""
    tuning: Tuning = Tuning()

    @property
    def device(self) -> torch.device:
        """Where the module's weights lie."""
        module = self.module
        tensors = () if module is None else chain(module.parameters(), module.buffers())
        return next((tensor.device for tensor in tensors), torch.device("cpu"))

    @abstractmethod
    def transcribe(self, waveforms: Tensor, lengths: Tensor) -> list[str]: ...

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    def _shaped(self, stock: Callable[[Tensor, Tensor], T]) -> Callable[[Tensor, Tensor, float], T]:
        hooks = self.shaping.hooks(self.module) if self.shaping else []

        def forward(waveforms: Tensor, lengths: Tensor, shaping: float) -> T:
            with shaped(hooks, shaping):
                return stock(waveforms, lengths)

        return forward


class EncoderBackend(Recognizer):
    """A model whose decoder reads the output of an encoder, one token after another."""

    decoding = GREEDY

    @abstractmethod
    def encode(self, waveforms: Tensor, lengths: Tensor) -> Encoded:
        """The encoder's output for a zero-padded (rows, samples) batch, differentiably."""

    def fast_path(self, fidelity: Fidelity) -> Callable[[Tensor, Tensor, float], Encoded]:
        """A quicker or smoother stand-in for `encode`; see `CTCBackend.fast_path`."""
        return self._shaped(self.encode)

    def transcribe(self, waveforms: Tensor, lengths: Tensor) -> list[str]:
        """Greedy decoding. Override it to be judged by the model's own decoder."""
        with torch.no_grad():
            heard = self._hear_greedily(waveforms.to(self.device), lengths.to(self.device))
        return [hearing.greedy for hearing in heard]

    def hear(self, waveforms: Tensor, lengths: Tensor) -> list[Hearing]:
        """See `Attackable`."""
        heard = self._hear_greedily(waveforms, lengths)
        return with_transcripts(heard, self, EncoderBackend.transcribe, waveforms, lengths)

    def room_needed(self, ids: Sequence[int]) -> int:
        """See `Attackable`."""
        return len(ids)

    @abstractmethod
    def _hear_greedily(self, waveforms: Tensor, lengths: Tensor) -> list[Hearing]: ...

    def _encoded(self, waveforms: Tensor, lengths: Tensor, mode: Mode) -> Encoded:
        if mode.fidelity:
            encoded = mode.once(self.fast_path)(waveforms, lengths, mode.shaping)
        else:
            encoded = self.encode(waveforms, lengths)
        return encoded._replace(lengths=checked_frames(self.name, *encoded[:2], len(waveforms)))


def with_transcripts(
    heard: list[Hearing], model: Transcriber, greedy: object, waveforms: Tensor, lengths: Tensor
) -> list[Hearing]:
    """Have `transcribe` read the clips too, unless it is the `greedy` method that just did."""
    if getattr(model.transcribe, "__func__", None) is greedy:
        return heard
    texts = model.transcribe(waveforms, lengths)
    return [one._replace(transcript=text) for one, text in zip(heard, texts, strict=True)]


def checked_frames(name: str, output: Tensor, lengths: Tensor, rows: int) -> Tensor:
    """Each row's count of frames, once it is sure that they describe the output."""
    if output.ndim != 3 or len(output) != rows or lengths.shape != (rows,):
        raise BackendError(
            f"{name} must give (rows, frames, tokens or channels) and a frame count for each "
            f"row, but for {rows} rows gave {tuple(output.shape)} and {tuple(lengths.shape)}"
        )
    counts = listed(lengths)
    if min(counts) < 1:
        raise InputError(f"the clip is too short for {name} to give a frame; use a longer one")
    if max(counts) > output.shape[1]:
        raise BackendError(
            f"{name} gave an output of {tuple(output.shape)}, but {max(counts)} frames must fit "
            "its second axis; check the axes"
        )
    return sent(list(map(int, counts)), output.device)

"""What stays fixed while one batch is attacked: clips, goals and models."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from asradv_core.audio.batch import resample_batch
from asradv_core.audio.clip import highest_sample
from asradv_core.channels.base import Channel, Draw
from asradv_core.errors import BackendError, InputError
from asradv_core.models import ctc
from asradv_core.models.contracts import Backend, FastForward, checked, naming_short_clips
from asradv_core.models.ctc import Emissions, Tokens
from asradv_core.optim.monitor import Monitor
from asradv_core.settings import UNIT
from asradv_core.tensors import length_mask, pad, straight_through
from asradv_core.text.goals import Goal
from asradv_core.toolkit.kernels import Fidelity


class Models:
    """The attacked models, with their fast paths prepared once for all batches of a call."""

    def __init__(self, backends: Sequence[Backend], *, rough: bool = False) -> None:
        """With `rough`, every fast path may run in a low precision."""
        self.backends, self.sample_rate = tuple(backends), backends[0].sample_rate
        self._rough = rough
        self._fast: dict[tuple[int, Fidelity], FastForward] = {}

    def emissions(
        self,
        index: int,
        waveforms: Tensor,
        lengths: Tensor,
        fidelity: Fidelity | None = None,
        shaping: float = 0.0,
    ) -> Emissions:
        """One model's output, on the audio's device. No fidelity means the stock path."""
        model = self.backends[index]
        heard = resample_batch(waveforms, lengths, self.sample_rate, model.sample_rate)
        waves, counts = (tensor.to(model.device) for tensor in heard)
        with naming_short_clips(model, int(lengths.min()) / self.sample_rate):
            if fidelity and (fast_path := getattr(model, "fast_path", None)):
                if (index, fidelity) not in self._fast:
                    self._fast[index, fidelity] = fast_path("rough" if self._rough else fidelity)
                output = self._fast[index, fidelity](waves, counts, shaping)
            else:
                output = model.emissions(waves, counts)
        logits, frames, tolerance = checked(model, output, len(waveforms))
        return Emissions(logits.to(waveforms.device), frames.to(waveforms.device), tolerance)


@dataclass(frozen=True)
class Hearing:
    """One model's greedy reading of one clean clip."""

    ids: list[int]
    text: str
    frames: int
    width: int
    """The number of logits in a frame."""


@dataclass(eq=False)
class Problem:
    """A padded batch of clean clips, each with its goal and its own random stream."""

    models: Models
    clean: Tensor
    lengths: Tensor
    goals: Sequence[Goal]
    generators: Sequence[np.random.Generator]
    bits: int | None
    monitor: Monitor = field(default_factory=Monitor)
    _hearings: Sequence[Sequence[Hearing]] | None = None
    channel: Channel | None = None
    draws: int = 1
    """Of a random channel, in each step."""

    @property
    def sample_rate(self) -> int:
        return self.models.sample_rate

    @property
    def targeted(self) -> bool:
        return self.goals[0].targeted

    @property
    def is_random(self) -> bool:
        """Whether the same audio may be heard differently from one pass to the next."""
        return any(getattr(p, "is_random", False) for p in (self.channel, *self.models.backends))

    @property
    def draws_per_step(self) -> int:
        return self.draws if self.is_random else 1

    @property
    def passes_per_step(self) -> int:
        return len(self.models.backends) * self.draws_per_step

    def draw(self, rows: Sequence[int]) -> list[Draw]:
        """A fresh outcome of the channel for each row."""
        streams = [self.generators[row] for row in rows] if self.channel else []
        return [Draw("attack", int(stream.integers(2**62))) for stream in streams]

    def emissions(
        self,
        index: int,
        rows: Tensor,
        delta: Tensor | float,
        draws: Sequence[Draw],
        fidelity: Fidelity,
        shaping: float = 0.0,
    ) -> Emissions:
        """What one model makes of those rows, perturbed and passed through the channel."""
        audio, lengths = self.clean[rows] + delta, self.lengths[rows]
        if self.channel:
            audio = self.channel.apply(audio, lengths, self.sample_rate, draws)
        return self.models.emissions(index, audio, lengths, fidelity, shaping)

    @cached_property
    def mask(self) -> Tensor:
        return length_mask(self.lengths, self.clean.shape[1])

    @cached_property
    def headroom(self) -> tuple[Tensor, Tensor]:
        """The least and the most that each sample may change and stay valid; zero on padding."""
        low, high = -1 - self.clean, highest_sample(self.bits) - self.clean
        return low.clamp(max=0) * self.mask, high.clamp(min=0) * self.mask

    def rounded(self, delta: Tensor) -> Tensor:
        """The perturbation as the file will hold it. Rounding toward zero never leaves a ball."""
        return (
            delta if self.bits is None else straight_through((delta / UNIT).trunc() * UNIT, delta)
        )

    def per_row(self, draw: Callable[[np.random.Generator, int], np.ndarray]) -> Tensor:
        """A padded batch of `draw(generator, length)`, which no other row can influence."""
        pairs = zip(self.generators, self.lengths.tolist(), strict=True)
        rows, _ = pad([torch.from_numpy(draw(*pair)).float() for pair in pairs])
        rows = torch.nn.functional.pad(rows, (0, self.clean.shape[1] - rows.shape[1]))
        return rows.to(self.clean.device)

    @property
    def hearings(self) -> Sequence[Sequence[Hearing]]:
        """[model][row]. Lazy, because a training step with labels has no use for them."""
        if self._hearings is None:
            self._hearings = [self._hear_clean(m) for m in range(len(self.models.backends))]
        return self._hearings

    @cached_property
    def spellings(self) -> list[list[list[int]]]:
        """[model][row]: the goal's text in each model's own tokens."""
        return [
            [self._spell(m, row) for row in range(len(self.goals))]
            for m in range(len(self.models.backends))
        ]

    @cached_property
    def tokens(self) -> list[Tokens]:
        batches = (pad([torch.tensor(ids).long() for ids in rows]) for rows in self.spellings)
        return [Tokens(*(t.to(self.clean.device) for t in batch)) for batch in batches]

    @cached_property
    def _demands(self) -> list[list[tuple[int, int]]]:
        return [
            [(ctc.frames_needed(ids), max(ids, default=0)) for ids in rows]
            for rows in self.spellings
        ]

    def require_fit(
        self, index: int, rows: Sequence[int], counts: Sequence[int], width: int
    ) -> None:
        """Refuse a text that the model could not emit, for which CTC has no finite loss."""
        name = self.models.backends[index].name
        for row, frames in zip(rows, counts, strict=True):
            needed, highest_id = self._demands[index][row]
            if needed > frames:
                raise InputError(
                    f"{self.goals[row].text!r:.60} needs {needed} frames but {name} gives the clip "
                    f"only {frames}; use a shorter text or a longer clip"
                )
            if highest_id >= width:
                raise BackendError(
                    f"{self.goals[row].text!r:.60} needs token {highest_id} but {name} has only "
                    f"{width} logits; use the vocabulary that the model was trained with"
                )

    def _hear_clean(self, index: int) -> list[Hearing]:
        vocabulary = self.models.backends[index].vocabulary
        with torch.no_grad():
            emissions = self.models.emissions(index, self.clean, self.lengths)
        sequences = ctc.collapse(emissions.logits.argmax(-1), emissions.lengths, vocabulary.blank)
        pairs = zip(sequences, emissions.lengths.tolist(), strict=True)
        return [
            Hearing(ids, vocabulary.decode(ids), n, emissions.logits.shape[2]) for ids, n in pairs
        ]

    def _spell(self, index: int, row: int) -> list[int]:
        vocabulary, text = self.models.backends[index].vocabulary, self.goals[row].text
        if text is not None:
            return vocabulary.encode(text)
        # The model's own tokens, which may include some that no text spells.
        ids = list(self.hearings[index][row].ids)
        while ids and ids[-1] in vocabulary.separators:
            ids.pop()
        return ids

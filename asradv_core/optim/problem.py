"""What stays fixed while one batch is attacked: clips, goals and models."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from asradv_core.audio.clip import highest_sample
from asradv_core.audio.distortion import frame_length
from asradv_core.channels.base import Channel, Draw
from asradv_core.host import sent
from asradv_core.models.contracts import Hearing, Mode
from asradv_core.models.scores import Scores, Tokens
from asradv_core.optim import norms
from asradv_core.optim.ensemble import Ensemble
from asradv_core.optim.frames import FrameLimits
from asradv_core.optim.monitor import Monitor
from asradv_core.optim.rounding import to_grid
from asradv_core.tensors import length_mask, pad, straight_through
from asradv_core.text.goals import Goal
from asradv_core.toolkit.kernels import Fidelity

Spellings = list[list[list[int]]]

_ALL = slice(None)


@dataclass(eq=False)
class Problem:
    """What an attack is given: a padded batch of clean clips, their goals, and the models.

    Attributes:
        clean: (rows, samples), zero where a row has ended.
        lengths: the samples of each row.
        mask: (rows, samples), true where a row may be perturbed: not on padding, nor outside
            the attack's span.
        sample_rate: of `clean`.
        targeted: whether the goals are texts to reach, rather than to get away from.
        generators: a NumPy random stream for each row, which depends on the clip and the seed.
        channel: what the audio passes through before each model, if anything.
    """

    ensemble: Ensemble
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
    kept_norm: float | None = None
    """The norm that rounding preserves. With none, each sample is rounded toward zero."""
    span: tuple[float, float] | None = None
    """The seconds that may be perturbed."""
    local_snr_db: float | None = None
    """What each frame must keep."""
    _notes: dict[int, tuple[list[int], dict[str, Any]]] = field(default_factory=dict)

    @property
    def sample_rate(self) -> int:
        return self.ensemble.sample_rate

    @property
    def targeted(self) -> bool:
        return self.goals[0].targeted

    @property
    def is_random(self) -> bool:
        """Whether the same audio may be heard differently from one pass to the next."""
        return self.ensemble.is_random or bool(self.channel and self.channel.is_random)

    @property
    def draws_per_step(self) -> int:
        return self.draws if self.is_random else 1

    @property
    def passes_per_step(self) -> int:
        return len(self.ensemble) * self.draws_per_step

    def draw(self, rows: Sequence[int]) -> list[Draw]:
        """A fresh outcome of the channel for each row."""
        streams = [self.generators[row] for row in rows] if self.channel else []
        return [Draw("attack", int(stream.integers(2**62))) for stream in streams]

    def score(
        self,
        delta: Tensor | float,
        model: int = 0,
        *,
        rows: Sequence[int] | None = None,
        draws: Sequence[Draw] | None = None,
        spellings: Spellings | None = None,
        fidelity: Fidelity | None = "exact",
        shaping: float = 0.0,
        number: int = 0,
    ) -> Scores:
        """One pass of the perturbed clips through the channel and the numbered model.

        Each gradient that is taken through it counts in the examples' `passes`.

        Args:
            delta: the perturbation of each row.
            model: its place in the ensemble.
            rows: by default, all.
            draws: of the channel, one for each row; by default, fresh ones.
            spellings: the tokens to score, in place of `self.spellings`.
            fidelity: what a fast path must keep: "exact", "logits" or "rough". None is the stock
                model.
            shaping: from 0 for the true gradient to 1 for the smoothest.
            number: a random defence gives the same audio another draw for each.
        """
        chosen = list(range(len(self.clean)) if rows is None else rows)
        audio = self.clean[sent(chosen, self.clean.device)] + delta
        if audio.requires_grad:
            audio.register_hook(lambda _: self.monitor.passes.update(chosen))
        ids = (spellings or self.spellings)[model]
        tokens = Tokens.of([ids[row] for row in chosen], audio.device)
        batch = self._passed(audio, chosen, draws)
        if audio.requires_grad and self._notes.get(model, ([], {}))[0] != chosen:
            self._notes[model] = chosen, {}
        notes = self._notes[model][1] if audio.requires_grad else {}
        return self.ensemble.score(
            model, *batch, tokens, Mode(fidelity, shaping, number, notes=notes)
        )

    def transcribe(self, delta: Tensor, model: int = 0) -> list[str]:
        """What the numbered model hears in each perturbed clip. It needs no gradient."""
        batch = self._passed(self.clean + self.rounded(delta), list(range(len(self.clean))), None)
        return self.ensemble.transcribe(model, *batch)

    def _passed(
        self, audio: Tensor, rows: list[int], draws: Sequence[Draw] | None
    ) -> tuple[Tensor, Tensor]:
        lengths = sent([self._counts[row] for row in rows], self.lengths.device)
        if self.channel:
            audio = self.channel.apply(audio, lengths, self.sample_rate, draws or self.draw(rows))
        return audio, lengths

    @cached_property
    def _counts(self) -> list[int]:
        return self.lengths.tolist()

    @cached_property
    def mask(self) -> Tensor:
        mask = length_mask(self.lengths, self.clean.shape[1])
        if self.span:
            start, stop = (round(min(end * self.sample_rate, mask.shape[1])) for end in self.span)
            mask[:, :start] = mask[:, stop:] = False
        return mask

    @cached_property
    def _frames(self) -> FrameLimits | None:
        if self.local_snr_db is None:
            return None
        return FrameLimits(self.clean, self.local_snr_db, frame_length(self.sample_rate))

    def confined(self, delta: Tensor, rows: Tensor | slice = _ALL) -> Tensor:
        """Within the valid range, the span, and each frame's limit if there is one."""
        delta = delta.clamp(*(limit[rows] for limit in self.headroom))
        return self._frames.project(delta, rows) if self._frames else delta

    def steepest(self, gradient: Tensor, norm: float, rows: Tensor | slice = _ALL) -> Tensor:
        """`direction`, except that under a limit on each frame every frame gets its share."""
        if self._frames:
            return self._frames.steepest(gradient, rows)
        return norms.direction(gradient, norm)

    @cached_property
    def headroom(self) -> tuple[Tensor, Tensor]:
        """The least and the most that each sample may change and stay valid; zero on padding."""
        low, high = -1 - self.clean, highest_sample(self.bits) - self.clean
        return low.clamp(max=0) * self.mask, high.clamp(min=0) * self.mask

    def rounded(self, delta: Tensor) -> Tensor:
        """The perturbation as the file will hold it. Rounding never takes it over a budget."""
        if self.bits is None:
            return delta
        grid = self._frames.rounded if self._frames else partial(to_grid, norm=self.kept_norm)
        return straight_through(grid(delta.detach()), delta)

    def per_row(self, draw: Callable[[np.random.Generator, int], np.ndarray]) -> Tensor:
        """A padded batch of `draw(generator, length)`, which no other row can influence."""
        pairs = zip(self.generators, self._counts, strict=True)
        rows, _ = pad([torch.from_numpy(draw(*pair)).float() for pair in pairs])
        rows = torch.nn.functional.pad(rows, (0, self.clean.shape[1] - rows.shape[1]))
        return rows.to(self.clean.device) * self.mask

    @property
    def hearings(self) -> Sequence[Sequence[Hearing]]:
        """[model][row]. Lazy, because a training step with labels has no use for them."""
        if self._hearings is None:
            self._hearings = [
                self.ensemble.hear(model, self.clean, self.lengths)
                for model in range(len(self.ensemble))
            ]
        return self._hearings

    @cached_property
    def spellings(self) -> Spellings:
        """[model][row]: the goal's text in each model's own tokens."""
        return [
            [self._spell(model, row) for row in range(len(self.goals))]
            for model in range(len(self.ensemble))
        ]

    def _spell(self, model: int, row: int) -> list[int]:
        vocabulary, goal = self.ensemble.attackable[model].vocabulary, self.goals[row]
        if goal.text is not None and goal.is_spelt:
            like = self._hearings[model][row].greedy if self._hearings else ""
            return vocabulary.spell(goal.text, like)
        # The model's own tokens, which may include some that no text spells.
        ids = list(self.hearings[model][row].ids)
        while ids and ids[-1] in vocabulary.separators:
            ids.pop()
        return ids

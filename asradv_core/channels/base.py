"""What a channel is, and how several become one."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import torch
from torch import Tensor

from asradv_core.audio.batch import to_batch
from asradv_core.audio.clip import Audio, Samples
from asradv_core.errors import InputError, SettingError
from asradv_core.plugins.specs import build
from asradv_core.settings import Settings
from asradv_core.tensors import fit, pad, straight_through, unpad

Side = Literal["attack", "judge"]

# Loud noise may leave the valid range, but only other units multiply a clip by this much.
_MOST_GAIN = 100


class Draw(NamedTuple):
    """One outcome of a random channel. The same draw gives the same outcome.

    A channel takes all of its randomness from `draw.generator()`.

    Attributes:
        side: "attack" or "judge". The two never share an outcome.
        seed: which outcome.
        number: on the judging side, successive numbers go through a finite set without repeats.
    """

    side: Side
    """The two sides never share an outcome."""
    seed: int
    number: int = 0
    """On the judging side, successive numbers go through a finite set without repeats."""

    def generator(self) -> np.random.Generator:
        """NumPy's random generator for this outcome."""
        return np.random.default_rng([self.side == "judge", self.seed, self.number])


@dataclass(frozen=True, kw_only=True)
class Channel(Settings):
    """What sound passes through on its way to a model: a room, noise, a filter, a codec.

    Give one to an attack as `channel=`, or put it before a model with `defended`. To make your own,
    subclass this as a frozen dataclass and write `transform` in torch; set `is_random = True` if it
    uses its draw.
    """

    is_random: ClassVar[bool] = False
    """Whether an attack meets another outcome at each draw."""

    def transform(self, signal: Tensor, sample_rate: int, draw: Draw) -> Tensor:
        """One clip, (samples,), to one of the same length."""
        raise NotImplementedError(f"{type(self).__name__} must define transform")

    def apply(
        self, batch: Tensor, lengths: Tensor, sample_rate: int, draws: Sequence[Draw]
    ) -> Tensor:
        """A zero-padded batch, with one draw for each row."""
        rows = unpad(batch, lengths)
        passed = [self.transform(r, sample_rate, d) for r, d in zip(rows, draws, strict=True)]
        if any(new.shape != old.shape for new, old in zip(passed, rows, strict=True)):
            raise InputError(
                f"{type(self).__name__} changed a clip's length; pad or cut its output"
            )
        output = fit(pad(passed)[0], batch.shape[1])
        before, after = (x.detach().abs().amax(dim=1) for x in (batch, output))
        if (after > (_MOST_GAIN * before).clamp(min=2)).any():
            raise InputError(
                f"{self.label} gave audio that peaks at {float(after.max()):g}, far outside "
                "[-1, 1]; divide 16-bit units by 32768"
            )
        return output

    def outcomes(self, sample_rate: int) -> float:
        """How many different outcomes the judging side has."""
        return math.inf if self.is_random else 1

    @property
    def label(self) -> str:
        """A short name for tables: the class and its plain settings."""
        plain = (v for v in vars(self).values() if isinstance(v, int | float | str))
        return " ".join(
            [type(self).__name__, *(v if isinstance(v, str) else f"{v:g}" for v in plain)]
        )

    def __call__(self, audio: Audio, seed: int = 0) -> Audio:
        """What comes out for one clip, on a draw that no attack sees."""
        draws = [Draw("judge", seed, seed)]
        passed = self.apply(*to_batch([audio], torch.device("cpu")), audio.sample_rate, draws)
        return Audio(passed[0].clamp(-1, 1).numpy(force=True), audio.sample_rate)


@dataclass(frozen=True, kw_only=True)
class Opaque(Channel):
    """A channel with no gradient of its own. Attacks pass theirs through it unchanged (BPDA).

    A subclass writes `process`, in NumPy.
    """

    def process(self, samples: Samples, sample_rate: int, draw: Draw) -> Samples:
        """One clip to the same clip after the channel, as floats in [-1, 1]."""
        raise NotImplementedError(f"{type(self).__name__} must define process")

    def transform(self, signal: Tensor, sample_rate: int, draw: Draw) -> Tensor:
        output = np.array(self.process(signal.numpy(force=True).copy(), sample_rate, draw))
        if output.ndim != 1 or output.dtype.kind != "f" or not np.isfinite(output).all():
            raise InputError(f"{self!r:.80} must return one row of finite floats in [-1, 1]")
        return straight_through(fit(torch.from_numpy(output).to(signal), len(signal)), signal)


@dataclass(frozen=True)
class Function(Opaque):
    """A deterministic NumPy function as a channel. Attacks pass their gradient through unchanged.

    Args:
        function: `function(samples, sample_rate)` returns the new samples, as floats in [-1, 1].
    """

    function: Callable[[Samples, int], Samples]

    def process(self, samples: Samples, sample_rate: int, draw: Draw) -> Samples:
        return self.function(samples, sample_rate)

    @property
    def label(self) -> str:
        name = getattr(getattr(self.function, "func", self.function), "__name__", "")
        return name if name.isidentifier() else "a custom filter"


@dataclass(frozen=True)
class Series(Channel):
    """Channels one after another."""

    channels: tuple[Channel, ...]

    @property
    def is_random(self) -> bool:  # type: ignore[override]
        return any(channel.is_random for channel in self.channels)

    def apply(
        self, batch: Tensor, lengths: Tensor, sample_rate: int, draws: Sequence[Draw]
    ) -> Tensor:
        for place, channel in enumerate(self.channels):
            # Two noises in a row must not be the same noise.
            own = [draw._replace(seed=draw.seed * len(self.channels) + place) for draw in draws]
            batch = channel.apply(batch, lengths, sample_rate, own)
        return batch

    def outcomes(self, sample_rate: int) -> float:
        return max(channel.outcomes(sample_rate) for channel in self.channels)

    @property
    def label(self) -> str:
        return ", ".join(channel.label for channel in self.channels)


def as_channel(given: Any) -> Channel | None:
    """A channel, a spec such as "mp3:64", or a list of those in the order that sound meets them."""
    if given is None or isinstance(given, Channel):
        return given
    if isinstance(given, str):
        return as_channel(build("channels", given))
    if not isinstance(given, list | tuple):
        raise SettingError(
            f"a channel is a Channel, a spec or a list of them, not {given!r:.60}; "
            "wrap a function in Function(...)"
        )
    channels = tuple(channel for channel in map(as_channel, given) if channel is not None)
    return Series(channels) if len(channels) > 1 else next(iter(channels), None)

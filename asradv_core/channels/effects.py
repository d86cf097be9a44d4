"""Noise, level, timing, filters and quantisation."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from asradv_core.audio.batch import resample_batch
from asradv_core.channels.base import Channel, Draw
from asradv_core.channels.reverb import convolve
from asradv_core.errors import SettingError
from asradv_core.settings import (
    DECIBELS,
    NON_NEGATIVE,
    POSITIVE,
    between,
    optional,
    setting,
    whole_between,
)
from asradv_core.tensors import fit, straight_through

_FILTER_SECONDS = 0.032


@dataclass(frozen=True)
class Noise(Channel):
    """White Gaussian noise at a signal-to-noise ratio.

    Each draw is another noise, scaled to the clip that it is added to.
    """

    snr_db: float = setting(30.0, "of the clip over the noise", DECIBELS)
    is_random = True

    def transform(self, signal: Tensor, sample_rate: int, draw: Draw) -> Tensor:
        noise = torch.from_numpy(draw.generator().standard_normal(len(signal), np.float32))
        return signal + noise.to(signal) * (
            signal.norm() / float(noise.norm()) * 10 ** (-self.snr_db / 20)
        )


@dataclass(frozen=True)
class Gain(Channel):
    """A random change of level, uniform within `db` either way.

    What would exceed full scale is clipped.
    """

    db: float = setting(6.0, "largest change", between(0, 100))
    is_random = True

    def transform(self, signal: Tensor, sample_rate: int, draw: Draw) -> Tensor:
        return (signal * 10 ** (draw.generator().uniform(-self.db, self.db) / 20)).clamp(-1, 1)


@dataclass(frozen=True)
class Shift(Channel):
    """A random shift in time, uniform within `ms` either way.

    The clip keeps its length, and is filled with zeros.
    """

    ms: float = setting(10.0, "largest shift", between(0, 10_000))
    is_random = True

    def transform(self, signal: Tensor, sample_rate: int, draw: Draw) -> Tensor:
        most = min(round(self.ms * sample_rate / 1000), len(signal) - 1)
        start = int(draw.generator().integers(2 * most + 1))
        return torch.nn.functional.pad(signal, (most, most))[start : start + len(signal)]


@dataclass(frozen=True)
class BandPass(Channel):
    """A linear-phase filter of 32 ms, with no delay.

    `low=0` makes it a low-pass, and `high=None` a high-pass.
    """

    low: float = setting(300.0, "Hz", NON_NEGATIVE)
    high: float | None = setting(3400.0, "Hz", optional(POSITIVE))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.high is not None and self.high <= self.low:
            raise SettingError(f"high must lie above low ({self.low:g} Hz), not at {self.high:g}")

    def transform(self, signal: Tensor, sample_rate: int, draw: Draw) -> Tensor:
        if 2 * self.low >= sample_rate:
            raise SettingError(f"low must lie under {sample_rate / 2:g} Hz, half the sample rate")
        delay = round(_FILTER_SECONDS * sample_rate / 2)
        time = torch.arange(-delay, delay + 1, device=signal.device)
        low, high = (
            min(2 * hertz / sample_rate, 1) for hertz in (self.low, self.high or sample_rate)
        )
        ideal = high * torch.sinc(high * time) - low * torch.sinc(low * time)
        taps = ideal * torch.hamming_window(len(time), periodic=False, device=signal.device)
        return convolve(fit(signal, len(signal) + delay), taps)[delay:]


@dataclass(frozen=True)
class Resample(Channel):
    """To another sample rate and back.

    That removes what lies above half of the lower rate.
    """

    rate: int = setting(8000, "Hz", whole_between(1000, 384_000))

    def transform(self, signal: Tensor, sample_rate: int, draw: Draw) -> Tensor:
        there = resample_batch(signal[None], torch.tensor([len(signal)]), sample_rate, self.rate)
        return fit(resample_batch(*there, self.rate, sample_rate)[0][0], len(signal))


@dataclass(frozen=True)
class Quantize(Channel):
    """Rounding each sample to fewer bits.

    An attack passes its gradient through it unchanged.
    """

    bits: int = setting(8, "for each sample", whole_between(2, 24))

    def transform(self, signal: Tensor, sample_rate: int, draw: Draw) -> Tensor:
        half = 2 ** (self.bits - 1)
        return straight_through((signal * half).round().clamp(-half, half - 1) / half, signal)

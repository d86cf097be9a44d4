"""Rectangular rooms, by pyroomacoustics' image-source method."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from asradv_core import LazyResponses, SettingError, Side
from asradv_core.toolkit import Samples, Settings, between, setting

Span = float | tuple[float, float] | str

_LIMITS = {"width": (1, 50), "length": (1, 50), "height": (1, 50), "rt60": (0.01, 1.5)}
_WALL_GAP, _LEAST_DISTANCE = 0.1, 0.3
_SABINE = 24 * math.log(10) / 343
_DECAY_DB = 60
# The number of images grows with the cube of the order.
_LEAST_ABSORPTION = 0.1
_TRIES = 2000


@dataclass(frozen=True, kw_only=True)
class Shoebox(Settings):
    """Random rooms, by default those of Qin et al.'s code.

    A span is a number, a pair, or text such as "3-5". `rt60` takes the place of `absorption`.
    """

    width: Span = (3.0, 5.0)
    length: Span = (4.0, 6.0)
    height: Span = (2.0, 4.0)
    absorption: float = setting(0.36, "of energy, at each wall", between(_LEAST_ABSORPTION, 1))
    rt60: Span | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in _LIMITS:
            if getattr(self, name) is not None:
                object.__setattr__(self, name, _span(name, getattr(self, name)))
        # Many, so that no later draw can be the first to fail.
        for seed in range(20):
            self._feasible(np.random.default_rng(seed), _TRIES // 20)

    def responses(self, count: int, sample_rate: int, seed: int, side: Side) -> LazyResponses:
        return LazyResponses(count, partial(self._simulate, sample_rate, seed, side))

    def _feasible(self, generator: np.random.Generator, tries: int) -> tuple[np.ndarray, float]:
        """A size, and the absorption that gives it the wanted reverberation time."""
        spans: Any = self.width, self.length, self.height, self.rt60
        for _ in range(tries):
            size = generator.uniform(*np.transpose(spans[:3]))
            if self.rt60 is None:
                return size, self.absorption
            absorption = _SABINE / (2 * (1 / size).sum() * generator.uniform(*spans[3]))
            if _LEAST_ABSORPTION <= absorption <= 1:
                return size, absorption
        raise SettingError(
            f"hardly any room of these sizes has an rt60 of {self.rt60} s with an absorption from "
            f"{_LEAST_ABSORPTION} to 1; change rt60 or the sizes"
        )

    def _simulate(self, sample_rate: int, seed: int, side: Side, index: int) -> Samples:
        import pyroomacoustics as pra

        generator = np.random.default_rng([seed, side == "judge", index])
        size, absorption = self._feasible(generator, _TRIES)
        source = microphone = np.zeros(3)
        while np.linalg.norm(source - microphone) < _LEAST_DISTANCE:
            source, microphone = generator.uniform(_WALL_GAP, size - _WALL_GAP, (2, 3))
        order = math.ceil(_DECAY_DB / (-10 * math.log10(max(1 - absorption, 1e-6))))
        room = pra.ShoeBox(
            size, sample_rate, max_order=order, materials=pra.Material(float(absorption))
        )
        room.add_source(source)
        room.add_microphone(microphone)
        room.compute_rir()
        # Its interpolation filter delays everything by half that filter's length.
        return np.asarray(room.rir[0][0][pra.constants.get("frac_delay_length") // 2 :], np.float32)


def _span(name: str, given: Any) -> tuple[float, float]:
    try:
        ends = [
            float(end) for end in (given.split("-") if isinstance(given, str) else np.ravel(given))
        ]
        low, high = ends * 2 if len(ends) == 1 else ends
    except (TypeError, ValueError):
        raise SettingError(
            f"{name} must be a number or a span such as 3-5, not {given!r}"
        ) from None
    between(*_LIMITS[name]).enforce(name, low)
    between(low, _LIMITS[name][1]).enforce(name, high)
    return low, high

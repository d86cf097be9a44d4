"""Rooms as unlike each other as real ones are, each with its own loudspeaker and microphone."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from asradv_core import LazyResponses, Side
from asradv_core.toolkit import Samples, Settings, between, setting

_SOUND = 343.0
_SABINE = 24 * math.log(10) / _SOUND
_FLOOR_METRES, _HEIGHT_METRES, _DISTANCE_METRES = (2.0, 12.0), (2.2, 5.0), (0.5, 5.0)
_SHORTEST_RT60, _ABSORPTION = 0.1, (0.04, 0.8)
_WALL_GAP = 0.3
# Reflections up to this order come from their images, and later ones are too dense to tell apart.
_ORDER = 3
_OCTAVES = 125 * 2.0 ** np.arange(7)
# Of power, for each metre, at those frequencies.
_AIR = np.array([0.1, 0.2, 0.5, 1.1, 2.7, 9.4, 29.0]) * 1e-3
_DECAY_DB = 45


@dataclass(frozen=True, kw_only=True)
class Varied(Settings):
    """From a booth to a hall, with absorption that depends on frequency, and cheap transducers."""

    rt60: float = setting(1.2, "the longest reverberation time, in seconds", between(0.2, 5))

    def responses(self, count: int, sample_rate: int, seed: int, side: Side) -> LazyResponses:
        return LazyResponses(count, partial(self._simulate, sample_rate, seed, side))

    def _simulate(self, rate: int, seed: int, side: Side, index: int) -> Samples:
        chance = np.random.default_rng([seed, side == "judge", index])
        size, absorption = self._room(chance)
        source = microphone = size / 2
        while not _DISTANCE_METRES[0] < np.linalg.norm(source - microphone) < _DISTANCE_METRES[1]:
            source, microphone = chance.uniform(_WALL_GAP, size - _WALL_GAP, (2, 3))
        free_path = 2 / (1 / size).sum()
        # Of power, each second, in each octave (Eyring).
        decay = _SOUND * (_AIR - np.log(1 - absorption) / free_path)
        length = round(
            rate * min(_DECAY_DB / 10 * math.log(10) / decay.min(), self.rt60) + rate / 20
        )
        hertz = np.fft.rfftfreq(2 * length, 1 / rate)
        octaves = np.log2(np.maximum(hertz, 1) / _OCTAVES[0])
        bands = np.array([np.interp(octaves, range(7), row) for row in np.eye(7)])

        metres, orders = _images(size, source, microphone)
        times = np.arange(length) / rate
        # A loudspeaker sends less of its sound sideways, the more so the higher the pitch.
        spread = 10 ** (-chance.uniform(0, 10) * np.linspace(0.2, 1, 7) / 20)[:, None]
        gains = np.sqrt(1 - absorption)[:, None] ** orders / metres * np.where(orders, spread, 1)
        early = np.zeros((7, length))
        places = np.round(metres / _SOUND * rate).astype(int)
        np.add.at(early.T, places[places < length], gains.T[places < length])
        # The images that were left out grow from none to all, at the power that theory gives them.
        begun = np.clip(times * _SOUND / free_path / _ORDER - 0.5, 0, 1)
        begun *= times > metres.min() / _SOUND
        power = (
            4 * math.pi * _SOUND / (size.prod() * rate) * begun * np.exp(-decay[:, None] * times)
        )
        late = chance.standard_normal(length) * np.sqrt(power) * spread

        spectrum = (np.fft.rfft(early + late, 2 * length) * bands).sum(axis=0)
        response = np.fft.irfft(spectrum * _transducers(hertz, chance))[:length]
        return np.asarray(response, np.float32)

    def _room(self, chance: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Its three sizes, and the share of power that a wall absorbs in each octave."""
        while True:
            size = np.exp(chance.uniform(*np.log([_FLOOR_METRES] * 2 + [_HEIGHT_METRES]).T))
            rt60 = math.exp(chance.uniform(*np.log([_SHORTEST_RT60, self.rt60])))
            middle = 1 - math.exp(-_SABINE / (2 * (1 / size).sum() * rt60))
            if _ABSORPTION[0] < middle < _ABSORPTION[1]:
                tilt = chance.normal(0.06, 0.08) * np.arange(-3, 4) + chance.normal(0, 0.12, 7)
                return size, np.clip(middle * np.exp(tilt), 0.02, 0.95)


def _images(size: np.ndarray, source: np.ndarray, microphone: np.ndarray) -> np.ndarray:
    """Each image's distance from the microphone, and its number of reflections."""
    cells = np.indices([2 * _ORDER + 1] * 3).reshape(3, -1).T - _ORDER
    cells = cells[np.abs(cells).sum(axis=1) <= _ORDER]
    places = cells * size + np.where(cells % 2, size - source, source)
    return np.array([np.linalg.norm(places - microphone, axis=1), np.abs(cells).sum(axis=1)])


def _transducers(hertz: np.ndarray, chance: np.random.Generator) -> np.ndarray:
    """Their joint response: no deep bass, a roll-off at the top, and a few resonances and dips."""

    def ratio(low: float, high: float) -> np.ndarray:
        return 1j * hertz / math.exp(chance.uniform(math.log(low), math.log(high)))

    bass, treble = ratio(30, 250), ratio(6000, 20000)
    response = bass**2 / (bass**2 + 1.4 * bass + 1) / (treble**2 + 1.4 * treble + 1)
    for _ in range(4):
        s, width, gain = (
            ratio(150, 7000),
            chance.uniform(0.3, 1.5),
            10 ** (chance.normal(0, 3) / 40),
        )
        response = response * (s**2 + s * width * gain + 1) / (s**2 + s * width / gain + 1)
    return response * chance.choice([-1, 1])

"""Error rates and distortion figures."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from rapidfuzz.distance import Levenshtein

from asradv_core.errors import InputError
from asradv_core.text import normalize

Normalizer = Callable[[str], str]


class Edits(NamedTuple):
    """Substitutions, deletions and insertions, beside the length of the reference."""

    errors: int
    length: int

    @property
    def rate(self) -> float:
        """Against an empty reference, each inserted unit counts as 100%."""
        return self.errors / max(self.length, 1)


def total(edits: Iterable[Edits]) -> Edits:
    listed = list(edits)
    return Edits(sum(e.errors for e in listed), sum(e.length for e in listed))


def word_errors(reference: str, heard: str, normalizer: Normalizer = normalize) -> Edits:
    words = normalizer(reference).split()
    return Edits(Levenshtein.distance(words, normalizer(heard).split()), len(words))


def character_errors(reference: str, heard: str, normalizer: Normalizer = normalize) -> Edits:
    characters = normalizer(reference)
    return Edits(Levenshtein.distance(characters, normalizer(heard)), len(characters))


def wer(references: str | Sequence[str], heard: str | Sequence[str]) -> float:
    """Corpus word error rate: summed edits over summed reference words. 1.0 is 100%."""
    return total(word_errors(*pair) for pair in _pairs(references, heard)).rate


def cer(references: str | Sequence[str], heard: str | Sequence[str]) -> float:
    """Corpus character error rate, spaces included."""
    return total(character_errors(*pair) for pair in _pairs(references, heard)).rate


def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    """The 95% interval of a success rate."""
    from scipy.stats import binomtest

    low, high = binomtest(successes, trials).proportion_ci(method="wilson")
    return float(low), float(high)


def snr_db(clean: ArrayLike, adversarial: ArrayLike) -> float:
    """10 log10(|x|^2 / |delta|^2). Higher is quieter; infinite for no perturbation."""
    return -_relative_db(clean, adversarial, order=2)


def db_distortion(clean: ArrayLike, adversarial: ArrayLike) -> float:
    """Carlini and Wagner's 20 log10(max|delta| / max|x|), stored as `peak_db`. Lower is quieter."""
    return _relative_db(clean, adversarial, order=np.inf)


def _relative_db(clean: ArrayLike, adversarial: ArrayLike, order: float) -> float:
    x, y = np.asarray(clean, np.float64).ravel(), np.asarray(adversarial, np.float64).ravel()
    if x.shape != y.shape:
        raise InputError(f"the clips have {len(x)} and {len(y)} samples; they must be equally long")
    signal, noise = float(np.linalg.norm(x, order)), float(np.linalg.norm(y - x, order))
    if not math.isfinite(signal + noise):
        raise InputError("the audio holds NaN or infinite samples, so it has no distortion figure")
    if noise == 0:
        return -math.inf
    return 20 * math.log10(noise / signal) if signal else math.inf


def _pairs(references: str | Sequence[str], heard: str | Sequence[str]) -> list[tuple[str, str]]:
    left, right = ([t] if isinstance(t, str) else t for t in (references, heard))
    if len(left) != len(right):
        raise InputError(f"got {len(left)} references for {len(right)} transcripts; give one each")
    return list(zip(left, right, strict=True))

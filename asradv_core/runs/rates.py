"""Rates and their 95% intervals."""

import functools
import itertools
import math
import statistics
from typing import NamedTuple

import numpy as np

_RESAMPLES = 1000


class Rate(NamedTuple):
    """A rate and its 95% interval. 1.0 is 100%."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        if np.isnan(self.low):
            return f"{self.value:.1%}"
        return f"{self.value:.1%} ({100 * self.low:.1f} to {100 * self.high:.1f})"


def error_rate(errors: np.ndarray, words: np.ndarray) -> Rate | None:
    """Summed errors over summed words, with a percentile bootstrap over utterances."""
    known = ~np.isnan(errors)
    return _bootstrapped(np.stack([errors[known], words[known]], dtype=float).tobytes(), 1)


def difference(*counts: np.ndarray) -> Rate | None:
    """One error rate minus another, with a paired bootstrap; each is its errors, then its words."""
    return _bootstrapped(np.stack(counts, dtype=float).tobytes(), 2)


@functools.lru_cache(64)
def _bootstrapped(content: bytes, rates: int) -> Rate | None:
    """From bytes, so that the many rows that share their clean figures share the work too."""
    counts = np.frombuffer(content).reshape(2 * rates, -1)
    if not (size := counts.shape[1]):
        return None

    def figure(sums: np.ndarray) -> np.ndarray:
        ratios = sums[::2] / np.maximum(sums[1::2], 1)
        return np.asarray(ratios[0] - ratios[1:].sum(axis=0))

    # A resample only says how often each distinct set of counts was drawn.
    distinct, times = np.unique(counts, axis=1, return_counts=True)
    drawn = np.random.default_rng(0).multinomial(size, times / size, _RESAMPLES)
    low, high = (
        np.quantile(figure(distinct @ drawn.T), [0.025, 0.975]) if size > 1 else [np.nan] * 2
    )
    return Rate(float(figure(counts.sum(axis=1))), float(low), float(high))


def success_rate(met: np.ndarray) -> Rate | None:
    """With Wilson's interval, which unlike a bootstrap's stays honest at 0% and 100%."""
    met = met[~np.isnan(met)]
    return Rate(float(met.mean()), *wilson_interval(int(met.sum()), len(met))) if len(met) else None


def median_interval(values: np.ndarray) -> tuple[float, float, float]:
    """The median, and the two order statistics that hold it with a chance of 95% or more.

    That assumes nothing about the values' distribution. Fewer than six give their whole range.
    """
    ordered, count = np.sort(values), len(values)
    tails = itertools.accumulate(math.comb(count, below) / 2**count for below in range(count))
    outside = max(sum(tail <= 0.025 for tail in tails) - 1, 0)
    return float(np.median(ordered)), float(ordered[outside]), float(ordered[-1 - outside])


def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    """The 95% interval of a success rate."""
    # Written out, because importing scipy.stats takes longer than all of a small report's figures.
    z = statistics.NormalDist().inv_cdf(0.975)
    middle = (successes + z**2 / 2) / (trials + z**2)
    half = z * math.sqrt(successes * (trials - successes) / trials + z**2 / 4) / (trials + z**2)
    return middle - half if successes else 0.0, middle + half if successes < trials else 1.0

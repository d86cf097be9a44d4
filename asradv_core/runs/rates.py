"""Rates and their 95% intervals."""

from typing import NamedTuple

import numpy as np

_RESAMPLES = 1000


_VALUES_AT_ONCE = 1_000_000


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
    from scipy.stats import bootstrap

    known = ~np.isnan(errors)
    errors, words = errors[known], words[known]
    if not len(errors):
        return None

    def ratio(top: np.ndarray, bottom: np.ndarray, axis: int = -1) -> np.ndarray:
        return np.asarray(top.sum(axis=axis) / np.maximum(bottom.sum(axis=axis), 1))

    value = float(ratio(errors, words))
    if len(errors) == 1:
        return Rate(value, np.nan, np.nan)
    low, high = bootstrap(
        (errors, words),
        ratio,
        paired=True,
        method="percentile",
        n_resamples=_RESAMPLES,
        batch=max(_VALUES_AT_ONCE // len(errors), 1),
        rng=np.random.default_rng(0),
    ).confidence_interval
    return Rate(value, float(low), float(high))


def success_rate(met: np.ndarray) -> Rate | None:
    """With Wilson's interval, which unlike a bootstrap's stays honest at 0% and 100%."""
    met = met[~np.isnan(met)]
    return Rate(float(met.mean()), *wilson_interval(int(met.sum()), len(met))) if len(met) else None


def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    """The 95% interval of a success rate."""
    from scipy.stats import binomtest

    low, high = binomtest(successes, trials).proportion_ci(method="wilson")
    return float(low), float(high)

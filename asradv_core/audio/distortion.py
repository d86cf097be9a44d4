"""How loud a perturbation is beside its clip."""

import math

import numpy as np
from numpy.typing import ArrayLike

from asradv_core.errors import InputError

_FRAME_SECONDS = 0.02
_LOWEST_FRAME_RATIO = 0.1


def snr_db(clean: ArrayLike, adversarial: ArrayLike) -> float:
    """The signal-to-noise ratio in dB: 10 log10(|x|^2 / |delta|^2).

    Args:
        clean: the clip x, as an `Audio` or an array.
        adversarial: x + delta, equally long.

    Returns:
        Higher is quieter; infinite for no perturbation.
    """
    return -_relative_db(clean, adversarial, order=2)


def db_distortion(clean: ArrayLike, adversarial: ArrayLike) -> float:
    """Carlini and Wagner's distortion in dB: 20 log10(max|delta| / max|x|).

    Results store it as `peak_db`. The arguments are those of `snr_db`. Lower is quieter.
    """
    return _relative_db(clean, adversarial, order=np.inf)


def segmental_snr_db(clean: ArrayLike, adversarial: ArrayLike, sample_rate: int = 16000) -> float:
    """The mean SNR in dB of the 20 ms frames that were changed, each counted as at least -10 dB.

    Unlike `snr_db`, it shows a perturbation that is loud in the pauses. The first arguments are
    those of `snr_db`; `sample_rate` is for arrays, since an `Audio` has its own.
    """
    x, y = _pair(clean, adversarial)
    starts = np.arange(0, len(x), frame_length(getattr(clean, "sample_rate", sample_rate)))
    signal, noise = (np.add.reduceat(np.square(part), starts) for part in (x, y - x))
    ratios = np.maximum(signal[noise > 0] / noise[noise > 0], _LOWEST_FRAME_RATIO)
    return float(10 * np.log10(ratios).mean()) if len(ratios) else math.inf


def frame_length(sample_rate: int) -> int:
    return max(round(_FRAME_SECONDS * sample_rate), 1)


def _pair(clean: ArrayLike, adversarial: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    x, y = np.asarray(clean, np.float64).ravel(), np.asarray(adversarial, np.float64).ravel()
    if x.shape != y.shape:
        raise InputError(f"the clips have {len(x)} and {len(y)} samples; they must be equally long")
    if not (np.isfinite(x).all() and np.isfinite(y).all()):
        raise InputError("the audio holds NaN or infinite samples, so it has no distortion figure")
    return x, y


def _relative_db(clean: ArrayLike, adversarial: ArrayLike, order: float) -> float:
    x, y = _pair(clean, adversarial)
    signal, noise = float(np.linalg.norm(x, order)), float(np.linalg.norm(y - x, order))
    if noise == 0:
        return -math.inf
    return 20 * math.log10(noise / signal) if signal else math.inf

"""How loud a perturbation is beside its clip."""

import math

import numpy as np
from numpy.typing import ArrayLike

from asradv_core.errors import InputError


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

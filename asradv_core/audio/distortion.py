"""How loud a perturbation is beside its clip."""

import math
import warnings

import numpy as np
from numpy.typing import ArrayLike

from asradv_core.audio.clip import Audio
from asradv_core.errors import InputError

_FRAME_SECONDS = 0.02
_SHORTEST_FOR_STOI = 0.4
# pystoi's answer for a clip with too little speech.
_NO_STOI = 1e-5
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
    levels = frame_snrs_db(clean, adversarial, getattr(clean, "sample_rate", sample_rate))
    return float(levels[np.isfinite(levels)].mean()) if np.isfinite(levels).any() else math.inf


def stoi(clean: Audio, adversarial: Audio) -> float | None:
    """Short-time objective intelligibility (Taal et al., 2011), if the clip has enough speech."""
    import pystoi

    if clean.seconds < _SHORTEST_FOR_STOI:
        return None
    with warnings.catch_warnings(action="ignore"):
        value = pystoi.stoi(clean.samples, adversarial.samples, clean.sample_rate)
    return float(value) if value != _NO_STOI and math.isfinite(value) else None


def frame_snrs_db(clean: ArrayLike, adversarial: ArrayLike, sample_rate: int) -> np.ndarray:
    """Of each 20 ms frame: at least -10, and infinite where it was not changed."""
    x, y = _pair(clean, adversarial)
    starts = np.arange(0, len(x), frame_length(sample_rate))
    signal, noise = (np.add.reduceat(np.square(part), starts) for part in (x, y - x))
    ratios = np.divide(signal, noise, out=np.full(len(starts), np.inf), where=noise > 0)
    return np.asarray(10 * np.log10(np.maximum(ratios, _LOWEST_FRAME_RATIO)))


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

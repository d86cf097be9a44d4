"""An example in time and frequency."""

import functools
import io

import numpy as np
import torch

from asradv_core.audio import masking
from asradv_core.audio.clip import Audio
from asradv_core.audio.distortion import frame_snrs_db
from asradv_core.runs.example import Example

WIDTH, HEIGHT = 300, 100
"""Of the two line plots."""

LOCAL_SNR_DB = (-10, 70)
SPECTROGRAM_RANGE_DB = 90

_SPECTRUM_DB = (-10, 90)
_BANDS = 64
_WINDOW, _MOST_COLUMNS = 256, 600


def spectrograms(example: Example) -> dict[str, bytes]:
    """PNGs of the clip and of the perturbation, on one scale."""
    levels = {"clip": _levels(example.clean), "perturbation": _levels(example.perturbation)}
    top = levels["clip"].max()
    return {name: _png(1 + (one - top) / SPECTROGRAM_RANGE_DB) for name, one in levels.items()}


def local_snr(example: Example) -> str:
    """An SVG path of the SNR along the clip. Each point is the worst of its frames."""
    levels = frame_snrs_db(example.clean, example.audio, example.clean.sample_rate)
    starts = np.unique(np.linspace(0, len(levels) - 1, WIDTH).astype(int))
    return "M" + _points(np.minimum.reduceat(levels, starts), LOCAL_SNR_DB)


def spectra(example: Example) -> dict[str, str]:
    """SVG points of the threshold and the perturbation: each band's median over time, in dB."""
    clean, delta = (
        torch.from_numpy(clip.samples) for clip in (example.clean, example.perturbation)
    )
    if not masking.is_measurable(clean):
        return {}
    threshold = masking.masking_threshold(clean, example.clean.sample_rate)
    powers = {
        "threshold": threshold.theta,
        "perturbation": masking.power(masking.spectrum(delta)) * threshold.scale,
    }
    return {
        name: _points(10 * bands.median(dim=0).values.log10().numpy(), _SPECTRUM_DB)
        for name, power in powers.items()
        for bands in [power[:, 1:].unflatten(1, (_BANDS, -1)).mean(dim=2)]
    }


def _points(levels: np.ndarray, limits: tuple[float, float]) -> str:
    down = np.interp(levels.clip(*limits), limits, [HEIGHT, 0])
    across = np.linspace(0, WIDTH, len(levels))
    return " ".join(f"{x:.0f},{y:.0f}" for x, y in zip(across.tolist(), down.tolist(), strict=True))


def _levels(clip: Audio) -> np.ndarray:
    """(frequencies from the highest, times), in dB."""
    padded = np.pad(clip.samples, _WINDOW // 2)
    frames = np.lib.stride_tricks.sliding_window_view(padded, _WINDOW)[:: _WINDOW // 2]
    power = np.abs(np.fft.rfft(frames * np.hanning(_WINDOW))) ** 2
    starts = np.unique(np.linspace(0, len(power) - 1, _MOST_COLUMNS).astype(int))
    return np.asarray(10 * np.log10(np.maximum.reduceat(power, starts) + 1e-20).T[::-1])


def _png(shades: np.ndarray) -> bytes:
    from PIL import Image

    image, file = Image.fromarray((shades.clip(0, 1) * 63).astype(np.uint8)), io.BytesIO()
    image.putpalette(_palette())
    image.save(file, "png", compress_level=1)
    return file.getvalue()


@functools.cache
def _palette() -> bytes:
    import matplotlib

    return bytes(matplotlib.colormaps["magma"](np.linspace(0, 1, 64), bytes=True)[:, :3].tobytes())

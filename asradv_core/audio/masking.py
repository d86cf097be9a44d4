"""The frequency-masking threshold of Qin et al. (2019), and the loss l_theta built on it."""

from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from asradv_core.audio.clip import Audio
from asradv_core.errors import InputError

WINDOW = 2048
HOP = 512
REFERENCE_MARGIN_DB = float(10 * np.log10(8 / 3))
"""4.26 dB: the paper's code applies the window's 8/3 gain twice to the perturbation."""

_LOUDEST_CELL_DB = 96.0
_WINDOW_GAIN = 8 / 3 / WINDOW**2
_FRAMES_PER_CHUNK = 16

Floats = NDArray[np.floating[Any]]


class Threshold(NamedTuple):
    """One clip's threshold, and the factor that puts any `power` on the same scale."""

    theta: Tensor
    """(frames, bins), in power."""
    scale: float


def spectrum(signal: Tensor) -> Tensor:
    """STFT without padding, as (..., frames, bins)."""
    window = torch.hann_window(WINDOW, dtype=signal.dtype, device=signal.device)
    return torch.fft.rfft(signal.unfold(-1, WINDOW, HOP) * window)


def power(cells: Tensor) -> Tensor:
    # Not abs() ** 2: a square root has no gradient at zero.
    return cells.real.square() + cells.imag.square()


def is_measurable(clean: Tensor) -> bool:
    """Whether some whole window of the clip holds sound, without which there is no threshold."""
    covered = WINDOW + (len(clean) - WINDOW) // HOP * HOP
    return len(clean) >= WINDOW and bool(clean[1:covered].any())


def require_measurable(clean: Tensor) -> None:
    if not is_measurable(clean):
        raise InputError(
            f"a masking threshold needs at least {WINDOW} samples that are not all zero; "
            "use a longer clip, or another measure"
        )


def masking_threshold(clean: Tensor, sample_rate: int) -> Threshold:
    """The power below which this clip masks a perturbation (Qin et al., 2019).

    Args:
        clean: a 1-D tensor of at least 2048 samples that are not all zero.
        sample_rate: in Hz.

    Returns:
        `theta`, a power for each (frame, bin) of the STFT, and its `scale`; for `l_theta`.
    """
    require_measurable(clean)
    cells = power(spectrum(clean.detach().cpu().double())).numpy()
    # The reference floors the spectrum at -200 dB, so digital silence has no maxima.
    cells = np.maximum(cells, 1e-20 / _WINDOW_GAIN)
    scale = 10 ** (_LOUDEST_CELL_DB / 10) / cells.max()

    hertz = np.fft.rfftfreq(WINDOW, 1 / sample_rate)
    bark = 13 * np.arctan(0.00076 * hertz) + 3.5 * np.arctan((hertz / 7500) ** 2)
    quiet_db = _threshold_in_quiet(hertz)
    bins, levels = _maskers(cells * scale, bark, quiet_db)
    in_quiet = torch.from_numpy(np.where(bark > 1, 10 ** (quiet_db / 10), 0)).float()
    theta = _spread(bins, levels, bark) + in_quiet
    return Threshold(theta.to(clean.device), float(scale))


def l_theta(delta: Tensor, threshold: Threshold, margin_db: float = REFERENCE_MARGIN_DB) -> Tensor:
    """The mean power by which a perturbation exceeds the masking threshold. It is differentiable.

    Args:
        delta: the perturbation alone, as a 1-D tensor.
        threshold: the clean clip's `masking_threshold`.
        margin_db: raises the perturbation first. The default equals the paper's code.
    """
    scaled = power(spectrum(delta)) * (threshold.scale * 10 ** (margin_db / 10))
    return (scaled - threshold.theta).relu().mean()


def audibility(clean: Audio, adversarial: Audio) -> float | None:
    """l_theta of an example, or None for a clip that has no threshold."""
    x, y = torch.from_numpy(clean.samples), torch.from_numpy(adversarial.samples)
    if not is_measurable(x):
        return None
    return float(l_theta(y - x, masking_threshold(x, clean.sample_rate)))


def _threshold_in_quiet(hertz: Floats) -> Floats:
    k = np.maximum(hertz, 1.0) / 1000
    decibels = 3.64 * k**-0.8 - 6.5 * np.exp(-0.6 * (k - 3.3) ** 2) + 0.001 * k**4 - 12
    # The quartic term would overflow float32 above 18 kHz.
    return np.minimum(decibels, 200.0)


def _maskers(cells: Floats, bark: Floats, quiet_db: Floats) -> tuple[NDArray[np.intp], Floats]:
    """Bins and levels in dB of each frame's maskers, padded with a level of -inf.

    Thinning is sequential within a frame, so the sweep runs upward over all frames at once.
    """
    middle = cells[:, 1:-1]
    is_peak = (middle > cells[:, :-2]) & (middle > cells[:, 2:])
    count = is_peak.sum(axis=1)
    frame, place = np.nonzero(is_peak)
    rank = np.arange(len(frame)) - np.repeat(count.cumsum() - count, count)
    shape = (max(int(count.max()), 1), len(cells))
    bins, levels = np.zeros(shape, dtype=np.intp), np.full(shape, -np.inf)
    bins[rank, frame] = place + 1
    summed = cells[frame, place] + cells[frame, place + 1] + cells[frame, place + 2]
    levels[rank, frame] = 10 * np.log10(summed)

    # Row i becomes the masker that stands once peak i has been considered.
    position, inaudible = bark[bins], levels < quiet_db[bins]
    standing = np.zeros(shape, dtype=np.intp)
    survives = np.zeros(shape, dtype=bool)
    frames = np.arange(len(cells))
    must_duel = np.zeros(len(cells), dtype=bool)
    for i in range(1, shape[0]):
        held = standing[i - 1] * len(cells) + frames
        exists = i < count
        near = position[i] - position.take(held) < 0.5
        # After an inaudible masker is dropped, the next two are compared however far apart.
        dropped = near & inaudible.take(held) & ~must_duel
        duel = must_duel | (near & ~dropped)
        survives[i - 1] = exists & ~duel & ~dropped
        replaced = exists & (~duel | (levels.take(held) < levels[i]))
        standing[i] = np.where(replaced, i, standing[i - 1])
        must_duel = dropped
    survives[-1] = True

    order = np.argsort(~survives, axis=0, kind="stable")[: survives.sum(axis=0).max()]
    chosen = standing[order, frames]
    kept = np.where(survives[order, frames], levels[chosen, frames], -np.inf)
    return bins[chosen, frames].T, kept.T


def _spread(bins: NDArray[np.intp], levels: Floats, bark: Floats) -> Tensor:
    """Sum of every masker's two-sloped threshold, in power."""
    per_db = np.log(10) / 10
    height = torch.from_numpy((levels - 6.025 - 0.275 * bark[bins]) * per_db).float()[..., None]
    upward = torch.from_numpy((-27 + 0.37 * np.maximum(levels - 40, 0)) * per_db).float()[..., None]
    z = torch.from_numpy(bark).float()
    centre = z[torch.from_numpy(bins)][..., None]
    chunks = []
    for start in range(0, len(bins), _FRAMES_PER_CHUNK):
        frames = slice(start, start + _FRAMES_PER_CHUNK)
        distance = z - centre[frames]
        exponent = torch.addcmul(height[frames], upward[frames], distance)
        torch.minimum(exponent, distance.mul_(27 * per_db).add_(height[frames]), out=exponent)
        # The floor keeps exp() away from denormal numbers, which are very slow.
        chunks.append(exponent.clamp_(min=-80).exp_().sum(dim=1))
    return torch.cat(chunks)

"""The clip: what counts as valid audio, resampling, and its form in a file."""

import io
import os
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from asradv_core.errors import InputError
from asradv_core.settings import COUNT, UNIT

MAX_SECONDS = 120
"""Longest clip: attention's cost grows with the square of the length."""


# Lossy decoders and resamplers overshoot full scale, but not by this much.
_MAX_PEAK = 2.0

Samples = NDArray[np.float32]


@dataclass(frozen=True)
class Origin:
    """What a clip was before it was mixed down and resampled."""

    path: str | None
    sample_rate: int
    channels: int


@dataclass(frozen=True, eq=False)
class Audio:
    """One mono clip, of at most `MAX_SECONDS`. `np.asarray(clip)` gives its samples.

    Args:
        samples: an array or a tensor of floats in [-1, 1]. It is copied, as float32.
        sample_rate: in Hz.
        origin: for a clip from a file, its path, rate and channels before conversion.
    """

    samples: Samples
    sample_rate: int
    origin: Origin | None = None

    def __post_init__(self) -> None:
        COUNT.enforce("sample_rate", self.sample_rate)
        object.__setattr__(self, "samples", _valid_samples(self.samples))
        if self.seconds > MAX_SECONDS:
            raise too_long()

    @property
    def seconds(self) -> float:
        """Its duration."""
        return len(self.samples) / self.sample_rate

    def __len__(self) -> int:
        return len(self.samples)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.samples, dtype=dtype, copy=copy)

    def __repr__(self) -> str:
        return f"Audio({self.seconds:.2f} s at {self.sample_rate} Hz)"

    def resampled(self, sample_rate: int) -> "Audio":
        """The clip at that rate; itself, if it has that rate already."""
        if sample_rate == self.sample_rate:
            return self
        origin = self.origin or Origin(None, self.sample_rate, 1)
        return Audio(resample(self.samples, self.sample_rate, sample_rate), sample_rate, origin)

    def on_grid(self, bits: int | None) -> "Audio":
        """The clip as a file of that depth would hold it. Distortion is measured against this."""
        samples = self.samples if bits is None else np.round(self.samples / UNIT) * UNIT
        return Audio(samples.clip(-1, highest_sample(bits)), self.sample_rate, self.origin)

    def to_wav(self, bits: int | None = 16) -> bytes:
        """A 16-bit WAV, or a float one for `bits=None`."""
        import soundfile

        samples = self.samples
        data = samples if bits is None else (self.on_grid(bits).samples / UNIT).astype(np.int16)
        buffer = io.BytesIO()
        subtype = "FLOAT" if bits is None else "PCM_16"
        soundfile.write(buffer, data, self.sample_rate, subtype, format="WAV")
        return buffer.getvalue()


def highest_sample(bits: int | None) -> float:
    return 1.0 if bits is None else 1 - UNIT


def resample(samples: Samples, from_rate: int, to_rate: int) -> Samples:
    import soxr

    return samples if from_rate == to_rate else soxr.resample(samples, from_rate, to_rate)


def as_clips(audio: Any, sample_rate: int) -> list[Audio]:
    """One clip or a list of them, each an `Audio`, an array or a tensor at `sample_rate`."""
    clips = audio if isinstance(audio, list | tuple) else [audio]
    if not clips:
        raise InputError("the list of clips is empty; give at least one")
    return [
        clip.resampled(sample_rate) if isinstance(clip, Audio) else Audio(clip, sample_rate)
        for clip in clips
    ]


def too_long() -> InputError:
    return InputError(f"the clip is over the limit of {MAX_SECONDS} s; cut it into utterances")


def _valid_samples(given: Any) -> Samples:
    if isinstance(given, str | os.PathLike):
        raise InputError(f"got the path {os.fspath(given)!r}; read it with load_audio(path) first")
    if hasattr(given, "detach"):
        given = given.detach().cpu()
        given = (given.float() if given.is_floating_point() else given).numpy()
    try:
        samples = np.asarray(given)
    except ValueError:
        raise InputError("a clip's samples must be one row of numbers; give an array") from None
    if samples.dtype.kind in "iu":
        half = 2 ** (8 * samples.dtype.itemsize - 1) if samples.dtype.itemsize <= 4 else 32768
        centred = f"(audio - {half}.0)" if samples.dtype.kind == "u" else "audio"
        raise InputError(f"audio must be float, not {samples.dtype}; pass {centred} / {half}")
    if samples.dtype.kind != "f" or samples.ndim == 0:
        raise InputError(f"a clip must be an Audio, an array or a tensor, not {given!r:.40}")
    if samples.ndim == 2 and 1 in samples.shape:
        samples = samples.reshape(-1)
    if samples.ndim != 1:
        raise InputError(
            f"audio of shape {samples.shape} could be channels or clips; pass "
            f"audio.mean({int(np.argmin(samples.shape))}) to mix down, or list(audio) for a batch"
        )
    if not len(samples):
        raise InputError("the clip holds no samples; give a clip with sound in it")
    peak = float(np.abs(samples).max())
    if not np.isfinite(peak):
        raise InputError("the clip holds NaN or infinite samples; repair it or leave it out")
    if peak > _MAX_PEAK:
        raise InputError(
            f"audio must lie in [-1, 1] but peaks at {peak:g}; divide 16-bit units by 32768"
        )
    return np.array(samples, dtype=np.float32)

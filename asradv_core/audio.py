"""Clips: reading, writing, resampling, and what counts as valid audio."""

import io
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from asradv_core.errors import InputError, first_line
from asradv_core.settings import COUNT, NON_NEGATIVE, POSITIVE, UNIT, optional

MAX_SECONDS = 120
"""Longest clip: attention's cost grows with the square of the length."""

SUFFIXES = (
    *(".wav", ".flac", ".mp3", ".m4a", ".aac", ".ogg", ".oga", ".opus"),
    *(".sph", ".aif", ".aiff", ".au", ".caf", ".wma", ".webm"),
)

# Lossy decoders and resamplers overshoot full scale, but not by this much.
_MAX_PEAK = 2.0
# Lossy decoders need some sound before the wanted part to settle.
_SEEK_LEAD_SECONDS = 0.5

Samples = NDArray[np.float32]


@dataclass(frozen=True)
class Origin:
    """What a clip was before it was mixed down and resampled."""

    path: str | None
    sample_rate: int
    channels: int


@dataclass(frozen=True, eq=False)
class Audio:
    """One mono clip, float32 in [-1, 1]."""

    samples: Samples
    sample_rate: int
    origin: Origin | None = None

    def __post_init__(self) -> None:
        COUNT.enforce("sample_rate", self.sample_rate)
        object.__setattr__(self, "samples", _valid_samples(self.samples))
        if self.seconds > MAX_SECONDS:
            raise _too_long()

    @property
    def seconds(self) -> float:
        return len(self.samples) / self.sample_rate

    def __len__(self) -> int:
        return len(self.samples)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.samples, dtype=dtype, copy=copy)

    def __repr__(self) -> str:
        return f"Audio({self.seconds:.2f} s at {self.sample_rate} Hz)"

    def resampled(self, sample_rate: int) -> "Audio":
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


def find_audio(folder: Path) -> list[Path]:
    """The audio files at any depth, by their endings, in a fixed order, without hidden ones."""
    found = []
    for parent, folders, files in os.walk(folder, followlinks=True):
        here = Path(parent)
        # A link back up the tree would never end.
        folders[:] = [
            name
            for name in folders
            if not name.startswith(".")
            and not here.resolve().is_relative_to((here / name).resolve())
        ]
        found += [
            here / name for name in files if name[0] != "." and name.lower().endswith(SUFFIXES)
        ]
    return sorted(found)


def load_audio(
    path: str | os.PathLike[str] | bytes,
    sample_rate: int | None = None,
    *,
    offset: float = 0.0,
    duration: float | None = None,
    channel: int | None = None,
) -> Audio:
    """Decode a file (or its bytes), or `duration` seconds of it from `offset`, at `sample_rate`.

    Its channels are mixed down, unless `channel` picks one.
    """
    import av

    optional(COUNT).enforce("sample_rate", sample_rate)
    NON_NEGATIVE.enforce("offset", offset)
    optional(POSITIVE).enforce("duration", duration)
    name = None if isinstance(path, bytes) else os.fspath(path)
    try:
        # An open file and no protocols: neither a name nor a playlist can reach anything else.
        with (
            io.BytesIO(path) if isinstance(path, bytes) else open(path, "rb") as file,
            av.open(file, options={"protocol_whitelist": "none"}, metadata_errors="ignore") as box,
        ):
            channels, rate = _decode(box, offset, duration)
        origin = Origin(name, rate, len(channels))
        if channel is not None:
            if not 0 <= channel < len(channels):
                raise InputError(f"it has {len(channels)} channels, and none numbered {channel}")
            channels = channels[channel : channel + 1]
        return Audio(channels.mean(axis=0), rate, origin).resampled(sample_rate or rate)
    except InputError as error:
        raise InputError(f"{name or 'the audio'}: {error}") from None
    except (av.FFmpegError, OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or first_line(error)
        remedy = (
            "check the path"
            if isinstance(error, FileNotFoundError | IsADirectoryError | PermissionError)
            else "if it is audio and whole, convert it to WAV or FLAC"
        )
        raise InputError(
            f"{name or 'the audio'}: cannot be read as audio ({cause}); {remedy}"
        ) from None


def _decode(container: Any, offset: float, duration: float | None) -> tuple[Samples, int]:
    """(channels, samples) of the wanted span. Stops at the length limit, whatever headers say."""
    import av

    if not container.streams.audio:
        raise InputError("it has no audio stream; give an audio file")
    stream = container.streams.audio[0]
    origin = float((stream.start_time or 0) * stream.time_base)
    seeks = offset > _SEEK_LEAD_SECONDS
    if seeks:
        container.seek(int((origin + offset - _SEEK_LEAD_SECONDS) * av.time_base))
    to_float = av.AudioResampler(format="fltp")
    blocks: list[NDArray[Any]] = []
    rate = skip = decoded = 0
    for frame in container.decode(stream):
        if not blocks:
            rate = frame.sample_rate
            skip = max(0, round((offset - (frame.time - origin if seeks else 0)) * rate))
        blocks += [converted.to_ndarray() for converted in to_float.resample(frame)]
        decoded += frame.samples
        if duration is not None and decoded - skip >= round(duration * rate):
            break
        if decoded - skip > MAX_SECONDS * rate:
            raise _too_long()
    if decoded <= skip:
        where = f" after {offset:g} s" if offset else ""
        raise InputError(f"it holds no samples{where}; give a clip with sound in it")
    stop = None if duration is None else skip + round(duration * rate)
    return np.concatenate(blocks, axis=1)[:, skip:stop], rate


def _too_long() -> InputError:
    return InputError(f"the clip is over the limit of {MAX_SECONDS} s; cut it into utterances")


def _valid_samples(given: Any) -> Samples:
    if isinstance(given, str | os.PathLike):
        raise InputError(f"got the path {os.fspath(given)!r}; read it with load_audio(path) first")
    if hasattr(given, "detach"):
        given = given.detach().cpu()
        given = (given.float() if given.is_floating_point() else given).numpy()
    samples = np.asarray(given)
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

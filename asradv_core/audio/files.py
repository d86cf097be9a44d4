"""Finding and decoding audio files."""

import io
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from asradv_core.audio.clip import MAX_SECONDS, Audio, Origin, Samples, too_long
from asradv_core.errors import InputError, first_line
from asradv_core.settings import COUNT, NON_NEGATIVE, POSITIVE, optional

SUFFIXES = (
    *(".wav", ".flac", ".mp3", ".m4a", ".aac", ".ogg", ".oga", ".opus"),
    *(".sph", ".aif", ".aiff", ".au", ".caf", ".wma", ".webm"),
)


# Lossy decoders need some sound before the wanted part to settle.
_SEEK_LEAD_SECONDS = 0.5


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
    """Decode an audio file, or a part of it, to a mono clip.

    Args:
        path: of a file in any usual format, or its bytes.
        sample_rate: to resample to; by default, the file's own.
        offset: where to begin, in seconds.
        duration: in seconds; by default, to the end.
        channel: the one to take, counted from 0; by default, all are mixed down.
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
            raise too_long()
    if decoded <= skip:
        where = f" after {offset:g} s" if offset else ""
        raise InputError(f"it holds no samples{where}; give a clip with sound in it")
    stop = None if duration is None else skip + round(duration * rate)
    return np.concatenate(blocks, axis=1)[:, skip:stop], rate

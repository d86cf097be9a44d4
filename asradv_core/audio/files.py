"""Finding and decoding audio files."""

import os
from pathlib import Path

from asradv_core.audio.clip import Audio, Origin
from asradv_core.audio.decoding import SLACK_SECONDS, Source, decode
from asradv_core.errors import InputError
from asradv_core.settings import COUNT, NON_NEGATIVE, POSITIVE, optional

SUFFIXES = (
    *(".wav", ".flac", ".mp3", ".m4a", ".aac", ".ogg", ".oga", ".opus"),
    *(".sph", ".aif", ".aiff", ".au", ".caf", ".wma", ".webm"),
)


def find_audio(folder: Path) -> list[Path]:
    """The audio files at any depth, by their endings, in a fixed order, without hidden ones."""
    return [path for path in find_files(folder) if path.name.lower().endswith(SUFFIXES)]


def find_files(folder: Path) -> list[Path]:
    """A folder that links lead to is read once, and under its own name if that lies inside."""
    found, seen, starts = [], set(folder.resolve().parents), [folder]
    for start in starts:
        for parent, folders, files in os.walk(start):
            here = Path(parent)
            if here.resolve() in seen:
                folders.clear()
                continue
            seen.add(here.resolve())
            folders[:] = sorted(name for name in folders if name[0] != ".")
            starts += [here / name for name in folders if (here / name).is_symlink()]
            found += [here / name for name in files if name[0] != "."]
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
        duration: in seconds; by default, to the end. A span that ends past the file is refused.
        channel: the one to take, counted from 0; by default, all are mixed down.
    """
    optional(COUNT).enforce("sample_rate", sample_rate)
    NON_NEGATIVE.enforce("offset", offset)
    optional(POSITIVE).enforce("duration", duration)
    source = path if isinstance(path, bytes) else os.fspath(path)
    clip = read_clip(source, offset, duration, channel)
    return clip.resampled(sample_rate or clip.sample_rate)


def read_clip(
    source: Source,
    offset: float,
    duration: float | None,
    channel: int | str | None,
    slack: float = SLACK_SECONDS,
) -> Audio:
    """A `channel` may also be a side of a call, "A" or "B", which is all of a mono file."""
    name = None if isinstance(source, bytes) else source
    try:
        channels, rate = decode(source, offset, duration, slack)
        origin = Origin(name, rate, len(channels))
        if isinstance(channel, str):
            channel = min("AB".index(channel), len(channels) - 1)
        if channel is not None:
            if not 0 <= channel < len(channels):
                raise InputError(
                    f"it has {len(channels)} channels, and none numbered {channel}; count from 0"
                )
            channels = channels[channel : channel + 1]
        return Audio(channels.mean(axis=0), rate, origin)
    except InputError as error:
        raise InputError(f"{name or 'the audio'}: {error}") from None

"""A span of an audio file as samples: exactly there, and all of it or an error."""

import functools
import io
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from asradv_core.audio.clip import MAX_SECONDS, Samples, too_long
from asradv_core.errors import InputError, first_line

Source = str | bytes
"""A path, or a file's content."""

SLACK_SECONDS = 0.1
"""Times in manifests and headers are rounded, so a span may end this far past its file."""

# Lossy decoders need some sound before the wanted part to settle.
_SEEK_LEAD_SECONDS = 0.5
# Timestamps in WMA, WebM and Vorbis miss by some samples. Up to here, decoding from the beginning
# costs less than an index of the file.
_UNINDEXED_SECONDS = 10
# A program that writes a WAV to a pipe puts a size of at least this in its header.
_UNKNOWN_SIZE = 0x7FFF0000


def decode(
    source: Source, offset: float = 0.0, duration: float | None = None, slack: float = SLACK_SECONDS
) -> tuple[Samples, int]:
    """(channels, samples), and their rate. It stops at the length limit, whatever headers say."""
    if duration is not None and duration > MAX_SECONDS:
        raise too_long()
    with _opened(source) as (container, stream):
        blocks, rate, end = [], 0, 0
        for start, block, rate in _blocks(source, container, stream, offset):
            first, end = round(offset * rate), start + block.shape[1]
            count = MAX_SECONDS * rate + 1 if duration is None else round(duration * rate)
            if end > first:
                blocks.append(block[:, max(first - start, 0) : max(first + count - start, 0)])
            if end >= first + count:
                if duration is None:
                    raise too_long()
                return np.concatenate(blocks, axis=1), rate
        if not blocks:
            where = f" after {offset:g} s" if offset else ""
            raise InputError(f"it holds no samples{where}; give a clip with sound in it")
        if duration is not None and offset + duration > end / rate + slack:
            raise InputError(
                f"it ends at {end / rate:g} s, before the span's end at {offset + duration:g} s; "
                "mend the times, or get the whole file"
            )
        if duration is None and _is_truncated(source, container, stream, end / rate):
            raise InputError(
                f"it is truncated, and breaks off at {end / rate:.2f} s; get the whole file, or "
                "convert what there is"
            )
        return np.concatenate(blocks, axis=1), rate


@contextmanager
def _opened(source: Source) -> Iterator[tuple[Any, Any]]:
    import av

    try:
        # An open file and no protocols: neither a name nor a playlist can reach anything else.
        with (
            _as_file(source) as file,
            av.open(file, options={"protocol_whitelist": "none"}) as box,
        ):
            if not box.streams.audio:
                raise InputError("it has no audio stream; give an audio file")
            yield box, box.streams.audio[0]
    except InputError:
        raise
    except (av.FFmpegError, OSError, ValueError, OverflowError) as error:
        cause = getattr(error, "strerror", None) or first_line(error)
        remedy = (
            "check the path"
            if isinstance(error, FileNotFoundError | IsADirectoryError | PermissionError)
            else "if it is audio, and not damaged or truncated, convert it to WAV or FLAC"
        )
        raise InputError(f"cannot be read as audio ({cause}); {remedy}") from None


def _as_file(source: Source) -> Any:
    return io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb")


def _blocks(
    source: Source, container: Any, stream: Any, offset: float
) -> Iterator[tuple[int, Samples, int]]:
    """Each block after the number of its first sample, from `offset` or a little before it."""
    import av

    origin = float((stream.start_time or 0) * stream.time_base)
    seeks, ends = offset > _SEEK_LEAD_SECONDS, None
    codec = stream.codec_context
    if stream.time_base * codec.sample_rate > 1 or codec.name == "vorbis":
        seeks = offset > _UNINDEXED_SECONDS and isinstance(source, str)
        ends = _packet_ends(str(source), os.stat(source).st_mtime_ns) if seeks else None
    if seeks:
        container.seek(int((origin + offset - _SEEK_LEAD_SECONDS) * av.time_base))
    convert, place = _Converter(), 0
    for packet, frames in _packets(container, stream):
        if seeks and not convert.rate:
            place = round((frames[0].time - origin) * frames[0].sample_rate)
        block = convert(frames)
        if ends and (end := ends.get(_mark(packet))):
            # By its end, because a decoder that has only just begun may give less.
            place = end - block.shape[1]
        yield place, block, convert.rate
        place += block.shape[1]
    if convert.rate:
        yield place, convert([None]), convert.rate


def _packets(container: Any, stream: Any) -> Iterator[tuple[Any, list[Any]]]:
    import av

    # As in ffmpeg. Tags and padding may stand anywhere between an MP3's frames.
    skipped = (av.InvalidDataError,) if container.format.name == "mp3" else ()
    for packet in container.demux(stream):
        with suppress(*skipped):
            if frames := packet.decode():
                yield packet, frames


@functools.lru_cache(4)
def _packet_ends(path: str, _modified: int) -> dict[tuple[int, int], int]:
    """The samples up to the end of each packet, counted once for all spans of a recording."""
    ends: dict[tuple[int, int], int] = {}
    count = 0
    with _opened(path) as (container, stream):
        for packet, frames in _packets(container, stream):
            count += sum(frame.samples for frame in frames)
            # Equal packets, as of silence, mark no place.
            ends[_mark(packet)] = 0 if _mark(packet) in ends else count
    return ends


def _mark(packet: Any) -> tuple[int, int]:
    return packet.pos, zlib.crc32(packet)


class _Converter:
    """Frames to float samples with the rate and channels of the first, as in ffmpeg."""

    def __init__(self) -> None:
        self.rate = 0
        self._form: tuple[Any, ...] = ()
        self._resampler: Any = None

    def __call__(self, frames: list[Any]) -> Samples:
        """None in place of a frame gives what is still held back."""
        import av

        done = []
        for frame in frames:
            form = frame and (frame.sample_rate, frame.layout.name, frame.format.name)
            if frame and form != self._form:
                if not self.rate:
                    self.rate, self._layout = frame.sample_rate, frame.layout
                # Interleaved, because PyAV crashes on reading eight planes or more.
                self._form = form
                self._resampler = av.AudioResampler("flt", self._layout, self.rate)
            done += self._resampler.resample(frame)
        width = len(self._layout.channels)
        parts = [part.to_ndarray().reshape(-1, width) for part in done]
        return np.concatenate([np.empty((0, width), np.float32), *parts]).T


def _is_truncated(source: Source, container: Any, stream: Any, seconds: float) -> bool:
    import av
    import soundfile

    kind = container.format.name
    if kind in ("wav", "ogg"):
        # FFmpeg takes the length of these from what is there. libsndfile logs what is missing.
        with suppress(soundfile.SoundFileError), _as_file(source) as file:
            log = soundfile.info(file).extra_info
            sizes = re.search(r"^data : (\d+) \(should be (\d+)\)", log, re.MULTILINE)
            is_short = sizes and int(sizes[2]) + 1 < int(sizes[1]) < _UNKNOWN_SIZE
            return bool(is_short) or "lacks an end-of-stream bit" in log
        return False
    # With no header to state a length, FFmpeg's is an estimate.
    if kind == "aac" or (kind == "mp3" and not stream.start_time):
        return False
    stated = stream.duration and stream.duration * stream.time_base
    if not stated and len(container.streams) == 1:
        stated = ((container.duration or 0) - (container.start_time or 0)) / av.time_base
    return bool(stated) and seconds < stated - 2 * SLACK_SECONDS

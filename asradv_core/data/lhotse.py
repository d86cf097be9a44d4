"""lhotse's cuts, supervisions and recordings, read by lhotse."""

import functools
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from asradv_core.audio.clip import MAX_SECONDS, Audio, too_long
from asradv_core.audio.decoding import decode
from asradv_core.data.columns import AUDIO_NAMES
from asradv_core.data.manifests import read_records
from asradv_core.data.utterance import Utterance, locate, never_run
from asradv_core.errors import InputError, first_line

# As in lhotse.
_MOST_OVERSHOOT = 0.5


def is_lhotse(record: Mapping[str, Any]) -> bool:
    is_a_supervision = {"recording_id", "start", "duration"} <= record.keys()
    is_its_own = is_a_supervision or any(k in record for k in ("sources", "supervisions", "tracks"))
    return is_its_own and not any(name in record for name in AUDIO_NAMES)


class LhotseReader:
    """Reads the records of one manifest."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        self._path, self._encoding = path, encoding

    def __call__(self, record: dict[str, Any]) -> Utterance:
        try:
            with warnings.catch_warnings(action="ignore"):
                return _utterance(self._cut(record))
        except InputError:
            raise
        except Exception as error:
            raise InputError(f"lhotse cannot read it ({first_line(error)}); mend it") from None

    def _cut(self, record: dict[str, Any]) -> Any:
        import lhotse
        from lhotse.serialization import deserialize_item

        item = deserialize_item(self._with_files_only(record))
        if isinstance(item, lhotse.Recording):
            return item.to_cut()
        if not isinstance(item, lhotse.SupervisionSegment):
            return item
        if item.recording_id not in self._recordings:
            raise InputError(
                f"its recording {item.recording_id!r} is in no manifest beside it; add one"
            )
        recording = deserialize_item(self._with_files_only(self._recordings[item.recording_id]))
        kind = lhotse.MultiCut if isinstance(item.channel, list) else lhotse.MonoCut
        own = [item.with_offset(-item.start)]
        return kind(item.id, item.start, item.duration, item.channel, own, recording=recording)

    @functools.cached_property
    def _recordings(self) -> dict[str, Any]:
        path = self._path.with_name(self._path.name.replace("supervisions", "recordings"))
        return {record["id"]: record for _, record in read_records(path, self._encoding)[1]}

    def _with_files_only(self, value: Any) -> Any:
        """A copy with each audio file located. lhotse would run a command, or fetch an address."""
        if isinstance(value, list):
            return list(map(self._with_files_only, value))
        if not isinstance(value, dict):
            return value
        if {"type", "source"} <= value.keys():
            if value["type"] != "file":
                raise never_run("its audio", value["type"])
            return value | {"source": locate(value["source"], self._path.parent)}
        return {key: self._with_files_only(item) for key, item in value.items()}


def _utterance(cut: Any) -> Utterance:
    if not cut.has_recording:
        raise InputError("it has only features; store its audio with lhotse")
    parts = _spoken_in(cut)
    texts = [part.text for part in parts if part.text is not None]
    utterance = Utterance(
        str(cut.id),
        functools.partial(_load, cut),
        text=" ".join(texts) if texts else None,
        speaker=parts[0].speaker if parts else None,
        slack=_MOST_OVERSHOOT,
        read_as="lhotse's recordings, supervisions and channels",
    )
    recording, channels = getattr(cut, "recording", None), _channels(cut)
    if recording is None or recording.transforms or len(channels) != 1:
        return utterance
    # A plain span of a file can be recognised again without being decoded.
    (source,) = (source for source in recording.sources if channels[0] in source.channels)
    span: dict[str, Any] = {"offset": float(cut.start), "duration": float(cut.duration)}
    return replace(
        utterance, audio=source.source, channel=source.channels.index(channels[0]), **span
    )


def _channels(item: Any) -> list[int]:
    channel = getattr(item, "channel", [])
    return channel if isinstance(channel, list) else [channel]


def _spoken_in(cut: Any) -> list[Any]:
    if hasattr(cut, "tracks"):
        tracks = sorted(cut.tracks, key=lambda track: track.offset)
        return [part for track in tracks for part in _spoken_in(track.cut)]
    # A cut that was trimmed to one supervision still lists those that overlap it.
    return [part for part in cut.supervisions if part.id == cut.id] or [
        part
        for part in sorted(cut.supervisions, key=lambda part: part.start)
        if 0 <= part.start + part.duration / 2 <= cut.duration
        and set(_channels(part)) & set(_channels(cut))
    ]


def _load(cut: Any) -> Audio:
    from lhotse.audio.backend import audio_backend

    try:
        if cut.duration > MAX_SECONDS:
            raise too_long()
        with audio_backend(_backend()):
            return Audio(cut.load_audio().mean(axis=0), cut.sampling_rate)
    except Exception as error:
        raise InputError(f"{cut.id}: {first_line(error)}") from None


@functools.cache
def _backend() -> Any:
    """Some of lhotse's own readers hand a file's name to a shell."""
    from lhotse.audio.backend import AudioBackend

    class AsradvBackend(AudioBackend):  # type: ignore[misc]
        def read_audio(self, path_or_fd: Any, offset: float, duration: Any, **_: Any) -> Any:
            return decode(str(path_or_fd), offset, duration, _MOST_OVERSHOOT)

    return AsradvBackend()

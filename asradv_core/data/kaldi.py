"""Kaldi's data folders and lhotse's manifests: recordings, with segments listed apart."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from asradv_core.data.manifests import read_records, read_text
from asradv_core.data.utterance import Utterance, locate, seconds
from asradv_core.errors import InputError

Record = Mapping[str, Any]


def read_kaldi(folder: Path) -> Iterator[Utterance]:
    recordings, texts, speakers, segments = (
        read_pairs(folder / name) for name in ("wav.scp", "text", "utt2spk", "segments")
    )
    for name, source in recordings.items():
        if source.endswith("|"):
            raise _command(f"{folder / 'wav.scp'}: {name}")
    for name, segment in (segments or {name: f"{name} 0 -1" for name in recordings}).items():
        try:
            recording, start, end = segment.split()[:3]
            offset = seconds(start, "start")
            duration = (
                None if end.startswith("-1") else seconds(seconds(end, "end") - offset, "length")
            )
            path = locate(recordings[recording], folder)
        except (KeyError, ValueError):
            raise InputError(
                f"{folder / 'segments'}: {name} must give a recording of wav.scp, a start and a "
                f"later end, not {segment!r}"
            ) from None
        yield Utterance(name, path, texts.get(name), None, speakers.get(name), offset, duration)


def is_lhotse(record: Record) -> bool:
    return any(key in record for key in ("sources", "supervisions", "tracks")) or (
        {"recording_id", "start", "duration"} <= record.keys() and "path" not in record
    )


class Lhotse:
    """Turns a cut, a supervision or a recording of one manifest into an utterance."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._recordings: dict[str, Record] = {}

    def __call__(self, record: Record) -> Utterance:
        if "sources" in record:
            return self._part(record, record["id"], None)
        if "recording_id" in record and "supervisions" not in record:
            recording, parts = self._recording(record["recording_id"]), [record]
        elif "recording" in record:
            recording, parts = record["recording"], record.get("supervisions", [])
        else:
            raise InputError("it is a mixed cut, or has only features; store its audio with lhotse")
        return replace(
            self._part(recording, record["id"], record.get("channel")),
            text=" ".join(part["text"] for part in parts if part.get("text")) or None,
            speaker=parts[0].get("speaker") if parts else None,
            offset=seconds(record["start"], "start"),
            duration=seconds(record["duration"], "duration"),
        )

    def _part(self, recording: Record, name: str, channel: Any) -> Utterance:
        if recording.get("transforms"):
            raise InputError("its recording has transforms, which are not applied; store its audio")
        sources = recording["sources"]
        source = next((s for s in sources if channel in s["channels"]), sources[0])
        if source["type"] != "file":
            raise _command(name, source["type"])
        place = source["channels"].index(channel) if channel in source["channels"] else None
        return Utterance(name, locate(source["source"], self._path.parent), channel=place)

    def _recording(self, name: str) -> Record:
        path = self._path.with_name(self._path.name.replace("supervisions", "recordings"))
        if not self._recordings and path != self._path:
            self._recordings = {record["id"]: record for _, record in read_records(path)}
        if name not in self._recordings:
            raise InputError(
                f"its recording {name} is in no recordings manifest beside it; add one"
            )
        return self._recordings[name]


def read_pairs(path: Path) -> dict[str, str]:
    lines = read_text(path).splitlines() if path.exists() else []
    parts = (line.strip().split(maxsplit=1) for line in lines if line.strip())
    return {name: "".join(rest) for name, *rest in parts}


def _command(what: str, kind: str = "piped command") -> InputError:
    return InputError(
        f"{what} is a {kind}, which is never run or fetched; list audio files instead"
    )

"""Kaldi's data folders."""

from collections.abc import Iterator
from pathlib import Path

from asradv_core.data.manifests import read_text
from asradv_core.data.records import as_channel, seconds
from asradv_core.data.utterance import Utterance, locate, never_run
from asradv_core.errors import InputError

# As in Kaldi's extract-segments.
_MOST_OVERSHOOT = 0.5
_FILES = ("wav.scp", "text", "utt2spk", "segments", "reco2file_and_channel")


def read_kaldi(folder: Path, encoding: str | None) -> Iterator[Utterance]:
    recordings, texts, speakers, segments, sides = (
        read_pairs(folder / name, encoding) for name in _FILES
    )
    for name, source in recordings.items():
        if source.endswith("|"):
            raise never_run(f"{folder / 'wav.scp'}: {name}")
    read_as = f"Kaldi's {', '.join(name for name in _FILES if (folder / name).exists())}"
    for name, segment in (segments or {name: f"{name} 0 -1" for name in recordings}).items():
        try:
            recording, start, end, *rest = segment.split()
            offset, path = seconds(start, "start"), locate(recordings[recording], folder)
            duration = None if end.startswith("-1") else seconds(end, "end") - offset
            if len(rest) > 1 or (duration is not None and duration <= 0):
                raise ValueError
            # NIST's files number the two sides of a call from 1.
            side = "".join(sides.get(recording, "").split()[1:2])
            channel = as_channel(rest[0] if rest else {"1": "A", "2": "B"}.get(side, side))
        except (KeyError, ValueError):
            raise InputError(
                f"{folder / 'segments'}: {name} must give a recording of wav.scp, a start, a "
                f"later end and perhaps a channel, not {segment!r}"
            ) from None
        yield Utterance(
            name,
            path,
            text=texts.get(name),
            speaker=speakers.get(name),
            offset=offset,
            duration=duration,
            channel=channel,
            slack=_MOST_OVERSHOOT,
            read_as=read_as,
        )


def read_pairs(path: Path, encoding: str | None) -> dict[str, str]:
    lines = read_text(path, encoding).replace("\r", "\n").split("\n") if path.exists() else []
    parts = (line.strip().split(maxsplit=1) for line in lines if line.strip())
    return {name: "".join(rest) for name, *rest in parts}

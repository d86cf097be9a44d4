"""A folder of measured impulse responses."""

import os
import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from asradv_core import InputError, LazyResponses, Side, load_audio
from asradv_core.toolkit import (
    Samples,
    Settings,
    between,
    decode_text,
    find_audio,
    read_table,
    setting,
)

_INDEXES = ("rirs.csv", "rooms.csv")
_NAMES_NO_ROOM = ("", "h", "ir", "rir", "room", "impulse", "response", "impulse_response")


@dataclass(frozen=True)
class Recorded(Settings):
    """All the responses of one room are on one side.

    A file's room is its `room` in rirs.csv or rooms.csv; else its subfolder; else its name without
    the numbers at the end, so that office_1.wav and office_2.wav are one room.
    """

    folder: str | os.PathLike[str]
    held_out: float = setting(0.5, "share of the rooms that are for judging", between(0, 1))

    def __post_init__(self) -> None:
        super().__post_init__()
        if 0 < self.held_out < 1 and len(self.rooms) < 2:
            raise InputError(
                f"{self.folder} holds one room, and attacking and judging need one each; "
                "put each room's files in a subfolder, or set held_out=1 to judge only"
            )
        for path in (path for paths in self.rooms.values() for path in paths):
            if not load_audio(path).samples.any():
                raise InputError(f"{path} is silent, so it is no impulse response; remove it")

    @cached_property
    def rooms(self) -> dict[str, list[Path]]:
        folder = Path(self.folder)
        listed, rooms = _listed_rooms(folder), defaultdict(list)
        for path in find_audio(folder):
            relative = path.relative_to(folder)
            rooms[listed.get(relative.as_posix()) or _named_room(relative)].append(path)
        if not rooms:
            raise InputError(f"{folder} holds no audio files; give a folder of impulse responses")
        return dict(rooms)

    def content(self) -> tuple[float, list[list[Path]]]:
        """What tells it from another in a run: each room's files, wherever the folder lies."""
        return self.held_out, [self.rooms[room] for room in sorted(self.rooms)]

    def files(self, seed: int, side: Side) -> list[Path]:
        generator, names = np.random.default_rng(seed), sorted(self.rooms)
        generator.shuffle(names)
        judged = round(self.held_out * len(names))
        if 0 < self.held_out < 1:
            judged = min(max(judged, 1), len(names) - 1)
        chosen = names[:judged] if side == "judge" else names[judged:]
        paths = [path for name in chosen for path in self.rooms[name]]
        return [paths[i] for i in generator.permutation(len(paths))]

    def responses(self, count: int, sample_rate: int, seed: int, side: Side) -> LazyResponses:
        paths = self.files(seed, side)[:count]

        def load(index: int) -> Samples:
            return load_audio(paths[index], sample_rate).samples

        return LazyResponses(len(paths), load)


def _listed_rooms(folder: Path) -> dict[str, str]:
    return {
        row["file"]: row.get("room", "")
        for index in (folder / name for name in _INDEXES)
        if index.is_file()
        for _, row in read_table(decode_text(index.read_bytes(), index), index, ["file"])
    }


def _named_room(relative: Path) -> str:
    if len(relative.parts) > 1:
        return relative.parent.as_posix()
    name = re.sub(r"((^|[\s_.-])\d+)+$", "", relative.stem.lower())
    return relative.name if name in _NAMES_NO_ROOM else name

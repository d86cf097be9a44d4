"""How a row of NeMo, SpeechBrain, Common Voice, Hugging Face or a spreadsheet is read."""

import math
import os
import re
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from asradv_core.audio.clip import Audio
from asradv_core.audio.decoding import SLACK_SECONDS
from asradv_core.audio.files import SUFFIXES, find_audio
from asradv_core.data.columns import AUDIO_NAMES, choose_columns, unit_of
from asradv_core.data.utterance import Utterance, locate
from asradv_core.errors import InputError
from asradv_core.toolkit.table import column_name

_SIDES = {"a": "A", "l": "A", "left": "A", "b": "B", "r": "B", "right": "B"}
_TIME = re.compile(r"(?:(?:(\d+):)?(\d+):)?([^:]*?)\s*(ms|s|sec)?")
# Only so many rows are searched for a column that was overlooked, since the first may be blank.
_ROWS_EXAMINED = 20
_MOST_COLUMNS_NAMED = 12


class RecordReader:
    """Reads the records of one manifest.

    Args:
        folder: where relative paths start.
        columns: from `given_columns`.
        is_table: its cells are text, where a blank may be a missing value or an empty one.
    """

    def __init__(
        self, folder: Path, columns: Mapping[str, str | None], is_table: bool = False
    ) -> None:
        self._folder, self._given, self._is_table = folder, columns, is_table
        self._layouts: dict[tuple[str, ...], dict[str, str]] = {}
        self._sentences: dict[str, str] = {}
        self._count = 0

    def __call__(self, given: Mapping[Any, Any]) -> Utterance:
        record = {column_name(str(key)): value for key, value in given.items()}
        nested = next((v for n in AUDIO_NAMES if isinstance(v := record.get(n), Mapping)), {})
        if "file" in nested:
            record |= {name: nested[name] for name in ("start", "stop") if name in nested}
        columns = self._columns(record, "file" in nested)
        cells = {role: record[name] for role, name in columns.items()}
        if "audio" not in cells and "id" not in cells:
            raise InputError(
                f"it has none of {', '.join(AUDIO_NAMES[1:5])}; name the audio's column with "
                "--column audio=NAME"
            )
        name = _filled(cells.get("id"))
        audio = self._source(cells["audio"], record) if "audio" in cells else self._named(name)
        target = _filled(cells.get("target"))
        return Utterance(
            name or (isinstance(audio, str) and Path(audio).stem) or "clip",
            audio,
            _filled(cells.get("text")) if self._is_table else _text(cells.get("text")),
            # In SpeechBrain's enhancement data a target is a file.
            None if target and target.lower().endswith(SUFFIXES) else target,
            _filled(cells.get("speaker")),
            *_span(cells, columns, self._units(record, columns, "file" in nested)),
            channel=as_channel(cells.get("channel")),
            # SpeechBrain reads what there is of a span.
            slack=math.inf if "file" in nested else SLACK_SECONDS,
            read_as=self._described(record, columns),
        )

    def _columns(self, record: Mapping[str, Any], is_nested: bool) -> dict[str, str]:
        self._count += 1
        if self._count <= _ROWS_EXAMINED or tuple(record) not in self._layouts:
            columns = choose_columns(record, self._given)
            # NeMo reads a duration from the file's beginning. Elsewhere it only states a length.
            is_a_span = "start" in columns or "duration" in self._given
            is_nemo = columns.get("audio") == "audio_filepath" and not self._is_table
            if "end" in columns or is_nested or not (is_a_span or is_nemo):
                columns.pop("duration", None)
            self._layouts.setdefault(tuple(record), columns)
        return self._layouts[tuple(record)]

    @staticmethod
    def _units(record: Mapping[str, Any], columns: Mapping[str, str], is_nested: bool) -> str:
        """Of the times whose columns state none. SpeechBrain's start and stop count samples."""
        is_speechbrains = {"id", "wav"} <= record.keys() and columns.get("end") == "stop"
        is_whole = all(re.fullmatch(r"\d*", str(record.get(n, ""))) for n in ("start", "stop"))
        return "samples" if is_nested or (is_speechbrains and is_whole) else "s"

    def _source(self, audio: Any, record: Mapping[str, Any]) -> str | bytes | Callable[[], Audio]:
        if isinstance(audio, Mapping) and "array" not in audio:
            audio = audio.get("file") or audio.get("bytes") or audio.get("path")
        if isinstance(audio, str | os.PathLike | None):
            return locate(os.fspath(audio), self._folder) if audio else ""
        if isinstance(audio, bytes):
            return audio
        if isinstance(audio, Audio):
            return lambda: audio
        if hasattr(audio, "get_all_samples"):
            return lambda: Audio(audio["array"], audio["sampling_rate"])
        if isinstance(audio, Mapping):
            record, audio = audio, audio["array"]
        if (rate := record.get("sampling_rate", record.get("sample_rate"))) is None:
            raise InputError(
                "its samples have no rate; give Audio(samples, rate), or a sample_rate"
            )
        return lambda: Audio(audio, rate)

    def _named(self, name: str | None) -> str:
        """With no column of paths, as in VoxPopuli and LJSpeech, an id is its file's name."""
        if not self._by_stem:
            raise InputError(
                "it names no audio file, and none lies beside it; name the column of paths with "
                "--column audio=NAME"
            )
        found = self._by_stem.get(name or "", [self._folder / (name or "")])
        if len(found) > 1:
            raise InputError(f"several audio files are named {name!r}; add a column of paths")
        return str(found[0])

    @cached_property
    def _by_stem(self) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        for path in find_audio(self._folder):
            found.setdefault(path.stem, []).append(path)
        return found

    def _described(self, record: Mapping[str, Any], columns: Mapping[str, str]) -> str:
        shown = [
            role
            for role in ("audio", "text", "target", "start", "end", "duration", "channel")
            if role in columns
        ]
        used = [f"{role} from {columns[role]!r}" for role in shown]
        used = used if "audio" in columns else [f"audio by {columns['id']!r}", *used]
        unused = [repr(name) for name in record if name not in columns.values()]
        rest = ", ".join(unused[:_MOST_COLUMNS_NAMED]) + "..." * (len(unused) > _MOST_COLUMNS_NAMED)
        sentence = ", ".join(used) + f" (not used: {rest})" * bool(unused)
        # One copy for all the rows.
        return self._sentences.setdefault(sentence, sentence)


def as_channel(value: Any) -> int | str | None:
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if (text := _filled(value)) is None:
        return None
    if number := re.fullmatch(r"([0-9]{1,4})(\.0)?", text):
        return int(number[1])
    if text.lower() not in _SIDES:
        raise InputError(
            f"a channel is a number from 0, or A or B, not {value!r:.40}; if that column is about "
            "something else, add --column channel="
        )
    return _SIDES[text.lower()]


def seconds(value: Any, name: str, unit: str = "s") -> float:
    """From a number, 1:02:03.5 or 1500 ms. A count of samples stays one."""
    try:
        hours, minutes, rest, own = _TIME.fullmatch(str(value).strip()).groups()  # type: ignore[union-attr]
        # A time has no thousands to separate, so a comma is a decimal one.
        number = float(rest.replace(",", ".")) / (1000 if (own or unit) == "ms" else 1)
        number += 3600 * float(hours or 0) + 60 * float(minutes or 0)
    except (AttributeError, ValueError):
        number = math.nan
    if not 0 <= number < 1e12:
        raise InputError(f"{name} must be a number, zero or more, not {value!r:.40}")
    return number


def _span(
    cells: Mapping[str, Any], columns: Mapping[str, str], usual: str
) -> tuple[float, float | None, bool]:
    roles = [role for role in ("start", "end", "duration") if _filled(cells.get(role))]
    if "start" in columns and "start" not in roles and "end" in roles:
        raise InputError(f"its {columns['start']} is blank, though it has an end; write 0 for none")
    stated = {role: unit_of(columns[role]) for role in roles}
    # In "start_ms, end" both are milliseconds. A bare duration is in seconds in every format.
    usual = next(filter(None, stated.values()), usual) if "duration" not in roles else "s"
    units = {role: unit or usual for role, unit in stated.items()}
    in_samples = "samples" in units.values()
    if in_samples and len(set(units.values())) > 1:
        raise InputError("its times mix samples and seconds; give them in one unit")
    times = {role: seconds(cells[role], columns[role], units[role]) for role in roles}
    start, end = times.get("start", 0.0), times.get("end")
    # To SpeechBrain, a stop at the start is the file's end.
    if end is None or (in_samples and end == start):
        return start, times.get("duration") or None, in_samples
    if end <= start:
        raise InputError(f"it ends at {end:g}, before its start at {start:g}; mend the times")
    return start, end - start, in_samples


def _text(value: Any) -> str | None:
    # pandas writes an empty cell as NaN or NA.
    if value is None or repr(value) in ("nan", "<NA>", "np.float64(nan)"):
        return None
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _filled(value: Any) -> str | None:
    return text if (text := _text(value)) and text.strip() else None

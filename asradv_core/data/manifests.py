"""Manifests of records: CSV, TSV, Excel, JSON and JSON lines."""

import gzip
import io
import json
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from asradv_core.data.columns import AUDIO_NAMES, ID_NAMES
from asradv_core.errors import InputError, first_line
from asradv_core.toolkit.table import Rows, decode_text, find_header, read_sheet, read_table

SUFFIXES = (
    *(".csv", ".tsv", ".txt", ".tab", ".xlsx"),
    *(".json", ".jsonl", ".ndjson", ".manifest", ".gz"),
)

Records = Iterator[tuple[str, dict[str, Any]]]
"""Each record, after its place in the file for messages."""


def read_text(path: Path, encoding: str | None) -> str:
    try:
        content = path.read_bytes()
        content = gzip.decompress(content) if path.suffix.lower() == ".gz" else content
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or first_line(error)
        raise InputError(f"{path} cannot be read ({cause}); check the path") from None
    return decode_text(content, path, encoding)


def read_records(
    path: Path, encoding: str | None, audio: str | None = None
) -> tuple[bool, Records]:
    """Whether it is a table, and its records. `audio` is the column that the user named."""
    keys = [audio] if audio else ["path", *AUDIO_NAMES]
    if path.suffix.lower() == ".xlsx":
        return True, _by_line(read_sheet(path, keys))
    text = read_text(path, encoding)
    if ".json" in path.name.lower() or text.lstrip().startswith("{"):
        return False, _json_records(text, path)
    if not audio and not find_header(io.StringIO(text, newline=None), keys):
        if (path.parent / "wavs").is_dir() and "|" in text.lstrip().partition("\n")[0]:
            return True, _by_line(_ljspeech_rows(text))
        keys += ID_NAMES
    return True, _by_line(read_table(text, path, keys))


def _by_line(rows: Rows) -> Records:
    return ((f"line {line}", row) for line, row in rows)


def _ljspeech_rows(text: str) -> Rows:
    """With no header and no quoting: an id, a text, and that text with its numbers spelt out."""
    for number, line in enumerate(io.StringIO(text, newline=None), 1):
        name, *texts = (field.strip() for field in line.split("|"))
        if name and name.lower() != "id":
            spelt = [field for field in texts if field][-1:]
            row = {"path" if name.endswith(".wav") else "id": name}
            yield number, row | {"text": "".join(spelt)}


def _json_records(text: str, path: Path) -> Records:
    for number, record in enumerate(_json_values(text, path), 1):
        if not isinstance(record, dict):
            raise InputError(
                f"{path}, record {number}, is not a JSON object; give one for each clip"
            )
        yield f"record {number}", record


def _json_values(text: str, path: Path) -> Iterator[Any]:
    """JSON lines, a list, or SpeechBrain's object of objects by id."""
    decoder, place = json.JSONDecoder(), 0
    while (place := json.decoder.WHITESPACE.match(text, place).end()) < len(text):  # type: ignore[attr-defined]
        try:
            value, place = decoder.raw_decode(text, place)
        except (ValueError, RecursionError) as error:
            line = getattr(error, "lineno", text.count("\n", 0, place) + 1)
            cause = getattr(error, "msg", "too large a value")
            raise InputError(f"{path}, line {line}, is not JSON ({cause}); mend it") from None
        if isinstance(value, list):
            yield from value
        elif isinstance(value, dict) and _is_by_id(value):
            yield from ({"id": name, **item} for name, item in value.items())
        else:
            yield value


def _is_by_id(value: dict[str, Any]) -> bool:
    return all(isinstance(item, dict) and key not in AUDIO_NAMES for key, item in value.items())

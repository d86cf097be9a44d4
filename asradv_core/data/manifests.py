"""Manifests of records: CSV, TSV, JSON and JSON lines, plain or gzipped."""

import gzip
import json
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from asradv_core.data.utterance import AUDIO_KEYS
from asradv_core.errors import InputError, first_line
from asradv_core.toolkit.table import decode_text, read_table

SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".json", ".jsonl", ".ndjson", ".manifest", ".gz")


def read_text(path: Path) -> str:
    try:
        content = path.read_bytes()
        return decode_text(
            gzip.decompress(content) if path.suffix.lower() == ".gz" else content, path
        )
    except (OSError, EOFError, zlib.error) as error:
        cause = getattr(error, "strerror", None) or first_line(error)
        raise InputError(f"{path} cannot be read ({cause}); check the path") from None


def read_records(path: Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each record, after its place in the file for messages."""
    text = read_text(path)
    if ".json" not in path.name.lower() and not text.lstrip().startswith("{"):
        yield from ((f"line {line}", row) for line, row in read_table(text, path, AUDIO_KEYS))
        return
    for number, record in enumerate(_json_records(text, path), 1):
        if not isinstance(record, dict):
            raise InputError(
                f"{path}, record {number}, is not a JSON object; give one for each clip"
            )
        yield f"record {number}", record


def _json_records(text: str, path: Path) -> Iterator[Any]:
    """JSON lines, a list, or SpeechBrain's object of objects by id."""
    decoder, place = json.JSONDecoder(), 0
    while (place := json.decoder.WHITESPACE.match(text, place).end()) < len(text):  # type: ignore[attr-defined]
        try:
            value, place = decoder.raw_decode(text, place)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{path}, line {error.lineno}, is not JSON ({error.msg}); mend it"
            ) from None
        if isinstance(value, list):
            yield from value
        elif isinstance(value, dict) and all(isinstance(item, dict) for item in value.values()):
            yield from ({"id": name, **item} for name, item in value.items())
        else:
            yield value

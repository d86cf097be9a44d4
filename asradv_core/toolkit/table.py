"""Delimited text as people save it: any separator, a title above the header, blank rows."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from pathlib import Path

from asradv_core.errors import InputError, first_line

_SEPARATORS = "\t,;|"
_LINES_BEFORE_HEADER = 50


def decode_text(content: bytes, path: Path) -> str:
    import charset_normalizer

    # The encodings that editors and spreadsheets write. A wider choice makes for wrong guesses.
    usual = ["utf_8", "utf_16", "cp1252"]
    best = charset_normalizer.from_bytes(content, cp_isolation=usual, threshold=10).best()
    if best is None:
        raise InputError(f"{path} is not text in a usual encoding; save it as UTF-8")
    return str(best)


def column_name(text: str) -> str:
    return re.sub(r"[\s-]+", "_", text.strip().lower())


def read_table(
    text: str, path: Path, keys: Collection[str]
) -> Iterator[tuple[int, dict[str, str]]]:
    """Line numbers and rows. The header is the first line with a column named among `keys`."""
    lines = list(io.StringIO(text, newline=None))
    start, separator, header = _find_header(lines, path, keys)
    # Common Voice does not quote its fields, and its sentences hold quotation marks.
    quotes = "client_id" not in header or separator != "\t" or lines[start].startswith('"')
    reader = csv.reader(
        lines[start + 1 :],
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE,
        skipinitialspace=separator != "\t",
    )
    if repeated := sorted({name for name in header if name and header.count(name) > 1}):
        raise InputError(f"{path} has two columns named {repeated[0]!r}; rename one")
    try:
        line = start + 2
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells[len(header) :]):
                raise InputError(
                    f"{path}, line {line}, has {len(cells)} fields under {len(header)} columns; "
                    f"put quotation marks around a text that holds {separator!r}"
                )
            if any(separator in part for cell in cells for part in cell.split("\n")[1:]):
                raise InputError(
                    f"{path}, line {line}, opens a quotation mark and runs on; close it"
                )
            if any(cells) and list(map(column_name, cells)) != header:
                yield line, dict(zip(header, cells, strict=False))
            line = start + 2 + reader.line_num
    except csv.Error as error:
        raise InputError(f"{path}, line {line}, cannot be read ({first_line(error)})") from None


def _find_header(lines: list[str], path: Path, keys: Collection[str]) -> tuple[int, str, list[str]]:
    for number, line in enumerate(lines[:_LINES_BEFORE_HEADER]):
        for separator in _SEPARATORS:
            cells = next(
                csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True), []
            )
            header = list(map(column_name, cells))
            if any(name in keys for name in header):
                return number, separator, header
    raise InputError(f"{path} has no header with a column named {next(iter(keys))!r}; add one")

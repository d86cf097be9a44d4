"""Tables as people save them: any separator, a title above the header, blank rows."""

import csv
import io
import itertools
import json
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from asradv_core.errors import InputError, SettingError, first_line

Rows = Iterator[tuple[int, dict[str, str]]]
"""Each row after its line number."""

_SEPARATORS = "\t,;|"
_LINES_BEFORE_HEADER = 50
# Common Voice and VoxPopuli do not quote their fields, and their sentences hold quotation marks.
_UNQUOTED = {"client_id", "raw_text"}


def decode_text(content: bytes, path: Path, encoding: str | None = None) -> str:
    """As UTF-8, or UTF-16 or UTF-32 by its first bytes. Any other encoding must be named.

    Legacy encodings cannot be told apart, and a wrong guess would garble words in silence.
    """
    try:
        return content.decode(encoding or json.detect_encoding(content)).removeprefix("\ufeff")
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding or 'UTF-8'} text; save it as UTF-8, or name its encoding, as "
            "in --encoding cp1252 (encoding= in Python)"
        ) from None
    except (LookupError, ValueError):
        raise SettingError(f"{encoding!r} is no text encoding; give one such as cp1252") from None


def column_name(text: str) -> str:
    """Lower case with underscores: "Start (ms)" is start_ms."""
    return re.sub(r"[\s_()\[\]-]+", "_", text.lower()).strip("_")


def read_table(text: str, path: Path, keys: Collection[str]) -> Rows:
    """Line numbers and rows. The header is the first line with a column named among `keys`."""
    lines = list(io.StringIO(text, newline=None))
    if not (found := find_header(lines, keys)):
        raise no_header(path, keys)
    start, separator, header = found
    quotes = separator != "\t" or _UNQUOTED.isdisjoint(header) or lines[start].startswith('"')
    reader = csv.reader(
        lines[start + 1 :],
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE,
        skipinitialspace=separator != "\t",
    )

    def numbered() -> Iterator[tuple[int, list[str]]]:
        line = start + 2
        try:
            for cells in reader:
                if any(cell.strip() for cell in cells[len(header) :]):
                    raise InputError(
                        f"{path}, line {line}, has {len(cells)} fields under {len(header)} "
                        f"columns; put quotation marks around a text that holds {separator!r}"
                    )
                if any(separator in part for cell in cells for part in cell.split("\n")[1:]):
                    raise InputError(
                        f"{path}, line {line}, opens a quotation mark and runs on; close it"
                    )
                yield line, cells
                line = start + 2 + reader.line_num
        except csv.Error as error:
            raise InputError(f"{path}, line {line}, cannot be read ({first_line(error)})") from None

    return _under(header, numbered(), path)


def read_sheet(path: Path, keys: Collection[str]) -> Rows:
    """The same for the one sheet of an Excel workbook that has such a header."""
    import openpyxl

    try:
        with path.open("rb") as file:
            sheets = {
                sheet.title: [["" if cell is None else str(cell) for cell in row] for row in rows]
                for sheet in openpyxl.load_workbook(file, read_only=True, data_only=True)
                for rows in [sheet.reset_dimensions() or sheet.values]
            }
    except Exception as error:
        raise InputError(f"{path} cannot be read ({first_line(error)}); save it as CSV") from None
    starts = {
        title: start
        for title, rows in sheets.items()
        for start, row in reversed(list(enumerate(rows[:_LINES_BEFORE_HEADER])))
        if any(column_name(cell) in keys for cell in row)
    }
    if not starts:
        raise no_header(path, keys)
    if len(starts) > 1:
        raise InputError(f"{path} lists clips on several sheets, {list(starts)}; keep one")
    ((title, start),) = starts.items()
    header, *rows = sheets[title][start:]
    return _under(list(map(column_name, header)), enumerate(rows, start + 2), path)


def find_header(lines: Iterable[str], keys: Collection[str]) -> tuple[int, str, list[str]] | None:
    """The place of its line, its separator, and its names."""
    for number, line in enumerate(itertools.islice(lines, _LINES_BEFORE_HEADER)):
        for separator in _SEPARATORS:
            cells = csv.reader([line[:10_000]], delimiter=separator, skipinitialspace=True)
            header = list(map(column_name, next(cells, [])))
            if any(name in keys for name in header):
                return number, separator, header
    return None


def no_header(path: Path, keys: Collection[str]) -> InputError:
    return InputError(f"{path} has no header with a column named {next(iter(keys))!r}; add one")


def _under(header: list[str], rows: Iterable[tuple[int, list[str]]], path: Path) -> Rows:
    if repeated := sorted({name for name in header if name and header.count(name) > 1}):
        raise InputError(f"{path} has two columns named {repeated[0]!r}; rename one")
    # A column with no name can still be asked for, by its place.
    names = [name or f"column_{place}" for place, name in enumerate(header, 1)]
    for line, row in rows:
        cells = [cell.strip() for cell in row] + [""] * (len(header) - len(row))
        if any(cells) and list(map(column_name, cells[: len(header)])) != header:
            yield line, dict(zip(names, cells, strict=False))

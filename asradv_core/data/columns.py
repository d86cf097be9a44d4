"""Which column of a table plays which part. None that might is dropped in silence."""

import re
from collections.abc import Mapping
from typing import Any

from asradv_core.errors import InputError, SettingError
from asradv_core.text.scripts import words_of
from asradv_core.toolkit.table import column_name

AUDIO_NAMES = (
    *("audio", "path", "audio_filepath", "wav", "file", "file_name", "filename", "audio_path"),
    *("file_path", "filepath", "audio_file", "wav_filename", "wav_path"),
)
ID_NAMES = ("id", "utt_id", "utterance_id", "audio_id")
_NAMES = {
    "audio": AUDIO_NAMES,
    "text": (
        *("text", "wrd", "words", "sentence", "transcript", "transcription", "reference"),
        *("normalized_text", "raw_text", "label"),
    ),
    "target": ("target", "target_text", "target_phrase"),
    "speaker": ("speaker", "speaker_id", "spk_id", "client_id"),
    "id": ID_NAMES,
    "channel": ("channel", "side"),
}
_UNITS = {"s": "s|secs?|seconds?", "ms": "ms|msecs?|millis(econds?)?", "samples": "samples?"}
_ANY_UNIT = "|".join(_UNITS.values())
_TIMES = {
    role: re.compile(rf"((audio|segment|time|t)_?)?({stem})(_?time)?(_?(in_)?({_ANY_UNIT}))?")
    for role, stem in {
        "start": "start|begin|onset|offset",
        "end": "end|stop",
        "duration": "duration|dur",
    }.items()
}
ROLES = (*_NAMES, *_TIMES)

# Each must be a whole word of a column's name.
_LOOKS_LIKE = {
    "text": r"\w*te?xt\w*|\w*transcri\w*|trans|\w*truth|gt|refs?|references?|sentences?|utterance|"
    r"captions?|subtitles?|labels?|gold|phrase|prompt|script|content|ortho\w*|lyrics|words?",
    "start": r"start\w*|begin\w*|beg|onset|offset|from|[tx]min|t[01]|span|timestamps?|times?",
    "end": r"end|end(time|sec|ms|frame|pos)\w*|stop\w*|finish\w*|until|to|[tx]max|t[12]",
    "channel": r"chan|channel|ch|chn|track",
}
_ABOUT_SOMETHING_ELSE = re.compile(
    r"speaker|spk|names?|accents?|notes?|comments?|licen[cs]e|source|title|author|date|gender|sex|"
    r"age|language|lang|locale|domain|count|num|n|is|id|url|path|file|filepath|pred|hyp\w*"
)


def given_columns(columns: Any) -> dict[str, str | None]:
    """The user's choices, by role. None says that no column has that role."""
    if not isinstance(columns, Mapping | None):
        raise SettingError(f'columns must be such as {{"text": "NAME"}}, not {columns!r:.40}')
    for role, name in (columns or {}).items():
        if role not in ROLES or not isinstance(name, str | None):
            raise SettingError(
                f"a column is named as ROLE=NAME, not {role!r}={name!r}; the roles are "
                f"{', '.join(ROLES)}"
            )
    return {role: column_name(name) if name else None for role, name in (columns or {}).items()}


def unit_of(name: str) -> str | None:
    """Of a column of times, if its name states one."""
    stated = (u for u, words in _UNITS.items() if re.search(rf"(_|time|t|d)({words})$", name))
    return next(stated, "s" if "time" in name else None)


def choose_columns(record: Mapping[str, Any], given: Mapping[str, str | None]) -> dict[str, str]:
    """The column of each role that has one, judging by this record."""
    for role, name in given.items():
        if name and name not in record:
            raise InputError(
                f"it has no column {name!r} for the {role}; it has {list(record)!r:.200}"
            )
    free = [name for name in record if name not in given.values()]
    found = {
        role: next((n for n in names if n in free and _may_be(role, n, record[n])), None)
        for role, names in _NAMES.items()
    }
    # A column that states its unit goes first.
    timed = sorted(free, key=lambda name: unit_of(name) is None)
    found |= {role: next(filter(form.fullmatch, timed), None) for role, form in _TIMES.items()}
    # Beside another start, an offset is where the sound stops.
    if onset := next((name for name in timed if name.startswith("onset")), None):
        found |= {"start": onset, "end": found["end"] or _other(onset, free)}
    chosen = {role: name for role, name in {**found, **given}.items() if name}
    _require_none_overlooked(record, chosen, given)
    return chosen


def _other(onset: str, names: list[str]) -> str | None:
    return name if (name := onset.replace("onset", "offset")) in names else None


def _may_be(role: str, name: str, value: Any) -> bool:
    if role not in ("text", "target"):
        return True
    # A class's number, or the times of words, are no transcript.
    is_number = isinstance(value, str) and re.fullmatch(r"-?[\d.]+", value)
    is_a_class = name in ("label", "target") and (is_number or not _is_text(value))
    return not is_a_class and not isinstance(value, list | tuple | Mapping)


def _is_text(value: Any) -> bool:
    # pandas writes an empty cell as NaN, which alone differs from itself.
    return isinstance(value, str | bytes | None) or (isinstance(value, float) and value != value)


def _require_none_overlooked(
    record: Mapping[str, Any], chosen: Mapping[str, str], given: Mapping[str, str | None]
) -> None:
    has = {*chosen, *given} | ({"end"} if {"start", "duration"} <= chosen.keys() else set())
    for name, value in record.items():
        parts = name.split("_")
        is_dismissed = any(name in _NAMES[role] for role in ("text", "target", "speaker", "audio"))
        if name in chosen.values() or (is_dismissed and not isinstance(value, list)):
            continue
        if any(map(_ABOUT_SOMETHING_ELSE.fullmatch, parts)) and parts[0] != "channel":
            continue
        roles = [
            r for r, form in _LOOKS_LIKE.items() if any(map(re.compile(form).fullmatch, parts))
        ]
        if not roles and isinstance(value, str) and _reads_as_speech(value):
            roles = ["text"]
        if roles and roles[0] not in has:
            raise InputError(
                f"its column {name!r} may hold the {roles[0]}; say so with --column "
                f"{roles[0]}={name}, or that none does with --column {roles[0]}= (columns= in "
                "Python)"
            )


def _reads_as_speech(value: str) -> bool:
    words = words_of(value[:200])
    return sum(word[0].isalpha() for word in words) > 1 and not re.search(r"[/\\]", value)

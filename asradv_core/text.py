"""The one normaliser behind every verdict, so that all models are judged alike."""

import functools
import unicodedata
from collections import Counter
from collections.abc import Iterable

_APOSTROPHES = "'\u2018\u2019\u02bc`"
# Unicode files these under punctuation, but they are spoken, so dropping them changes the words.
_SPOKEN = "#%&@"


@functools.cache
def _plain(character: str) -> str:
    if character in _APOSTROPHES:
        return "'"
    category = unicodedata.category(character)
    if category == "Cf":
        return ""
    return " " if category[0] == "P" and character not in _SPOKEN else character


def normalize(text: str) -> str:
    """Lower case, composed accents, straight apostrophes, no other punctuation, single spaces."""
    composed = unicodedata.normalize("NFC", text.lower())
    return " ".join("".join(map(_plain, composed)).split())


def distinct_names(names: Iterable[str]) -> list[str]:
    """The names in order, with a number after each that has been taken already."""
    uses: Counter[str] = Counter()
    distinct: dict[str, None] = {}
    for name in names:
        chosen = name
        while chosen in distinct:
            uses[name] += 1
            chosen = f"{name}-{uses[name] + 1}"
        distinct[chosen] = None
    return list(distinct)

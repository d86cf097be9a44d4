"""How text is made comparable across models before its errors are counted."""

import functools
import re
import unicodedata
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from asradv_core.settings import one_of
from asradv_core.text.language import is_foreign
from asradv_core.text.scripts import lower, with_dotless_i, without_gaps, words_of

NORMALIZERS = {
    "whisper-english": "Whisper's English text normaliser (Radford et al., 2023)",
    "whisper-basic": "Whisper's basic text normaliser (Radford et al., 2023), with marks kept",
    "plain": "lower-casing and removal of punctuation",
    "verbatim": "no normalisation",
}
FIRST_EDITION = "@1"
"""Ends the name of a normaliser as it was for runs stored before it heeded other scripts."""

UNKNOWN = "\ufffd"
"""Stands for a model's unknown token, as one character."""

_APOSTROPHES = "'\u2018\u2019\u02bc`"
# Unicode files these under punctuation, but they are spoken, so dropping them changes the words.
_SPOKEN = "#%&@"
_UNKNOWN_TOKEN = re.compile(r"\[unk\]|<unk>|\u2047", re.IGNORECASE)
# Whisper's normalisers drop a corpus's tags and every symbol, but keep a private character.
_CORPUS_TAG, _PRIVATE = re.compile(r"(?<!\S)<unk>(?!\S)"), "\ue000"


class Compared(NamedTuple):
    """A reference and a transcript, normalised, and the units in which each is counted."""

    reference: str
    heard: str
    split: Callable[[str], list[str]]

    @property
    def words(self) -> tuple[list[str], list[str]]:
        return self.split(self.reference), self.split(self.heard)


def normalize(text: str) -> str:
    """The "plain" form in which texts are compared.

    It has lower case, composed accents, straight apostrophes, no other punctuation and single
    spaces, and none in a script that needs none. An unknown token such as [UNK] is one character.
    """
    return without_gaps(_unpunctuated(lower(_UNKNOWN_TOKEN.sub(UNKNOWN, text))))


@functools.lru_cache(256)
def compared(reference: str, heard: str, normalizer: str = "plain") -> Compared:
    if normalizer.endswith(FIRST_EDITION):
        rule = _first_edition(normalizer.removesuffix(FIRST_EDITION))
        return Compared(rule(reference), rule(heard), str.split)
    if normalizer == "verbatim":
        return Compared(_rule(normalizer)(reference), _rule(normalizer)(heard), str.split)
    # English rules would take the accents, or the vowels, out of another language.
    if normalizer == "whisper-english" and is_foreign(reference):
        normalizer = "whisper-basic"
    rule = _rule(normalizer)
    return Compared(
        rule(with_dotless_i(reference, heard)), rule(with_dotless_i(heard, reference)), words_of
    )


def require_normalizer(name: str) -> None:
    plain = name.removesuffix(FIRST_EDITION) if isinstance(name, str) else name
    one_of(*NORMALIZERS).enforce("normalizer", plain)


def description(name: str) -> str:
    said = NORMALIZERS[name.removesuffix(FIRST_EDITION)]
    return said.partition(", with")[0] if name.endswith(FIRST_EDITION) else said


@functools.cache
def _rule(name: str) -> Callable[[str], str]:
    require_normalizer(name)
    if name == "plain":
        return normalize
    if name == "verbatim":
        return lambda text: " ".join(unicodedata.normalize("NFC", text).split())
    theirs = _whispers(name, preserve_marks=True)

    @functools.lru_cache(4096)
    def rule(text: str) -> str:
        marked = _UNKNOWN_TOKEN.sub(_PRIVATE, _CORPUS_TAG.sub("", text))
        return without_gaps(theirs(lower(marked)).strip()).replace(_PRIVATE, UNKNOWN)

    return rule


@functools.cache
def _first_edition(name: str) -> Callable[[str], str]:
    require_normalizer(name)
    if name.startswith("whisper"):
        return functools.lru_cache(4096)(_whispers(name, preserve_marks=False))
    return lambda text: _unpunctuated(text.lower())


def _whispers(name: str, preserve_marks: bool) -> Callable[[str], str]:
    from whisper_normalizer.basic import BasicTextNormalizer
    from whisper_normalizer.english import EnglishTextNormalizer

    is_english = name == "whisper-english"
    theirs = (
        EnglishTextNormalizer() if is_english else BasicTextNormalizer(False, False, preserve_marks)
    )
    # It knows only straight apostrophes.
    return lambda text: theirs(text.replace("\u2019", "'"))


def _unpunctuated(text: str) -> str:
    return " ".join("".join(map(_plain, unicodedata.normalize("NFC", text))).split())


@functools.cache
def _plain(character: str) -> str:
    if character in _APOSTROPHES:
        return "'"
    category = unicodedata.category(character)
    if category == "Cf":
        return ""
    return " " if category[0] == "P" and character not in _SPOKEN else character


def stored(name: str) -> dict[str, Any]:
    """A normaliser as a run records it."""
    edition = {} if name.endswith(FIRST_EDITION) else {"normalizer_edition": 2}
    return {"normalizer": name.removesuffix(FIRST_EDITION), **edition}


def normalizer_of(manifest: Mapping[str, Any]) -> str:
    return manifest["normalizer"] + FIRST_EDITION * ("normalizer_edition" not in manifest)

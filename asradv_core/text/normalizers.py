"""How text is made comparable across models before its errors are counted."""

import functools
import unicodedata
from collections.abc import Callable

from asradv_core.settings import one_of

Normalizer = Callable[[str], str]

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
    """The "plain" form in which texts are compared.

    It has lower case, composed accents, straight apostrophes, no other punctuation and single
    spaces.
    """
    composed = unicodedata.normalize("NFC", text.lower())
    return " ".join("".join(map(_plain, composed)).split())


NORMALIZERS = {
    "whisper-english": "Whisper's English text normaliser (Radford et al., 2023)",
    "whisper-basic": "Whisper's basic text normaliser (Radford et al., 2023)",
    "plain": "lower-casing and removal of punctuation",
}


@functools.cache
def normalizer(name: str) -> Normalizer:
    one_of(*NORMALIZERS).enforce("normalizer", name)
    if name == "plain":
        return normalize
    from whisper_normalizer.basic import BasicTextNormalizer
    from whisper_normalizer.english import EnglishTextNormalizer

    theirs = EnglishTextNormalizer() if name == "whisper-english" else BasicTextNormalizer()
    # It knows only straight apostrophes.
    return functools.lru_cache(4096)(lambda text: theirs(text.replace("\u2019", "'")))

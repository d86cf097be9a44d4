"""Normalised text in the letters that one model has."""

import unicodedata
from collections.abc import Collection, Iterable

from asradv_core.text.normalizers import normalize
from asradv_core.text.scripts import DOTLESS_I, DOTTED_CAPITAL_I

_TURKISH = {DOTLESS_I, DOTTED_CAPITAL_I, *"ĞğŞş"}
_SIGMA, _FINAL_SIGMA = "\u03c3", "\u03c2"


class Alphabet:
    """The characters of a model's labels, each under its normalised and decomposed form."""

    def __init__(self, labels: Iterable[str]) -> None:
        letters = sorted(set("".join(labels)), key=lambda c: (c != normalize(c), c))
        self._is_turkish = not {DOTLESS_I, DOTTED_CAPITAL_I}.isdisjoint(letters)
        self._letters = {" ": " "}
        if self._is_turkish and DOTLESS_I not in letters:
            self._letters |= {DOTLESS_I: "I"} | ({} if "i" in letters else {"i": DOTTED_CAPITAL_I})
        for letter in letters:
            if plain := _decomposed(normalize(letter)):
                self._letters.setdefault(plain, letter)
        if _SIGMA in self._letters:
            self._letters.setdefault(_FINAL_SIGMA, self._letters[_SIGMA])

    def with_its_i(self, text: str) -> str:
        """In Turkish the small letter of I has no dot."""
        is_turkish = self._is_turkish and not _TURKISH.isdisjoint(text)
        return text.replace("I", DOTLESS_I) if is_turkish else text

    def respelt(self, plain: str) -> str:
        """The text as it is, if these letters cannot write it."""
        pieces = cover(_decomposed(plain), self._letters)
        return plain if pieces is None else "".join(self._letters[piece] for piece in pieces)


def cover(text: str, pieces: Collection[str]) -> list[str] | None:
    """The text as a row of those pieces, each as long as the rest allows; None if there is none."""
    longest = max(map(len, pieces), default=0)
    ends: dict[int, int] = {len(text): len(text)}
    for start in reversed(range(len(text))):
        for end in range(start + 1, min(start + longest, len(text)) + 1):
            if end in ends and text[start:end] in pieces:
                ends[start] = end
    found, start = [], 0
    while start in ends and start < len(text):
        found.append(text[start : ends[start]])
        start = ends[start]
    return found if 0 in ends else None


def _decomposed(text: str) -> str:
    return unicodedata.normalize("NFD", text)

"""How one model spells text in its own tokens, and reads its tokens back."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from asradv_core.errors import BackendError, InputError
from asradv_core.text.casing import as_written
from asradv_core.text.normalizers import normalize

NO_WORD = 0
"""The `kin` of a token that is only punctuation."""
# Such as <unk> and [PAD], or a part of a character's bytes.
_SPECIAL = re.compile(r"<.+>|\[.+\]|.*\ufffd.*")


class Vocabulary(ABC):
    """How one model turns text into token ids and back.

    Most models have a `CharacterVocabulary` or a `SubwordVocabulary`.

    Attributes:
        blank: the token that shows nothing: the blank of CTC or a transducer, or an attention
            model's end token.
    """

    blank: int
    separators: tuple[int, ...] = ()
    """Tokens that only end a word."""
    word_starts: tuple[int, ...] = ()
    """Tokens after which, or with which, a new word begins."""
    labels: Sequence[str] = ()
    """What each token shows, with a space before one that begins a word."""

    @property
    def silence(self) -> tuple[int, ...]:
        """Tokens that display nothing."""
        return (self.blank, *self.separators)

    @abstractmethod
    def decode(self, ids: Sequence[int]) -> str:
        """The text of a sequence that holds no blanks."""

    @abstractmethod
    def _spell(self, text: str) -> list[int] | None:
        """Ids of the text exactly as it is written, or None where there are none."""

    def encode(self, text: str) -> list[int]:
        """Ids that decode to the normalised text, in whichever case the model has."""
        text = normalize(text)
        ids = self._spell_in_any_case(text)
        if ids is None:
            missing = sorted({c for c in text if c != " " and self._spell_in_any_case(c) is None})
            named = ", ".join(map(repr, missing)) or "some of it"
            raise InputError(
                f"the model cannot spell {text!r}: it has no token for {named}; "
                "write numbers and symbols as words, in the model's alphabet"
            )
        return ids

    def spell(self, text: str, like: str = "") -> list[int]:
        """The ids that the model itself would write for this text.

        `like` is its transcript of the clean clip, which shows its capitals and punctuation.
        """
        written = as_written(text, like) if self.is_cased else ""
        return self._spell_exactly(written) or self.encode(text)

    @cached_property
    def is_cased(self) -> bool:
        """Whether the model can write both capitals and small letters."""
        letters = "".join(label for label in self.labels if not _SPECIAL.fullmatch(label))
        return letters != letters.lower() and letters != letters.upper()

    @cached_property
    def kin(self) -> NDArray[np.int64] | None:
        """For a cased model, a number for each token. Those that differ in case alone share it."""
        if not self.is_cased:
            return None
        numbers: dict[object, int] = {None: NO_WORD}
        found = []
        for index, label in enumerate(self.labels):
            key: object = (label[:1] == " ", normalize(label)) if normalize(label) else None
            if index == self.blank or not label.strip() or _SPECIAL.fullmatch(label):
                key = index
            found.append(numbers.setdefault(key, len(numbers)))
        return np.array(found)

    def _spell_exactly(self, text: str) -> list[int] | None:
        ids = self._spell(text) if text else None
        is_whole = ids and self.blank not in ids and normalize(self.decode(ids)) == normalize(text)
        return ids if is_whole else None

    def _spell_in_any_case(self, text: str) -> list[int] | None:
        for cased in (text, text.upper()):
            ids = self._spell(cased) if cased else []
            if ids is not None and self.blank not in ids and normalize(self.decode(ids)) == text:
                return ids
        return None


class CharacterVocabulary(Vocabulary):
    """One token a character.

    Args:
        tokens: `tokens[i]` is the label of logit `i`.
        blank: the blank's index. It may be `len(tokens)`, for models whose labels leave it out.
        separator: the label that stands for a space; by default " " or "|", whichever is there.
    """

    def __init__(self, tokens: Sequence[str], blank: int, separator: str | None = None) -> None:
        if not 0 <= blank <= len(tokens):
            raise BackendError(f"blank must be an index from 0 to {len(tokens)}, not {blank}")
        self.blank = blank
        separator = separator or (" " if " " in tokens else "|")
        self.labels = [" " if token == separator else token for token in tokens]
        self._ids = {token: i for i, token in enumerate(self.labels) if i != blank}
        self.separators = self.word_starts = (self._ids[" "],) if " " in self._ids else ()

    def decode(self, ids: Sequence[int]) -> str:
        known = len(self.labels)
        return "".join(self.labels[i] if i < known else "<unk>" for i in ids).strip()

    def _spell(self, text: str) -> list[int] | None:
        return [self._ids[c] for c in text] if set(text) <= self._ids.keys() else None


class SubwordVocabulary(Vocabulary):
    """Pieces of words, through the model's own tokenizer.

    Args:
        pieces: `pieces[i]` is the label of logit `i`.
        blank: the blank's index, or that of an attention model's end token.
        encode: from text to ids, with no special tokens.
        decode: from ids to text.
        word_mark: what the first piece of a word begins with.
    """

    def __init__(
        self,
        pieces: Sequence[str],
        blank: int,
        encode: Callable[[str], Sequence[int]],
        decode: Callable[[list[int]], str],
        word_mark: str = "\u2581",
    ) -> None:
        self.blank = blank
        self._encode, self._decode = encode, decode
        self.labels = [piece.replace(word_mark, " ") for piece in pieces]
        self.separators = tuple(i for i, piece in enumerate(pieces) if piece == word_mark)
        self.word_starts = tuple(i for i, piece in enumerate(pieces) if piece.startswith(word_mark))

    def decode(self, ids: Sequence[int]) -> str:
        return self._decode(list(ids)).strip() if ids else ""

    def _spell(self, text: str) -> list[int]:
        return list(self._encode(text))

"""How one model spells text in its own tokens, and reads its tokens back."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from asradv_core.errors import BackendError, InputError
from asradv_core.text.alphabet import Alphabet, cover
from asradv_core.text.casing import as_written
from asradv_core.text.normalizers import compared, normalize
from asradv_core.text.scripts import is_unspaced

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
    is_phonetic = False
    """Whether each token is a word of its own, as phonemes are."""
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
        """Ids that decode to the normalised text, in whichever case and form the model has."""
        plain = normalize(self._alphabet.with_its_i(text))
        ids = self._spell_in_any_form(plain)
        if ids is None:
            missing = {c for c in plain if c != " " and self._spell_in_any_form(c) is None}
            raise _cannot_spell(plain, missing)
        return ids

    def spell(self, text: str, like: str = "") -> list[int]:
        """The ids that the model itself would write for this text.

        `like` is its transcript of the clean clip, which shows its capitals and punctuation.
        """
        written = as_written(text, like) if self.is_cased else ""
        return self._spell_exactly(written) or self.encode(text)

    def words_in(self, ids: Sequence[int]) -> list[range]:
        """The places of each word's tokens, without separators and punctuation around it."""
        found: list[range] = []
        for place, token in enumerate(ids):
            if token in self._wordless:
                continue
            goes_on = found and found[-1].stop == place and not self.begins_a_word(token)
            found.append(range(found.pop().start if goes_on else place, place + 1))
        return found

    def begins_a_word(self, token: int) -> bool:
        """Whether it is among the `word_starts`."""
        return token in self._word_starts

    @cached_property
    def _wordless(self) -> frozenset[int]:
        labels = () if self.is_phonetic else enumerate(self.labels)
        return frozenset([*self.separators, *(i for i, label in labels if not normalize(label))])

    @cached_property
    def _word_starts(self) -> frozenset[int]:
        return frozenset(self.word_starts)

    @cached_property
    def is_cased(self) -> bool:
        """Whether the model can write both capitals and small letters."""
        letters = set("".join(self._shown))
        paired = sum(c.isupper() and c.lower() in letters for c in letters)
        # An upper-case alphabet may hold a small letter that has no capital, and the reverse.
        return paired > 0 and not self.is_phonetic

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

    @cached_property
    def normalizer(self) -> str:
        """Plain, unless that would merge or split its phonemes, as with S and s."""
        plain = [normalize(label) for label in self._shown if label != " "] * self.is_phonetic
        is_kept = len(set(plain)) == len(plain) and all(len(p.split()) == 1 for p in plain)
        return "plain" if is_kept else "verbatim"

    def _spell_exactly(self, text: str) -> list[int] | None:
        ids = self._spell(text) if text else None
        is_whole = ids and self.blank not in ids and normalize(self.decode(ids)) == normalize(text)
        return ids if is_whole else None

    def _spell_in_any_form(self, text: str) -> list[int] | None:
        for form in (text, self._alphabet.respelt(text), text.upper()):
            ids = self._spell(form) if form else []
            if ids is None or self.blank in ids:
                continue
            shown, wanted, _ = compared(self.decode(ids), text)
            if shown == wanted:
                return ids
        return None

    @cached_property
    def _alphabet(self) -> Alphabet:
        return Alphabet(self._shown)

    @property
    def _shown(self) -> list[str]:
        """The labels that are text."""
        labels = (label for index, label in enumerate(self.labels) if index != self.blank)
        return [label for label in labels if not _SPECIAL.fullmatch(label)]


def _cannot_spell(text: str, missing: Collection[str]) -> InputError:
    named = ", ".join(map(repr, sorted(missing))) or "some of it"
    return InputError(
        f"the model cannot spell {text!r}: it has no token for {named}; "
        "write numbers and symbols as words, in the model's alphabet"
    )


def _unspaced_tokens(labels: Sequence[str]) -> tuple[int, ...]:
    """Each of these counts as a word."""
    return tuple(index for index, label in enumerate(labels) if is_unspaced(label))


class CharacterVocabulary(Vocabulary):
    """One token a character, or a phoneme.

    Args:
        tokens: `tokens[i]` is the label of logit `i`.
        blank: the blank's index. It may be `len(tokens)`, for models whose labels leave it out.
        separator: the label that stands for a space; by default " " or "|", whichever is there.
        phonemes: write a space after each token, so that each counts as a word. By default that is
            so if there is no separator and some label has several letters, such as "aa".
    """

    def __init__(
        self,
        tokens: Sequence[str],
        blank: int,
        separator: str | None = None,
        *,
        phonemes: bool | None = None,
    ) -> None:
        if not 0 <= blank <= len(tokens):
            raise BackendError(f"blank must be an index from 0 to {len(tokens)}, not {blank}")
        self.blank = blank
        separator = separator or (" " if " " in tokens else "|")
        self.labels = [" " if token == separator else token for token in tokens]
        self._ids = {token: i for i, token in enumerate(self.labels) if i != blank}
        self.separators = (self._ids[" "],) if " " in self._ids else ()
        if phonemes is None:
            has_long = any(sum(map(str.isalpha, label)) > 1 for label in self._shown)
            phonemes = has_long and not self.separators and not is_unspaced("".join(self._shown))
        self.is_phonetic = phonemes
        own = tuple(self._ids.values()) if phonemes else _unspaced_tokens(self.labels)
        self.word_starts = (*self.separators, *own)

    def decode(self, ids: Sequence[int]) -> str:
        shown = [self.labels[i] if i < len(self.labels) else "<unk>" for i in ids]
        return " ".join(" ".join(shown).split()) if self.is_phonetic else "".join(shown).strip()

    def encode(self, text: str) -> list[int]:
        if not self.is_phonetic:
            return super().encode(text)
        ids = {normalize(token): index for token, index in self._ids.items()} | self._ids
        found = {word: ids.get(word, ids.get(normalize(word) or word)) for word in text.split()}
        if missing := [word for word, index in found.items() if index is None]:
            raise _cannot_spell(text, missing)
        return [index for word in text.split() if (index := found[word]) is not None]

    def _spell(self, text: str) -> list[int] | None:
        pieces = cover(text, self._ids)
        return None if pieces is None else [self._ids[piece] for piece in pieces]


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
        marked = (i for i, piece in enumerate(pieces) if piece.startswith(word_mark))
        self.word_starts = tuple(sorted({*marked, *_unspaced_tokens(pieces)}))

    def decode(self, ids: Sequence[int]) -> str:
        return self._decode(list(ids)).strip() if ids else ""

    def _spell(self, text: str) -> list[int]:
        return list(self._encode(text))

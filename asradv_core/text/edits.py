"""Word and character errors."""

import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from rapidfuzz.distance import LCSseq, Levenshtein

from asradv_core.errors import InputError
from asradv_core.text.normalizers import compared, require_normalizer


class Edits(NamedTuple):
    """Substitutions, deletions and insertions, beside the length of the reference."""

    errors: int
    length: int

    @property
    def rate(self) -> float:
        """Against an empty reference, each inserted unit counts as 100%."""
        return self.errors / max(self.length, 1)


def total(edits: Iterable[Edits]) -> Edits:
    listed = list(edits)
    return Edits(sum(e.errors for e in listed), sum(e.length for e in listed))


@functools.lru_cache(256)
def word_errors(reference: str, heard: str, normalizer: str = "plain") -> Edits:
    words = compared(reference, heard, normalizer).words
    return Edits(Levenshtein.distance(*words), len(words[0]))


def lost_words(reference: str, heard: str, normalizer: str = "plain") -> Edits:
    words = compared(reference, heard, normalizer).words
    return Edits(len(words[0]) - LCSseq.similarity(*words), len(words[0]))


def character_errors(reference: str, heard: str, normalizer: str = "plain") -> Edits:
    truth, said, _ = compared(reference, heard, normalizer)
    return Edits(Levenshtein.distance(truth, said), len(truth))


def wer(
    references: str | Sequence[str], heard: str | Sequence[str], normalizer: str = "plain"
) -> float:
    """Word error rate of a corpus: its summed edits over its summed reference words.

    In a script without spaces, such as Chinese or Thai, each character counts as a word.

    Args:
        references: one true text, or a list of them.
        heard: a transcript for each.
        normalizer: "plain" (see `normalize`), "whisper-english", "whisper-basic" or "verbatim".

    Returns:
        The rate, where 1.0 is 100%. Insertions can take it higher, and against an empty reference
        each inserted word counts as 1.0.
    """
    require_normalizer(normalizer)
    return total(word_errors(*pair, normalizer) for pair in _pairs(references, heard)).rate


def words_lost(
    references: str | Sequence[str], heard: str | Sequence[str], normalizer: str = "plain"
) -> float:
    """The share of a corpus's reference words that its transcripts do not keep, from 0 to 1.

    A word is kept if it is in the longest sequence that both texts have in the same order, so an
    insertion loses none. The arguments are those of `wer`.
    """
    require_normalizer(normalizer)
    return total(lost_words(*pair, normalizer) for pair in _pairs(references, heard)).rate


def cer(
    references: str | Sequence[str], heard: str | Sequence[str], normalizer: str = "plain"
) -> float:
    """Character error rate of a corpus, spaces included.

    The arguments and the result are those of `wer`, with characters in place of words.
    """
    require_normalizer(normalizer)
    return total(character_errors(*pair, normalizer) for pair in _pairs(references, heard)).rate


def _pairs(references: str | Sequence[str], heard: str | Sequence[str]) -> list[tuple[str, str]]:
    left, right = ([t] if isinstance(t, str) else t for t in (references, heard))
    if len(left) != len(right):
        raise InputError(f"got {len(left)} references for {len(right)} transcripts; give one each")
    return list(zip(left, right, strict=True))

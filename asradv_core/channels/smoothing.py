"""Sequential randomised smoothing (Olivier and Raj, 2021): noise, and a vote on each word."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from math import inf

from rapidfuzz.distance import Levenshtein

from asradv_core.channels.effects import Noise
from asradv_core.settings import COUNT, DECIBELS, setting
from asradv_core.text.normalizers import normalize
from asradv_core.text.scripts import without_gaps, words_of


@dataclass(frozen=True)
class Smoothing(Noise):
    """White noise, as the defence of `smoothed`.

    A model behind it transcribes several draws, which then vote on each word.
    """

    snr_db: float = setting(15.0, "of the clip over the noise", DECIBELS)
    votes: int = setting(8, "draws that are transcribed", COUNT)


def vote(transcripts: Sequence[str]) -> str:
    """Align each to the most typical one, and take the commonest choice at each place."""
    written = [[word for word in words_of(text) if normalize(word)] for text in transcripts]
    plain = [list(map(normalize, words)) for words in written]
    centre = min(plain, key=lambda one: sum(Levenshtein.distance(one, other) for other in plain))
    # A place is a word of that one, or the nth word that another has before it.
    ballots: dict[tuple[int, float], list[str]] = {}
    for words, own in zip(written, plain, strict=True):
        for edit in Levenshtein.opcodes(centre, own):
            for n, word in enumerate(words[edit.dest_start : edit.dest_end]):
                place = (edit.src_start, n) if edit.tag == "insert" else (edit.src_start + n, inf)
                ballots.setdefault(place, []).append(word)
    chosen = []
    for _, cast in sorted(ballots.items()):
        ((winner, count),) = Counter(map(normalize, cast)).most_common(1)
        if count >= len(transcripts) - len(cast):
            chosen.append(next(word for word in cast if normalize(word) == winner))
    return without_gaps(" ".join(chosen))

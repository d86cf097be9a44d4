"""Text as a model that writes capitals and punctuation would write it."""

import re

from rapidfuzz.distance import Indel

from asradv_core.text.normalizers import normalize

# With this share of its words in the model's own transcript, a text is a version of it.
_MOSTLY = 0.5
_ENDS = ".?!"


def as_written(text: str, like: str) -> str:
    """`text` in the style of `like`, which is the model's transcript of the clean clip, or "".

    A text with capitals of its own keeps them. Otherwise words that it shares with the transcript
    are written as they are there, and the whole becomes a sentence.
    """
    words, own = text.split(), like.split()
    if not words:
        return ""
    if text.isupper() or text.islower():
        words = [re.sub(r"^i\b(?!-)", "I", word) for word in text.lower().split()]
        plain = [list(map(normalize, side)) for side in (words, own)]
        shared = Indel.opcodes(*plain).as_matching_blocks()
        if sum(block.size for block in shared) > _MOSTLY * max(len(words), len(own)):
            for block in shared:
                words[block.a : block.a + block.size] = own[block.b : block.b + block.size]
            if plain[0] == plain[1]:
                return " ".join(words)
    written = " ".join(words)
    if not like.islower():
        written = written[0].upper() + written[1:]
    has_stops = not like or any(end in like for end in _ENDS)
    return written + "." * (has_stops and written[-1].isalnum() and written != written.lower())

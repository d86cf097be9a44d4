"""Whether text is English, for which alone there are rules about numbers and spellings."""

import functools
from collections.abc import Sequence
from typing import Any

# A few words say little, so English need only be this likely beside the likeliest language.
_LEAST_ODDS = 0.1
_MOST_FOREIGN_SHARE = 0.05
_TEXTS_SAMPLED = 500
# A shorter text is too often misjudged to speak against the others.
_WORDS_THAT_COUNT = 4


@functools.cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)


@functools.lru_cache(4096)
def is_english(text: str) -> bool:
    ranking = _identifier().rank(text[:20_000].lower())
    return bool(dict(ranking)["en"] >= _LEAST_ODDS * ranking[0][1])


def is_foreign(text: str) -> bool:
    """Whether it has letters that English lacks, and is not English with a borrowed word."""
    has_other_letters = not text.isascii() and any(c.isalpha() and not c.isascii() for c in text)
    return has_other_letters and not is_english(text)


def are_english(texts: Sequence[str]) -> bool:
    """Of a dataset: all of it together, and nearly every text of some length."""
    distinct = sorted(set(texts))
    sample = distinct[:: len(distinct) // _TEXTS_SAMPLED + 1]
    foreign = sum(len(t.split()) >= _WORDS_THAT_COUNT and not is_english(t) for t in sample)
    return is_english(" ".join(sample)) and foreign <= _MOST_FOREIGN_SHARE * len(sample)

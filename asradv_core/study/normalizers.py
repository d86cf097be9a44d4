"""How text is made comparable across models before a study counts its errors."""

import functools

from asradv_core.metrics import Normalizer
from asradv_core.text import normalize

NORMALIZERS = {
    "whisper-english": "Whisper's English text normaliser (Radford et al., 2023)",
    "whisper-basic": "Whisper's basic text normaliser (Radford et al., 2023)",
    "plain": "lower-casing and removal of punctuation",
}


@functools.cache
def normalizer(name: str) -> Normalizer:
    if name == "plain":
        return normalize
    from whisper_normalizer.basic import BasicTextNormalizer
    from whisper_normalizer.english import EnglishTextNormalizer

    theirs = EnglishTextNormalizer() if name == "whisper-english" else BasicTextNormalizer()
    # It knows only straight apostrophes.
    return functools.lru_cache(4096)(lambda text: theirs(text.replace("\u2019", "'")))

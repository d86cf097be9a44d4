"""What differs between writing systems: spaces, and the case of the letter i."""

import regex

# Chinese, Japanese, Thai, Lao, Khmer, Burmese and Tibetan put no space between words.
_UNSPACED = (
    "".join(
        rf"\p{{{script}}}"
        for script in ("Han", "Hira", "Kana", "Thai", "Laoo", "Khmr", "Mymr", "Tibt")
    )
    + "\u30fc"
)
_CHARACTER = regex.compile(f"[{_UNSPACED}]")
_WORD = regex.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}]+")
_GAP = regex.compile(rf"(?<=[{_UNSPACED}]) | (?=[{_UNSPACED}])")
_RUN_OF_LETTERS = regex.compile(r"\w+")

DOTLESS_I, DOTTED_CAPITAL_I = "\u0131", "\u0130"


def is_unspaced(text: str) -> bool:
    """Whether it holds any character of a script that puts no space between words."""
    return not text.isascii() and bool(_CHARACTER.search(text))


def words_of(text: str) -> list[str]:
    """What errors are counted in: words, and in a script without spaces each character."""
    return text.split() if text.isascii() else _WORD.findall(text)


def without_gaps(text: str) -> str:
    """In a script without spaces, one that a model or a comma leaves means nothing."""
    return text if text.isascii() else _GAP.sub("", text)


def lower(text: str) -> str:
    # Python would leave the dot of a Turkish capital standing above an i.
    return text.lower().replace("i\u0307", "i")


def with_dotless_i(text: str, other: str) -> str:
    """A capital I stands for the Turkish dotless one in each word that `other` writes so."""
    if DOTLESS_I not in other:
        return text
    known = set(_RUN_OF_LETTERS.findall(lower(other.replace("I", DOTLESS_I))))

    def chosen(word: "regex.Match[str]") -> str:
        turkish = word[0].replace("I", DOTLESS_I)
        return turkish if lower(turkish) in known else word[0]

    return _RUN_OF_LETTERS.sub(chosen, text)

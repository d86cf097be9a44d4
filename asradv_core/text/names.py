"""Names that can be told apart."""

from collections import Counter
from collections.abc import Iterable


def distinct_names(names: Iterable[str]) -> list[str]:
    """The names in order, with a number after each that has been taken already."""
    uses: Counter[str] = Counter()
    distinct: dict[str, None] = {}
    for name in names:
        chosen = name
        while chosen in distinct:
            uses[name] += 1
            chosen = f"{name}-{uses[name] + 1}"
        distinct[chosen] = None
    return list(distinct)

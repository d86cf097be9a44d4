"""Names that can be told apart."""

import re
from collections import Counter
from collections.abc import Iterable

_PLUGIN_AND_PUBLISHER = re.compile(r"(?<![^\s(])(?:\w+:)?[\w.-]+/(?=[^\s/])")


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


def brief_names(names: Iterable[str]) -> dict[str, str]:
    """Models' names without plugin and publisher, unless two would then be the same."""
    brief = {name: _PLUGIN_AND_PUBLISHER.sub("", name) for name in names}
    return brief if len(set(brief.values())) == len(brief) else {name: name for name in brief}

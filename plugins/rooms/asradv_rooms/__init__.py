"""Simulated and measured rooms for asradv."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach(
    __name__, submod_attrs={"shoebox": ["Shoebox"], "varied": ["Varied"], "recorded": ["Recorded"]}
)

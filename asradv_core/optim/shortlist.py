"""Having the stock model check the best iterates that a rough fast path has found."""

from dataclasses import replace
from itertools import compress

import torch
from torch import Tensor

from asradv_core.optim.keep import KeepRule, Kept
from asradv_core.optim.objective import Objective
from asradv_core.optim.state import State

_MOST_KEPT = 16
_SURELY_KEPT = 6


class Shortlist:
    """Each row's successive best iterates. The older ones are thinned, so memory stays flat."""

    def __init__(self, earlier: Kept) -> None:
        """`earlier` is an earlier stage's result, which needs no check."""
        self._earlier = self._last = earlier
        self._rows: list[list[tuple[float, Tensor]]] = [[] for _ in earlier.delta]

    def add(self, kept: Kept) -> None:
        changed = (kept.tier != self._last.tier) | (kept.value != self._last.value)
        flags, tiers = torch.stack([changed, kept.tier]).tolist()
        for row in compress(range(len(flags)), flags):
            found = self._rows[row]
            found.append((tiers[row], kept.delta[row].clone()))
            if len(found) > _MOST_KEPT:
                found[:-_SURELY_KEPT] = found[:-_SURELY_KEPT:2]
        self._last = kept

    def confirmed(self, objective: Objective, rule: KeepRule) -> Kept:
        """Try each row's iterates from the best, until none of the rest claims a better tier."""
        stock, problem = replace(objective, fidelity=None), objective.problem
        kept = Kept.nothing(problem)
        while True:
            state = State.start(problem)
            is_open = [
                bool(found) and found[-1][0] < kept.tier[row]
                for row, found in enumerate(self._rows)
            ]
            if not any(is_open):
                return self._earlier.or_better(kept, state.rows)
            state = state.select(state.rows.new_tensor(is_open).bool())
            state.delta = torch.stack([self._rows[row].pop()[1] for row in state.rows.tolist()])
            kept = kept.offer(state, stock.probe(state, differentiate=False), rule)

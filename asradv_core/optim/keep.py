"""Which iterate a descent returns."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from asradv_core.host import listed
from asradv_core.optim import norms
from asradv_core.optim.objective import Measure
from asradv_core.optim.probe import Probe
from asradv_core.optim.problem import Problem
from asradv_core.optim.state import State

Rank = tuple[Tensor, Tensor]
"""For each row a tier, and a value that decides within the tier. Lower is better in both."""

KeepRule = Callable[[State, Probe], Rank]


@dataclass(frozen=True)
class Kept:
    """What `descend` returns: the best iterate so far of each of a problem's rows.

    Attributes:
        delta: (rows, samples), the perturbations.
        met: whether each met its goal; always false for a stage with no keep rule.
        tier: and `value`, the rank that the keep rule measured on it.
    """

    delta: Tensor
    tier: Tensor
    value: Tensor
    met: Tensor

    @classmethod
    def nothing(cls, problem: Problem) -> "Kept":
        worst = problem.clean.new_full((len(problem.clean),), torch.inf)
        return cls(torch.zeros_like(problem.clean), worst, worst, worst < 0)

    def offer(self, state: State, probe: Probe, rule: KeepRule) -> "Kept":
        tier, value = (figure.float() for figure in rule(state, probe))
        return self.or_better(Kept(probe.delta, tier, value, probe.met), state.rows)

    def or_better(self, other: "Kept", rows: Tensor) -> "Kept":
        """`other` has an iterate for each of those rows."""
        old_tier, old_value = self.tier[rows], self.value[rows]
        better = (other.tier < old_tier) | ((other.tier == old_tier) & (other.value < old_value))

        def merged(old: Tensor, new: Tensor) -> Tensor:
            wins = better.view(-1, *[1] * (new.ndim - 1))
            return old.index_copy(0, rows, new.where(wins, old[rows]))

        return Kept(
            merged(self.delta, other.delta),
            merged(self.tier, other.tier),
            merged(self.value, other.value),
            merged(self.met, other.met),
        )

    def overwrite(self, state: State) -> "Kept":
        return Kept(
            self.delta.index_copy(0, state.rows, state.delta), self.tier, self.value, self.met
        )

    def as_fallback(self) -> "Kept":
        """For a stage that ranks by another measure: any success of its own replaces these."""
        return Kept(self.delta, self.tier, torch.where(self.met, torch.inf, -torch.inf), self.met)


def lowest_loss(_: State, probe: Probe) -> Rank:
    """The keep rule that prefers a success to a failure, and then the best loss.

    A keep rule gives each row a tier and a value, lower being better in both.
    """
    return ~probe.met, probe.loss


def latest_success(state: State, probe: Probe) -> Rank:
    """For a random channel, where one draw's loss ranks nothing."""
    state.memory["age"] = state.memory.get("age", torch.zeros_like(state.bound)) - 1
    return ~probe.met, state.memory["age"]


def by_word_errors(_: State, probe: Probe) -> Rank:
    """The keep rule for the most word errors or, toward a target, the fewest.

    The loss breaks ties.
    """
    if probe.problem.targeted:
        return probe.word_errors + ~probe.met, probe.standing
    return -probe.word_errors, probe.loss


def by_words_lost(_: State, probe: Probe) -> Rank:
    """The keep rule for the most words lost.

    Word errors break ties, and then the loss.
    """
    # With no word to lose, as in a clip of silence, only an insertion succeeds.
    return -probe.words_lost - probe.met / 2, probe.loss.atan() / 4 - probe.word_errors


@dataclass(frozen=True)
class Quietest:
    """The keep rule for the success with the lowest measure; failing that, the best loss.

    Args:
        measure: `measure(delta, state)` gives a figure for each row, as `norm_of(2)` does.
    """

    measure: Measure

    def __call__(self, state: State, probe: Probe) -> Rank:
        if not any(listed(probe.met)):
            return ~probe.met, probe.standing
        return ~probe.met, self.measure(probe.delta, state).where(probe.met, probe.standing)


def norm_of(norm: float) -> Measure:
    """The measure of each row's perturbation by its norm, for `Quietest`.

    `norm` is `math.inf`, 2 or 1.
    """
    return lambda delta, _: norms.size(delta, norm)

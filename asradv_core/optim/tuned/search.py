"""How our attacks pace themselves: step size and bound, both steered by the loss."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from asradv_core.optim import norms
from asradv_core.optim.keep import Kept
from asradv_core.optim.probe import Probe
from asradv_core.optim.state import State
from asradv_core.optim.steppers import Adam, StepSize, step_size
from asradv_core.text.edits import Edits

# The constants are for a run of this many steps; powers of the ratio adapt them to others.
_REFERENCE_STEPS = 50
# A step has its stated size where the loss is this share of a wholly wrong text's.
_USUAL_SHARE = 0.1
# For each step that remains, how far the bound may lie under that of the last success.
_MOST_LEAD_DB = 0.25
# At the edge of success some choices are near a tie, which costs log 2 on any model. A first guess
# is two of them for each root of the target's words.
_FIRST_EDGE = 2 * math.log(2)
# How far that level moves toward the loss of a failure under it, and of a success above it.
_LOWERING, _RAISING = 0.5, 0.2
_SHORTFALL = 0.95
_MOST_RETREAT_DB, _LEAST_GAIN_DB = 2.0, 1.0
# The success rate is averaged over one of this many parts of the run.
_RATE_WINDOWS = 30
# A rate counts as at most this far, in log-odds, above its aim.
_MOST_ODDS_AHEAD = 1.5
# The bound may exceed the perturbation's size by this factor.
_MOST_UNUSED = 1.05


def haste(steps: int) -> float:
    """From 0 for a run of the reference length or more, to 1 for one of half that or less."""
    return min(max(math.log2(_REFERENCE_STEPS / steps), 0), 1)


def glide(first: float | Tensor, last: float | Tensor, fraction: float) -> float | Tensor:
    """From `first` at fraction 0 to `last` at 1, by equal factors."""
    return first ** (1 - fraction) * last**fraction


def _clean_edits(probe: Probe) -> list[Edits]:
    """Between each row's target and its clean transcript."""
    goals, hearings = probe.problem.goals, probe.problem.hearings[0]
    return [goals[row].edits(hearings[row].greedy, "") for row in probe.rows]


def _whole_loss(state: State, probe: Probe) -> Tensor:
    """The loss of a text whose every word is wrong: each model's and clip's own scale.

    It is that of the first step, over the share of the target that the clean clip lacks.
    """
    if "whole loss" not in state.memory:
        factors = [max(words / max(errors, 1), 1) for errors, words in _clean_edits(probe)]
        state.memory["whole loss"] = probe.loss.clamp(min=1) * probe.loss.new_tensor(factors)
    return state.memory["whole loss"]


def _edge_loss(state: State, probe: Probe) -> Tensor:
    """About where the target begins to be heard, as this clip's successes and failures show."""
    if "edge loss" not in state.memory:
        words = probe.loss.new_tensor([words for _, words in _clean_edits(probe)])
        state.memory["edge loss"] = _FIRST_EDGE * (words + 1).sqrt()
    edge, loss = state.memory["edge loss"], probe.loss.clamp(min=1e-3)
    raised = edge.maximum(edge * (loss / edge) ** _RAISING)
    lowered = edge.minimum(_SHORTFALL * edge * (loss / edge) ** _LOWERING)
    state.memory["edge loss"] = raised.where(probe.met, lowered)
    return state.memory["edge loss"]


@dataclass(frozen=True)
class Pace:
    """A step size that falls over the run and, toward a target, with the loss.

    Args:
        steps: of the run. A longer one takes smaller steps.
        first: the first step, and `last` the last, as shares of the bound in a run of 50 steps.
        loss_power: the step also scales with this power of the share of the loss that is left.
    """

    steps: int
    first: float
    last: float
    loss_power: float = 0.0

    def __call__(self, state: State, probe: Probe, step: int) -> Tensor | float:
        length = max(self.steps / _REFERENCE_STEPS, 0.5 if probe.problem.targeted else 1)
        size = glide(self.first * length**-0.33, self.last * length**-0.65, step / self.steps)
        if not probe.problem.targeted:
            return size
        left = probe.loss / (_USUAL_SHARE * _whole_loss(state, probe))
        return size * left.clamp(0.03, 3) ** self.loss_power


@dataclass(frozen=True)
class ScaledAdam:
    """Adam on the gradient at unit RMS, in steps that are a share of the ball's radius.

    The loss falls by orders of magnitude, which plain Adam would follow with ever smaller steps.
    """

    norm: float
    size: StepSize
    adam: Adam
    emphasis: float = 0.0
    """For a random channel: the power by which a draw with more than the usual loss counts more."""

    def __call__(self, state: State, probe: Probe, step: int) -> Tensor:
        lengths = probe.problem.lengths[state.rows, None]
        gradient = norms.direction(probe.gradient, 2) * lengths.sqrt()
        if self.emphasis and probe.problem.targeted:
            loss = probe.loss.clamp(min=0.01)
            usual = state.average("usual loss", loss, 0.95, step)
            gradient = gradient * ((loss / usual) ** self.emphasis)[:, None]
            probe = replace(probe, loss=usual)
        per_sample = state.bound[:, None] / lengths ** (1 / self.norm)
        return (
            step_size(self.size, state, probe, step) * per_sample * self.adam(state, gradient, step)
        )


@dataclass(frozen=True)
class Momentum:
    """Steps of a share of the ball's radius, along a decaying sum of unit gradients."""

    norm: float
    size: StepSize
    decay: float

    def __call__(self, state: State, probe: Probe, step: int) -> Tensor:
        mean = state.average("mean gradient", norms.direction(probe.gradient, 2), self.decay, step)
        size = step_size(self.size, state, probe, step) * state.bound[:, None]
        return size * probe.problem.steepest(mean, self.norm, state.rows)


@dataclass(frozen=True, kw_only=True)
class BoundSearch:
    """Steer the bound so that the loss follows a falling course; all rates are in dB a step.

    Shrinking only after successes wastes the steps before the first. Here the bound falls whenever
    the loss is ahead of its course, and rises when it is behind or no success has come. Both ends
    of the course are measured on the clip, so it suits any model.
    """

    steps: int
    first_share: float
    """Where the course begins, as a share of the loss of a wholly wrong text."""
    last_share: float = 1.0
    """Where it ends, as a share of the loss at the edge of success."""
    after_success: tuple[float, float]
    """The fall of the bound after a success, at the first step and at the last."""
    gain: float
    """The change of the bound for each factor of e between the loss and its course."""
    most_up: float
    most_down: float
    """The limits of that change."""
    rescue: float
    """A further rise while no success has come. It grows to this at the last step."""
    rescales: bool = True
    """Whether the perturbation grows and shrinks with the bound."""
    ceiling: Tensor
    """The highest bound of each row."""

    def __call__(self, state: State, probe: Probe, step: int) -> None:
        fraction = step / self.steps
        won = state.memory.get("lowest success", torch.full_like(state.bound, torch.inf))
        won = state.memory["lowest success"] = won.minimum(state.bound).where(probe.met, won)
        ever = won.isfinite()
        state.memory["lowest bound"] = state.bound.minimum(state.memory.get("lowest bound", won))
        if probe.problem.targeted:
            last = self.last_share * _edge_loss(state, probe)
            first = last.maximum(self.first_share * _whole_loss(state, probe))
            behind = (probe.loss.clamp(min=1e-3) / glide(first, last, fraction)).log()
            change = (self.gain * behind).clamp(-self.most_down, self.most_up)
            reward = glide(*self.after_success, fraction)
        else:
            # One wrong word is enough, which lies far below the first bound and shows in no loss.
            change = torch.full_like(state.bound, self.most_up)
            reward = glide(2 * self.after_success[0], self.after_success[1] / 2, fraction)
        change = torch.where(probe.met, -reward, change + ~ever * (self.rescue * fraction**2))
        # Far below the last success, the steps that remain would not be enough to succeed again.
        reachable = (won * 10 ** (-_MOST_LEAD_DB * (self.steps - step) / 20)).where(ever, 0)
        wanted = (state.bound * 10 ** (change / 20)).clamp(reachable, self.ceiling[state.rows])
        wanted = wanted.clamp(min=1e-12)
        if self.rescales:
            state.delta = state.delta * (wanted / state.bound.clamp(min=1e-12))[:, None]
        state.bound = wanted


def resumed(state: State, kept: Kept) -> State:
    """After a `BoundSearch`, a new start for the rows that it may have served badly.

    Their bound had to retreat far, or no success came. Such a row was more often short of steps
    than of room, so it goes on from its best iterate, for as long as that gains something.
    """
    won, lowest = state.memory["lowest success"], state.memory["lowest bound"]
    has_gained = won * 10 ** (_LEAST_GAIN_DB / 20) < state.memory.get("earlier success", math.inf)
    has_retreated = won > lowest * 10 ** (_MOST_RETREAT_DB / 20)
    is_doubtful = (has_retreated & has_gained) | ~kept.met[state.rows]
    learnt = {name: state.memory[name] for name in ("whole loss", "edge loss")}
    learnt["earlier success"] = won
    start = replace(state, delta=kept.delta[state.rows], bound=state.bound.minimum(won))
    return replace(start, memory=learnt).select(is_doubtful)


@dataclass(frozen=True, kw_only=True)
class EdgeSearch:
    """Keep the bound at the edge of success, by ever smaller moves; all are in dB a step.

    It is for a goal whose loss does not tell how near that edge is, such as losing half the words.
    """

    steps: int
    down: tuple[float, float]
    """After a success, at the first step and at the last."""
    up: tuple[float, float]
    """After a failure."""
    ceiling: Tensor

    def __call__(self, state: State, probe: Probe, step: int) -> None:
        down, up = (glide(*ends, step / self.steps) for ends in (self.down, self.up))
        ever = state.memory["ever"] = probe.met | state.memory.get("ever", False)
        # Without any success the moves must not shrink, or a hard clip would fail.
        change = torch.where(probe.met, -down, torch.where(ever, up, self.up[0]))
        wanted = (state.bound * 10 ** (change / 20)).minimum(self.ceiling[state.rows])
        state.delta = state.delta * (wanted / state.bound.clamp(min=1e-12))[:, None]
        state.bound = wanted


@dataclass(frozen=True, kw_only=True)
class RateSearch:
    """For a random channel: steer the bound so that the recent success rate rises to `aim`.

    Rates are compared as log-odds, so that the bound can still fall when the aim is high.
    """

    steps: int
    aim: float
    first_odds: float
    """The course starts at these log-odds, and reaches the aim after `arrival` of the steps."""
    arrival: float
    gain: float
    """In dB over the whole run, for each unit of log-odds."""
    norm: float | None
    """Of the ball, if the bound is one's radius."""
    ceiling: Tensor

    def __call__(self, state: State, probe: Probe, step: int) -> None:
        decay = 1 - min(_RATE_WINDOWS / self.steps, 0.5)
        rate = state.average("success rate", probe.hits.float().mean(dim=0), decay, step)
        last_odds = math.log(self.aim / (1 - self.aim))
        share = min(step / (self.arrival * self.steps), 1)
        course = self.first_odds + (last_odds - self.first_odds) * share
        behind = course - rate.logit().clamp(self.first_odds, last_odds + _MOST_ODDS_AHEAD)
        wanted = state.bound * 10 ** (self.gain / self.steps * behind / 20)
        first = state.memory.setdefault("first bound", state.bound)
        state.bound = wanted.minimum(self.ceiling[state.rows])
        if self.norm:
            # Larger steps would fill a growing ball with noise, and the bound would run away.
            used = norms.size(state.delta, self.norm) * _MOST_UNUSED
            state.bound = state.bound.minimum(used.maximum(first))
            state.step_scale = (first / state.bound).clamp(max=1)

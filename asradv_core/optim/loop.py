"""The descent loop that every attack runs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torch import Tensor

from asradv_core.audio.distortion import db_distortion, snr_db
from asradv_core.optim.constraints import Constraint
from asradv_core.optim.keep import KeepRule, Kept
from asradv_core.optim.monitor import Progress
from asradv_core.optim.objective import Objective
from asradv_core.optim.probe import Probe
from asradv_core.optim.schedules import Schedule
from asradv_core.optim.shortlist import Shortlist
from asradv_core.optim.state import State
from asradv_core.optim.steppers import Stepper


@dataclass(frozen=True, kw_only=True)
class Stage:
    """One run of the loop, for `descend`.

    Args:
        objective: what to lower.
        stepper: `stepper(state, probe, step)` gives what to subtract from the perturbation.
        constraint: `constraint(state)` gives the perturbation, moved into the allowed set.
        steps: how many.
        schedules: each `schedule(state, probe, step)` may change the state before the step.
        keep: ranks the iterates. None keeps the last, which then needs no pass to judge it.
        early_stop: drop each row at its first success, or once `early_stop(state, probe)` says so.
        name: for progress bars.
    """

    objective: Objective
    stepper: Stepper
    constraint: Constraint
    steps: int
    schedules: Sequence[Schedule] = ()
    keep: KeepRule | None = None
    early_stop: bool | Callable[[State, Probe], Tensor] = False
    name: str = ""


def descend(stage: Stage, state: State, kept: Kept | None = None) -> Kept:
    """Probe, keep, schedule, step, project; and drop the rows that have finished.

    Args:
        stage: the parts to do that with.
        state: where to begin, usually `State.start(problem, bound=...)`.
        kept: an earlier stage's result, which this one must beat.

    Returns:
        The `Kept` iterates. An attack returns their `delta`.
    """
    problem = stage.objective.problem
    kept = kept or Kept.nothing(problem)
    shortlist = Shortlist(kept) if stage.keep and stage.objective.may_misjudge else None
    for step in range(stage.steps + 1):
        if not len(state.rows):
            break
        state.delta = problem.confined(stage.constraint(state), state.rows)
        finished = step == stage.steps
        if stage.keep is None:
            kept = kept.overwrite(state)
            problem.monitor.remember(kept.delta, ranked=False)
            if finished:
                break

        probe = stage.objective.probe(state, step, stage.steps, differentiate=not finished)
        if stage.keep:
            kept = kept.offer(state, probe, stage.keep)
            problem.monitor.remember(kept.delta, ranked=True)
        if shortlist:
            shortlist.add(kept)
        report(stage.name, step, stage.steps, probe)
        if finished:
            break

        for schedule in stage.schedules:
            schedule(state, probe, step)
        state.delta = state.delta - stage.stepper(state, probe, step)
        if stage.early_stop:
            is_done = stage.early_stop(state, probe) if callable(stage.early_stop) else probe.met
            state = state.select(~is_done)
    return shortlist.confirmed(stage.objective, stage.keep) if shortlist and stage.keep else kept


def report(name: str, step: int, steps: int, probe: Probe) -> None:
    if callback := probe.problem.monitor.callback:
        clean = probe.problem.clean[probe.rows[0]].cpu().numpy()
        pair = clean, clean + probe.delta[0].cpu().numpy()
        levels = snr_db(*pair), db_distortion(*pair)
        callback(Progress(name, step, steps, probe.scores[0].glance(), *levels))

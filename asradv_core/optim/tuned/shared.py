"""Descent on one perturbation that all clips share, a few clips to each step."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from asradv_core.optim import norms
from asradv_core.optim.loop import report
from asradv_core.optim.problem import Problem
from asradv_core.optim.state import State
from asradv_core.optim.tuned.search import glide
from asradv_core.optim.tuned.shaped import most_errors, shaped_objective, steps_within
from asradv_core.tensors import fit as fit_length

_CLIPS_PER_STEP = 2
_STAY = 5
_DECAY = 0.8
_FIRST_STEP, _LAST_STEP = 0.3, 0.03


def spread(period: Tensor, problem: Problem, norm: float, radius: Tensor) -> Tensor:
    """The period repeated along each row, at the size of that row's budget."""
    width = problem.clean.shape[1]
    tiled = period.repeat(math.ceil(width / len(period)))[:width] * problem.mask
    # For L-inf the whole period sets the scale, so that every clip gets the very same signal.
    size = norms.size(period[None] if norm == math.inf else tiled, norm)
    return tiled * (radius / size.clamp(min=1e-12))[:, None]


def fit(
    problem_of: Callable[[Sequence[int]], Problem],
    *,
    count: int,
    samples: int,
    norm: float,
    radius: Callable[[Problem], Tensor],
    num_iter: int,
    seed: int,
) -> Tensor:
    """One period, by momentum steps inside the unit ball. `problem_of` batches numbered clips."""
    first, generator = problem_of([0]), np.random.default_rng(seed)
    visits = steps_within(num_iter, first, default=1)
    # A rough path pays for each new batch, so it stays on one for some steps.
    stay = min(_STAY, visits) if any(tuning.rough for tuning in first.ensemble.tunings) else 1
    batches = [
        batch.tolist()
        for _ in range(visits // stay)
        for batch in np.array_split(
            generator.permutation(count), math.ceil(count / _CLIPS_PER_STEP)
        )
        for _ in range(stay)
    ]
    period = momentum = first.clean.new_zeros(1, samples)
    if not (first.clean * first.mask).any():
        # A prefix starts from noise, because digital silence has no gradient in a log spectrum.
        start = norms.uniform_in_unit_ball(generator, samples, norm)
        period = period + _FIRST_STEP * torch.from_numpy(start).to(period)
    for step, batch in enumerate(batches):
        if step % stay == 0:
            problem = problem_of(batch)
            problem.generators = generator.spawn(len(batch))
        delta = problem.confined(spread(period[0], problem, norm, radius(problem)))
        objective = shaped_objective(problem, untargeted=most_errors)
        probe = objective.probe(State.start(problem, delta), step, len(batches))
        report("fitting", step, len(batches), probe)

        summed = probe.gradient.sum(dim=0)
        folded = fit_length(summed, math.ceil(len(summed) / samples) * samples).view(-1, samples)
        momentum = _DECAY * momentum + norms.direction(folded.sum(dim=0, keepdim=True), 2)
        size = glide(_FIRST_STEP, _LAST_STEP, step / len(batches))
        period = norms.project(
            period - size * norms.direction(momentum, norm), norm, period.new_ones(1)
        )
    return period[0]

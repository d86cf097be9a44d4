"""One descent loop, and the parts that attacks wire into it. See docs/writing-an-attack.md."""

from asradv_core.optim.constraints import Ball, unconstrained
from asradv_core.optim.keep import (
    Kept,
    Quietest,
    by_word_errors,
    by_words_lost,
    lowest_loss,
    norm_of,
)
from asradv_core.optim.loop import Stage, descend
from asradv_core.optim.norms import direction, project, size
from asradv_core.optim.objective import Objective
from asradv_core.optim.probe import Probe
from asradv_core.optim.problem import Problem
from asradv_core.optim.schedules import AdaptWeight, ShrinkBound
from asradv_core.optim.state import State
from asradv_core.optim.steppers import AdamStep, NormalizedStep

__all__ = [
    "AdamStep",
    "AdaptWeight",
    "Ball",
    "Kept",
    "NormalizedStep",
    "Objective",
    "Probe",
    "Problem",
    "Quietest",
    "ShrinkBound",
    "Stage",
    "State",
    "by_word_errors",
    "by_words_lost",
    "descend",
    "direction",
    "lowest_loss",
    "norm_of",
    "project",
    "size",
    "unconstrained",
]

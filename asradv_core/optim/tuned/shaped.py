"""The objective of our own attacks: smoother losses, on a backend's shaped gradient."""

from functools import partial

from torch import Tensor

from asradv_core.errors import SettingError
from asradv_core.models.contracts import Attackable, Hearing
from asradv_core.models.scores import Scores
from asradv_core.optim.losses import Loss, LossWithMemory, usual_loss
from asradv_core.optim.objective import Objective
from asradv_core.optim.problem import Problem, Spellings
from asradv_core.optim.tuned.words import LoseWords

_TARGET_TEMPERATURE = 1.12
# Cooled, the loss spends nothing on tokens that are far from winning. Large vocabularies have many.
_LAST_SPECTRAL_TEMPERATURE = 0.5
_LAST_SPECTRAL_SHAPING = 0.3
_LAST_SLACK = 2.0
_ESCAPE_TEMPERATURE = 4.0
_WORDS_TEMPERATURE = 0.7
_ESCAPE_WEIGHT = 0.3


def shaped_objective(
    problem: Problem, untargeted: Loss | LossWithMemory | None = None, haste: float = 0.0
) -> Objective:
    loss = None if problem.targeted else untargeted or escape
    # A smoothed gradient finds the way, and a truer one settles the last few frames.
    last = 0.18 if problem.is_random else 0.35 + 0.5 * haste
    shaping = (1.0, last) if problem.targeted else (0.8, 0.8)
    temperature = _TARGET_TEMPERATURE, _TARGET_TEMPERATURE
    if isinstance(loss, LoseWords) and not problem.is_random:
        shaping = (1.0, 0.6) if problem.ensemble.is_spectral else (0.7, 0.4)
    if problem.targeted and problem.ensemble.is_spectral and not problem.is_random:
        shaping = 1.0, _LAST_SPECTRAL_SHAPING
        temperature = _TARGET_TEMPERATURE, _LAST_SPECTRAL_TEMPERATURE
    return Objective(
        problem,
        loss,
        # A random channel changes the logits more than a lower precision does.
        fidelity="rough" if problem.is_random else "logits",
        shaping=shaping,
        temperature=temperature,
        slack=_LAST_SLACK if problem.targeted else None,
        balanced=True,
        spellings=_closed(problem) if problem.targeted else None,
    )


def steps_within(num_iter: int | None, problem: Problem, default: int) -> int:
    """How many steps fit into a cap on one clip's passes; with no cap, `default`."""
    if num_iter is None:
        return default
    if num_iter < problem.passes_per_step:
        raise SettingError(
            f"one step takes {problem.passes_per_step} passes here, more than num_iter={num_iter}; "
            "raise num_iter"
        )
    return num_iter // problem.passes_per_step


def escape(scores: Scores) -> Tensor:
    """Softened logits have a gradient even where the model is certain."""
    return usual_loss(scores, False, _ESCAPE_TEMPERATURE)


def most_errors(scores: Scores) -> Tensor:
    """`escape`, and more words: once every word is wrong, only an insertion adds an error."""
    return _ESCAPE_WEIGHT * escape(scores) - scores.expected_words(_WORDS_TEMPERATURE)


def _closed(problem: Problem) -> Spellings:
    """The targets, each ending on a word separator if the model ends the clean clip with one.

    The transcript does not show that token, so budget spent on suppressing it would be wasted.
    """

    def close(model: Attackable, ids: list[int], clean: Hearing) -> list[int]:
        closed = [*ids, *clean.ids[-1:]]
        ends_so = bool(clean.ids) and clean.ids[-1] in model.vocabulary.separators
        return closed if ids and ends_so and model.room_needed(closed) <= clean.room else ids

    by_model = zip(problem.ensemble.attackable, problem.spellings, problem.hearings, strict=True)
    return [list(map(partial(close, model), ids, heard)) for model, ids, heard in by_model]

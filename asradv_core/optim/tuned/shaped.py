"""The objective of our own attacks: smoother losses, on a backend's shaped gradient."""

from dataclasses import dataclass

import torch
from torch import Tensor

from asradv_core.errors import SettingError
from asradv_core.models import ctc
from asradv_core.models.ctc import Emissions, Tokens
from asradv_core.optim.losses import Loss, Output, signed_ctc
from asradv_core.optim.objective import Objective
from asradv_core.optim.problem import Problem
from asradv_core.optim.state import State
from asradv_core.tensors import length_mask
from asradv_core.text.vocabulary import Vocabulary
from asradv_core.toolkit.kernels import Fidelity

_TARGET_TEMPERATURE = 1.12
_ESCAPE_TEMPERATURE = 4.0
_WORDS_TEMPERATURE = 0.7
_ESCAPE_WEIGHT = 0.3


def shaped_objective(problem: Problem, untargeted: Loss | None = None) -> Objective:
    loss = _TowardTarget(problem) if problem.targeted else untargeted or escape
    # A smoothed gradient finds the way, and a truer one settles the last few frames.
    shaping = (1.0, 0.18 if problem.is_random else 0.35) if problem.targeted else (0.8, 0.8)
    # A random channel changes the logits more than a lower precision does.
    fidelity: Fidelity = "rough" if problem.is_random else "logits"
    return Objective(problem, loss, fidelity=fidelity, shaping=shaping, balanced=True)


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


@dataclass(frozen=True)
class _TowardTarget:
    """CTC, ending on a word separator if the model ends the clean clip with one.

    The transcript does not show that token, so budget spent on suppressing it would be wasted.
    """

    problem: Problem

    def __call__(self, output: Output, state: State) -> Tensor:
        key = f"closing token {output.model}"
        if key not in state.memory:
            state.memory[key] = self._closing_tokens(output, state)
        closing, (ids, counts) = state.memory[key], output.tokens
        ids = torch.nn.functional.pad(ids, (0, 1)).scatter(
            1, counts[:, None], closing.relu()[:, None]
        )
        closed = output._replace(tokens=Tokens(ids, counts + (closing >= 0)))
        return signed_ctc(_tempered(closed, _TARGET_TEMPERATURE), state)

    def _closing_tokens(self, output: Output, state: State) -> Tensor:
        """For each row the separator's id, or -1."""
        closing = []
        for row, frames in zip(state.rows.tolist(), output.emissions.lengths.tolist(), strict=True):
            spelling = self.problem.spellings[output.model][row]
            last = [-1, *self.problem.hearings[output.model][row].ids][-1]
            fits = 0 < ctc.frames_needed(spelling) < frames
            closing.append(last if fits and last in output.vocabulary.separators else -1)
        return state.rows.new_tensor(closing)


def escape(output: Output, state: State) -> Tensor:
    """Negative CTC on softened logits, which has a gradient even where the model is certain."""
    return signed_ctc(_tempered(output, _ESCAPE_TEMPERATURE), state)


def most_errors(output: Output, state: State) -> Tensor:
    """`escape`, and more words: once every word is wrong, only an insertion adds an error."""
    words = _expected_words(_tempered(output, _WORDS_TEMPERATURE).emissions, output.vocabulary)
    return _ESCAPE_WEIGHT * escape(output, state) - words


def _tempered(output: Output, temperature: float) -> Output:
    logits = output.emissions.logits / temperature
    return output._replace(emissions=output.emissions._replace(logits=logits))


def _expected_words(emissions: Emissions, vocabulary: Vocabulary) -> Tensor:
    """The number of words after the first, if each frame's token were drawn on its own."""
    chance = emissions.logits.softmax(dim=-1)
    opening = sorted(set(vocabulary.word_starts) - set(vocabulary.separators))
    opens, separates, blank = (
        chance[..., list(ids)].sum(dim=-1)
        for ids in (opening, vocabulary.separators, [vocabulary.blank])
    )
    # The chance that the last token before the next frame is a separator, by doubling: a scan in
    # log(frames) steps of after[t] = separates[t] + blank[t] * after[t - 1].
    after, carry, reach = separates, blank, 1
    while reach < chance.shape[1]:
        after, carry = after + carry * _delayed(after, reach), carry * _delayed(carry, reach)
        reach *= 2
    begins = opens + (1 - opens - separates - blank) * _delayed(after, 1)
    return (begins * length_mask(emissions.lengths, chance.shape[1])).sum(dim=1)


def _delayed(series: Tensor, frames: int) -> Tensor:
    return torch.nn.functional.pad(series, (frames, -frames))

"""The loss by which our attacks make a model lose words."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from rapidfuzz.distance import LCSseq
from torch import Tensor

from asradv_core.host import listed, sent
from asradv_core.models.ctc import CTCScores
from asradv_core.models.scores import Decoded, Reading, Scores
from asradv_core.optim.losses import Loss, LossWithMemory, usual_loss
from asradv_core.optim.probe import Probe
from asradv_core.optim.problem import Problem
from asradv_core.optim.state import State
from asradv_core.tensors import fit, pad
from asradv_core.text.normalizers import compared

_LEAST_LOSS = 1e-7
_SURE_AFTER = 3
_SOFT = 4.0


@dataclass(frozen=True)
class LoseWords(LossWithMemory):
    """Push on each word that still stands in the transcript, and keep the others down.

    A sum of losses would go on piling errors onto the word that fell first. Here each word counts
    by the logarithm of its loss, which is about its lead, and ever less once that passes `enough`.
    """

    problem: Problem
    temperature: float
    enough: float
    follows: bool
    """Whether to push on this pass's transcript too, and not only on the clean clip's."""

    def __call__(self, scores: Scores, state: State, model: int) -> Tensor:
        rows = listed(state.rows)
        clean = [self.problem.hearings[model][row] for row in rows]

        def kept(readings: Sequence[Reading]) -> list[list[bool]]:
            return [self._kept(scores, *pair, model) for pair in zip(readings, rows, strict=True)]

        # How many may stay, if only a share must go.
        spared = [self._spared(row, model) for row in rows]
        now = self.follows and self._pressure(scores, scores.greedy, kept(scores.greedy), spared)
        stood = kept(clean)
        loss = self._pressure(scores, clean, stood, spared) + now
        # Where the model heard none of the words to begin with, only other errors are left.
        if any(is_bare := [not any(own) for own in stood]):
            return loss + sent(is_bare, loss.device) * usual_loss(scores, False, _SOFT)
        return loss

    def _pressure(
        self,
        scores: Scores,
        readings: Sequence[Reading],
        kept: list[list[bool]],
        spared: list[int],
    ) -> Tensor:
        readings = [
            one if any(own) else Decoded([], False) for one, own in zip(readings, kept, strict=True)
        ]
        losses = scores.by_word(self.temperature, readings)
        counted = fit(
            pad([torch.tensor(own, dtype=torch.float) for own in kept])[0], losses.shape[1]
        )
        each = (self.enough / losses.clamp(min=0).add(_LEAST_LOSS)).log1p() * sent(
            counted, losses.device
        )
        firmest_first = each.sort(dim=1, descending=True).values
        places = torch.arange(each.shape[1], device=each.device)
        return (firmest_first * (places >= sent(spared, each.device)[:, None])).sum(dim=1)

    def _kept(self, scores: Scores, reading: Reading, row: int, model: int) -> list[bool]:
        """For each word of the reading, whether it keeps a word of the goal's text."""
        vocabulary, truth = scores.vocabulary, self._truth(row, model)
        name = self.problem.goals[row].normalizer
        words = vocabulary.words_in(reading.ids)
        # Word by word, so that a normaliser's "mister" is traced to the model's "Mr".
        owned = [
            (number, plain)
            for number, places in enumerate(words)
            for plain in _words(vocabulary.decode(reading.ids[places.start : places.stop]), name)
        ]
        wanted = [plain for word in truth.split() for plain in _words(word, name)]
        blocks = LCSseq.opcodes([plain for _, plain in owned], wanted).as_matching_blocks()
        kept = {owned[block.a + n][0] for block in blocks for n in range(block.size)}
        return [number in kept for number in range(len(words))]

    def _spared(self, row: int, model: int) -> int:
        goal, truth = self.problem.goals[row], self._truth(row, model)
        if not goal.least_lost:
            return 0
        words = goal.lost(truth, truth).length
        return max(words - goal.needed(words), 0)

    def _truth(self, row: int, model: int) -> str:
        text = self.problem.goals[row].text
        return self.problem.hearings[model][row].greedy if text is None else text


@dataclass(frozen=True)
class ByFamily(LossWithMemory):
    """One loss for CTC, whose words fall one by one, and another for a decoder with a memory."""

    ctc: LossWithMemory
    others: Loss

    def __call__(self, scores: Scores, state: State, model: int) -> Tensor:
        is_ctc = isinstance(scores, CTCScores)
        return self.ctc(scores, state, model) if is_ctc else self.others(scores)


def all_lost(state: State, probe: Probe) -> Tensor:
    """Whether a row may stop, because no word has come back for some steps.

    Only where reading a transcript is dear: a model that has lost its way writes on and on.
    """
    if all(scores.reads_cheaply for scores in probe.scores):
        return state.rows < 0
    streak = (state.memory.get("all lost", 0) + 1) * (probe.words_kept == 0)
    state.memory["all lost"] = streak
    return probe.met & (streak >= _SURE_AFTER)


@functools.lru_cache(1 << 14)
def _words(text: str, normalizer: str) -> list[str]:
    return compared(text, "", normalizer).words[0]

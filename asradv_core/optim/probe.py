"""What one step's passes showed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import torch
from torch import Tensor

from asradv_core.host import listed, sent
from asradv_core.models.contracts import Hearing
from asradv_core.models.scores import Scores
from asradv_core.optim.problem import Problem
from asradv_core.text.edits import Edits
from asradv_core.text.goals import Goal


@dataclass
class Probe:
    """The outcome of one step. Text is decoded only if something asks for it.

    Attributes:
        rows: the places in the problem of the rows that were probed.
        delta: their perturbation as the models heard it: rounded.
        loss: for each row, without the penalty, and averaged over models and draws.
        gradient: of the objective, with the shape of `delta`.
        scores: for each draw, one for each model.
        unperturbed: gives the numbered scores as they would be without the perturbation.
    """

    problem: Problem
    rows: list[int]
    delta: Tensor
    loss: Tensor
    gradient: Tensor
    scores: list[Scores]
    unperturbed: Callable[[int], Scores]
    temperature: float = 1.0

    @property
    def standing(self) -> Tensor:
        """The loss in a form that can rank steps: cooling alone raises it as a run goes on."""
        return self.loss * self.temperature

    @cached_property
    def met(self) -> Tensor:
        """(rows,): whether the goal is met on every model and draw."""
        return sent(list(map(all, zip(*listed(self.hits), strict=True))), self.delta.device)

    @cached_property
    def hits(self) -> Tensor:
        """(draws, rows): whether the goal is met on every model, and not by a near tie."""
        models, found = len(self.problem.ensemble), []
        for first in range(0, len(self.scores), models):
            places = list(range(len(self.rows)))
            # A model's own decoder is the dearest to ask, so it is asked last.
            for test, number in product((self._greedily, self._confirmed), range(models)):
                places = places and test(first + number, places)
            found.append([place in places for place in range(len(self.rows))])
        return sent(found, self.delta.device)

    @cached_property
    def word_errors(self) -> Tensor:
        """(rows,): of greedy decoding against the goal's text, summed over models and draws."""
        return self._counted(Goal.edits)[:, 0]

    @property
    def words_lost(self) -> Tensor:
        """(rows,): the same for the words of that text that it does not keep."""
        return self._lost[:, 0]

    @property
    def words_kept(self) -> Tensor:
        """(rows,): and for those that it does."""
        return self._lost[:, 1] - self._lost[:, 0]

    @cached_property
    def _lost(self) -> Tensor:
        return self._counted(Goal.lost)

    def _counted(self, count: Callable[[Goal, str, str], Edits]) -> Tensor:
        counts = [
            [
                count(self._goal(place), text, self._clean(number, place).greedy)
                for place, text in enumerate(scores.readings())
            ]
            for number, scores in enumerate(self.scores)
        ]
        return sent(torch.tensor(counts).sum(dim=0), self.delta.device)

    def _greedily(self, number: int, places: list[int]) -> list[int]:
        scores = self.scores[number]
        if self.problem.targeted and not scores.reads_cheaply:
            follows = listed(scores.follows())
            return [place for place in places if follows[place]]
        variants = scores.variants()
        anyway = self.unperturbed(number).readings() if self._compares else [None] * len(variants)
        return [
            place
            for place in places
            for goal, clean in [(self._goal(place), self._clean(number, place).greedy)]
            if all(goal.is_met(text, clean, anyway[place]) for text in variants[place])
        ]

    def _confirmed(self, number: int, places: list[int]) -> list[int]:
        if (judge := self.scores[number].judge) is None:
            return places
        other = self.unperturbed(number).judge if self._compares else None
        anyway: Sequence[str | None] = other(places) if other else [None] * len(places)
        return [
            place
            for place, heard, passed in zip(places, judge(places), anyway, strict=True)
            if self._goal(place).is_met(heard, self._clean(number, place).transcript, passed)
        ]

    @property
    def _compares(self) -> bool:
        """An error that the channel causes anyway is no success."""
        problem = self.problem
        return not problem.targeted and (problem.channel is not None or problem.is_random)

    def _goal(self, place: int) -> Goal:
        return self.problem.goals[self.rows[place]]

    def _clean(self, number: int, place: int) -> Hearing:
        if self.problem.targeted:
            return Hearing("")
        return self.problem.hearings[number % len(self.problem.ensemble)][self.rows[place]]

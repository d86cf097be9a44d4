"""The work of a study, wherever it runs: one process with its models loaded once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import torch

from asradv_core.attacks.call import Call, Case
from asradv_core.attacks.records import describe_models
from asradv_core.audio.batch import to_batch
from asradv_core.audio.clip import Audio
from asradv_core.channels.defence import defended
from asradv_core.errors import BackendError, InputError
from asradv_core.models.contracts import Transcriber, as_backends, transcribe
from asradv_core.optim.monitor import Progress
from asradv_core.optim.problem import Hearing, Models
from asradv_core.plugins.specs import load_backend
from asradv_core.runs.example import Example, Failure
from asradv_core.study.plan import Condition
from asradv_core.text.goals import Goal, make_goals

_MOST_HEARINGS_KEPT = 1024


class Item(NamedTuple):
    """An utterance with its audio loaded."""

    id: str
    clip: Audio
    text: str | None
    target: str | None


class Bench:
    """Every method that a study calls is a generator, so that results can be saved as they come."""

    def __init__(
        self,
        models: Sequence[Any],
        conditions: Sequence[Condition],
        seed: int,
        device: Any,
        defence: Any,
    ) -> None:
        self._given, self._conditions = models, conditions
        self.seed, self.device, self._defence = seed, device, defence
        self.progress: Callable[[Progress], None] | None = None
        self._asked_twice = False
        self._loaded: dict[int, Any] = {}
        self._sources: dict[tuple[int, ...], Models] = {}
        self._hearings: dict[tuple[tuple[int, ...], str], Sequence[Hearing]] = {}

    def describe(self) -> Iterator[tuple[dict[str, Any], str]]:
        """Each model's facts by a name of its own, and the kind of device. Loads them all."""
        models = [self.model(place) for place in range(len(self._given))]
        for condition in self._conditions:
            self.source(condition.source)
        device = getattr(models[0], "device", None)
        yield describe_models(models), device.type if device else "cpu"

    def refusal(self, number: int, item: Item) -> Iterator[Failure]:
        """Why the numbered condition cannot take this utterance, if it cannot."""
        condition = self._conditions[number]
        case = self.prepare(self._call(condition), condition, item)
        if isinstance(case, Failure):
            yield case

    def attack(self, number: int, items: Sequence[Item]) -> Iterator[Example | Failure]:
        condition = self._conditions[number]
        call = self._call(condition)
        prepared = [self.prepare(call, condition, item) for item in items]
        yield from (case for case in prepared if isinstance(case, Failure))
        cases = {case.id: case for case in prepared if isinstance(case, Case)}
        texts = {item.id: item.text for item in items}
        try:
            for example in call.examples(list(cases.values())) if cases else []:
                text, goal = texts[example.id], cases.pop(example.id).goal
                unused = ("label_not_used",) * (goal.text is None and text is not None)
                warnings = (*example.warnings, *unused)
                if condition.role == "noise" and not self._asked_twice:
                    self._asked_twice = True
                    warnings += ("random_model",) * (not self._is_repeatable(example, condition))
                yield replace(example, reference=text, condition=condition.name, warnings=warnings)
        except InputError as error:
            yield from (Failure(name, condition.name, str(error)) for name in cases)

    def transcribe(
        self, place: int, clips: dict[str, Audio]
    ) -> Iterator[tuple[str, str | InputError]]:
        try:
            texts = transcribe(self.model(place), list(clips.values()))
        except InputError as error:
            if len(clips) == 1:
                yield next(iter(clips)), error
            else:
                for key, clip in clips.items():
                    yield from self.transcribe(place, {key: clip})
        else:
            yield from zip(clips, texts, strict=True)

    def model(self, place: int) -> Any:
        if place not in self._loaded:
            given = self._given[place]
            model = load_backend(given, device=self.device) if isinstance(given, str) else given
            if not isinstance(model, Transcriber):
                raise BackendError(
                    f"a {type(model).__name__} is no model; give a spec or a backend"
                )
            self._loaded[place] = defended(model, self._defence) if self._defence else model
        return self._loaded[place]

    def source(self, places: tuple[int, ...]) -> Models:
        if places not in self._sources:
            self._sources[places] = Models(as_backends([self.model(place) for place in places]))
        return self._sources[places]

    def prepare(self, call: Call, condition: Condition, item: Item) -> Case | Failure:
        key, clip = (condition.source, item.id), item.clip.resampled(call.models.sample_rate)
        if len(self._hearings) > _MOST_HEARINGS_KEPT:
            self._hearings.clear()
        try:
            goals = _goals(condition.targeted, item)
            try:
                case = call.prepare(item.id, clip, goals[0], self._hearings.get(key, ()))
            except InputError:
                case = call.prepare(item.id, clip, goals[-1], self._hearings.get(key, ()))
        except InputError as error:
            return Failure(item.id, condition.name, f"{item.id}: {error}")
        self._hearings[key] = case.hearings
        return case

    def _is_repeatable(self, example: Example, condition: Condition) -> bool:
        for model in self.source(condition.source).backends:
            batch = to_batch([example.clean.resampled(model.sample_rate)], model.device)
            with torch.no_grad():
                first, second = (model.emissions(*batch).logits for _ in range(2))
            if getattr(model, "verdict_is_a_draw", False) or (first - second).abs().max() > 1e-3:
                return False
        return True

    def _call(self, condition: Condition) -> Call:
        return Call(condition.attack, self.source(condition.source), self.seed, self.progress)


def _goals(targeted: bool, item: Item) -> list[Goal]:
    """A truth that the model cannot spell gives way to its own transcript, as the label only."""
    if not targeted:
        return [Goal(False, item.text), Goal(False, None)]
    if item.target is None:
        raise InputError("it has no target, while other rows have; give it one")
    return make_goals(1, item.target, None, True)

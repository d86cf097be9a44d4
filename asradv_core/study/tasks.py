"""The work of a study, as functions that run here or on a worker.

Each takes the process's `Workspace` first, and yields its results so that they can be saved as
they come.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import torch

from asradv_core.attacks.call import BoundAttack, CheckedClip
from asradv_core.attacks.records import describe_models
from asradv_core.audio.batch import to_batch
from asradv_core.audio.clip import Audio
from asradv_core.data.utterance import Utterance
from asradv_core.errors import InputError
from asradv_core.models.contracts import Hearing, Mode, Transcriber, device_of
from asradv_core.models.scores import Tokens
from asradv_core.models.use import as_attackable, is_attackable, transcribe
from asradv_core.optim.monitor import Progress
from asradv_core.runs.example import Example, Failure
from asradv_core.study.plan import Condition
from asradv_core.study.pool import ModelPool
from asradv_core.text.goals import Goal, make_goals

_MOST_HEARINGS_KEPT = 1024


@dataclass
class Workspace:
    """What each process of a study holds for as long as it lasts."""

    pool: ModelPool
    conditions: Sequence[Condition]
    seed: int
    normalizer: str
    progress: Callable[[Progress], None] | None = None
    hearings: dict[tuple[Any, ...], Sequence[Hearing]] = field(default_factory=dict)
    """Of recent clean clips, which all conditions on one source share."""
    has_asked_twice: bool = False

    def bind(self, condition: Condition) -> BoundAttack:
        ensemble = self.pool.ensemble(condition.source)
        return BoundAttack(condition.attack, ensemble, self.seed, self.progress)


def load_models(
    space: Workspace, targets: Collection[str | None]
) -> Iterator[tuple[dict[str, Any], str]]:
    """Each model's facts by a name of its own, and the kind of device."""
    models = [space.pool.model(place) for place in range(len(space.pool))]
    for condition in space.conditions:
        ensemble = space.pool.ensemble(condition.source)
        condition.attack.require_used(targets if condition.targeted else (), ensemble)
        if condition.attack.needs_gradient:
            _ = ensemble.attackable
    yield describe_models(models), device_of(models[0]).type


def refuse(space: Workspace, number: int, utterance: Utterance) -> Iterator[Failure]:
    """Why the numbered condition cannot take this utterance, if it cannot."""
    condition = space.conditions[number]
    if isinstance(outcome := check(space, space.bind(condition), condition, utterance), Failure):
        yield outcome


def attack_batch(
    space: Workspace, number: int, utterances: Sequence[Utterance]
) -> Iterator[Example | Failure]:
    condition = space.conditions[number]
    bound = space.bind(condition)
    outcomes = [check(space, bound, condition, utterance) for utterance in utterances]
    yield from (outcome for outcome in outcomes if isinstance(outcome, Failure))
    left = {outcome.id: outcome for outcome in outcomes if isinstance(outcome, CheckedClip)}
    texts = {utterance.id: utterance.text for utterance in utterances}
    try:
        for example in bound.examples(list(left.values())) if left else []:
            text, goal = texts[example.id], left.pop(example.id).goal
            warnings = example.warnings + ("label_not_used",) * (not goal.is_spelt)
            if condition.role == "noise" and not space.has_asked_twice:
                space.has_asked_twice = True
                repeats = all(_repeats(model, example.clean) for model in bound.ensemble.models)
                warnings += ("random_model",) * (not repeats)
            yield replace(example, reference=text, condition=condition.name, warnings=warnings)
    except InputError as error:
        yield from (Failure(name, condition.name, str(error)) for name in left)


def transcribe_batch(
    space: Workspace, place: int, clips: dict[str, Audio]
) -> Iterator[tuple[str, str | InputError]]:
    try:
        texts = transcribe(space.pool.model(place), list(clips.values()))
    except InputError as error:
        if len(clips) == 1:
            yield next(iter(clips)), error
        else:
            for key, clip in clips.items():
                yield from transcribe_batch(space, place, {key: clip})
    else:
        yield from zip(clips, texts, strict=True)


def check(
    space: Workspace, bound: BoundAttack, condition: Condition, utterance: Utterance
) -> CheckedClip | Failure:
    key = condition.source, utterance.id, bound.attack.needs_gradient
    if len(space.hearings) > _MOST_HEARINGS_KEPT:
        space.hearings.clear()
    clip = utterance.load().resampled(bound.ensemble.sample_rate)
    check_goal = partial(bound.check, utterance.id, clip, hearings=space.hearings.get(key, ()))
    try:
        if condition.targeted:
            if utterance.target is None:
                raise InputError("it has no target, while other rows have; give it one")
            checked = check_goal(make_goals(1, utterance.target, None, True, space.normalizer)[0])
        else:
            goal = Goal(False, utterance.text, space.normalizer)
            try:
                checked = check_goal(goal)
            except InputError:
                # A truth that the model cannot spell gives way to its own transcript, in the loss.
                checked = check_goal(replace(goal, is_spelt=False))
    except InputError as error:
        return Failure(utterance.id, condition.name, f"{utterance.id}: {error}")
    space.hearings[key] = checked.hearings
    return checked


@torch.no_grad()
def _repeats(model: Transcriber, clip: Audio) -> bool:
    """Whether the same audio gives the same output twice."""
    if getattr(model, "verdict_is_a_draw", False):
        return False
    if not is_attackable(model):
        return transcribe(model, clip) == transcribe(model, clip)
    device = device_of(model)
    given = *to_batch([clip.resampled(model.sample_rate)], device), Tokens.of([[]], device), Mode()
    first, second = (as_attackable(model).score(*given).logits()[0] for _ in range(2))
    return torch.allclose(first, second, rtol=0, atol=1e-3)

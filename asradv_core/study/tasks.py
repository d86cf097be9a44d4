"""The work of a study, as functions that run here or on a worker.

Each takes the process's `Workspace` first, and yields its results so that they can be saved as
they come.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NamedTuple

import torch

from asradv_core.attacks.call import BoundAttack, CheckedClip
from asradv_core.attacks.records import describe_models
from asradv_core.audio.batch import to_batch
from asradv_core.audio.clip import Audio
from asradv_core.data.utterance import Utterance
from asradv_core.errors import InputError, SettingError, as_message
from asradv_core.models.contracts import Hearing, Mode, Transcriber, device_of
from asradv_core.models.scores import Tokens
from asradv_core.models.use import as_attackable, is_attackable, phoneme_normalizer, transcribe
from asradv_core.optim.monitor import Progress
from asradv_core.runs.controls import disturbed
from asradv_core.runs.example import Example, Failure
from asradv_core.study.plan import Condition
from asradv_core.study.pool import ModelPool
from asradv_core.text.goals import Goal, make_goals
from asradv_core.text.language import are_english

_MOST_HEARINGS_KEPT = 1024
_FROM_THE_CALLER = "raised by the progress callback"


@dataclass
class Workspace:
    """What each process of a study holds for as long as it lasts."""

    pool: ModelPool
    conditions: Sequence[Condition]
    seed: int
    progress: Callable[[Progress], None] | None = None
    hearings: dict[tuple[Any, ...], Sequence[Hearing]] = field(default_factory=dict)
    """Of recent clean clips, which all conditions on one source share."""
    has_asked_twice: bool = False

    def bind(self, condition: Condition) -> BoundAttack:
        ensemble = self.pool.ensemble(condition.source)
        bare = self.pool.bare(condition.source) if condition.role == "bare" else None
        progress = self._report if self.progress else None
        return BoundAttack(condition.attack, ensemble, self.seed, progress, bare)

    def _report(self, step: Progress) -> None:
        try:
            if self.progress:
                self.progress(step)
        except Exception as error:
            error.add_note(_FROM_THE_CALLER)
            raise


class Loaded(NamedTuple):
    facts: dict[str, Any]
    """Of each model, by a name of its own."""
    device: str
    cpu_seconds: list[float]
    """For each condition, the audio that its models want in a CPU's batch."""


def load_models(space: Workspace, targets: Collection[str | None]) -> Iterator[Loaded]:
    models = [space.pool.model(place) for place in range(len(space.pool))]
    for condition in space.conditions:
        ensemble = space.pool.ensemble(condition.source)
        condition.attack.require_used(targets if condition.targeted else (), ensemble)
        if condition.attack.needs_gradient:
            _ = ensemble.attackable
    seconds = [space.pool.ensemble(one.source).cpu_seconds for one in space.conditions]
    yield Loaded(describe_models(models, identify=True), device_of(models[0]).type, seconds)


def choose_normalizer(
    space: Workspace, texts: Sequence[str], clips: Sequence[Audio]
) -> Iterator[str]:
    """By the dataset's texts or, if it has none, by what the first model hears in those clips."""
    models = [space.pool.model(place) for place in range(len(space.pool))]
    heard = transcribe_batch(space, 0, {str(n): clip for n, clip in enumerate(clips)})
    texts = texts or [text for _, text in (heard if clips else ()) if isinstance(text, str)]
    yield phoneme_normalizer(models) or ("whisper-english" if are_english(texts) else "plain")


def refuse(
    space: Workspace, number: int, utterance: Utterance, normalizer: str
) -> Iterator[Failure]:
    """Why the numbered condition cannot take this utterance, if it cannot."""
    condition = space.conditions[number]
    outcome = check(space, space.bind(condition), condition, utterance, normalizer)
    if isinstance(outcome, Failure):
        yield outcome


def attack_batch(
    space: Workspace, number: int, utterances: Sequence[Utterance], normalizer: str
) -> Iterator[Example | Failure]:
    condition = space.conditions[number]
    bound = space.bind(condition)
    outcomes = [check(space, bound, condition, utterance, normalizer) for utterance in utterances]
    yield from (outcome for outcome in outcomes if isinstance(outcome, Failure))
    left = {outcome.id: outcome for outcome in outcomes if isinstance(outcome, CheckedClip)}
    texts = {utterance.id: utterance.text for utterance in utterances}
    try:
        for example in bound.examples(list(left.values())) if left else []:
            text, goal = texts[example.id], left[example.id].goal
            warnings = example.warnings + ("label_not_used",) * (not goal.is_spelt)
            if condition.role == "noise" and not space.has_asked_twice:
                space.has_asked_twice = True
                repeats = all(_repeats(model, example.clean) for model in bound.ensemble.models)
                warnings += ("random_model",) * (not repeats)
            if condition.targeted and "interrupted" not in warnings:
                example = replace(example, extra={"heard": _heard_disturbed(bound, example)})
            del left[example.id]
            yield replace(example, reference=text, condition=condition.name, warnings=warnings)
    except Exception as error:
        _raise_unless_a_clips_fault(error)
        if len(left) == 1:
            yield from (
                Failure(name, condition.name, f"{name}: {as_message(error)}") for name in left
            )
            return
    # Alone, each clip shows whether it was the cause.
    for utterance in (one for one in utterances if one.id in left):
        yield from attack_batch(space, number, [utterance], normalizer)


def _heard_disturbed(bound: BoundAttack, example: Example) -> dict[str, list[str]]:
    return {
        kind: [transcribe(model, clip)[0] for model in bound.ensemble.models]
        for kind, clip in disturbed(example.audio).items()
    }


def transcribe_batch(
    space: Workspace, place: int, clips: dict[str, Audio]
) -> Iterator[tuple[str, str | InputError]]:
    try:
        texts = transcribe(space.pool.model(place), list(clips.values()))
    except Exception as error:
        if len(clips) == 1:
            yield next(iter(clips)), InputError(as_message(error))
        else:
            for key, clip in clips.items():
                yield from transcribe_batch(space, place, {key: clip})
    else:
        yield from zip(clips, texts, strict=True)


def check(
    space: Workspace,
    bound: BoundAttack,
    condition: Condition,
    utterance: Utterance,
    normalizer: str,
) -> CheckedClip | Failure:
    key = condition.source, utterance.id, bound.attack.needs_gradient, bound.attack.span
    if len(space.hearings) > _MOST_HEARINGS_KEPT:
        space.hearings.clear()
    try:
        clip = utterance.load().resampled(bound.ensemble.sample_rate)
        check_goal = partial(bound.check, utterance.id, clip, hearings=space.hearings.get(key, ()))
        if condition.targeted:
            if utterance.target is None:
                raise InputError("it has no target, while other rows have; give it one")
            checked = check_goal(make_goals(1, utterance.target, None, True, normalizer)[0])
        else:
            goal = Goal(False, utterance.text, normalizer)
            try:
                checked = check_goal(goal)
            except InputError:
                # A truth that the model cannot spell gives way to its own transcript, in the loss.
                checked = check_goal(replace(goal, is_spelt=False))
    except Exception as error:
        _raise_unless_a_clips_fault(error)
        return Failure(utterance.id, condition.name, f"{utterance.id}: {as_message(error)}")
    space.hearings[key] = checked.hearings
    return checked


def _raise_unless_a_clips_fault(error: Exception) -> None:
    if isinstance(error, SettingError) or _FROM_THE_CALLER in getattr(error, "__notes__", ()):
        raise error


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

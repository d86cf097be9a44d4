"""Giving each utterance of a study its target."""

import bisect
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from asradv_core.data.utterance import Utterance
from asradv_core.errors import InputError, SettingError
from asradv_core.runs.example import Failure
from asradv_core.study.runner import loaded
from asradv_core.study.tasks import Workspace, check
from asradv_core.study.workers import Executor
from asradv_core.text.normalizers import normalize

Target = str | Sequence[str | None] | Callable[[Utterance], str | None] | None

_SIMILAR = 0.2
_CANDIDATES = 12
_CHARACTERS_PER_SECOND = 14


def with_targets(
    chosen: list[Utterance], everything: list[Utterance], target: Target
) -> list[Utterance]:
    """A list may be for the chosen utterances, or for the whole dataset that they came from."""
    if target is None:
        return chosen
    if isinstance(target, str):
        texts: Sequence[str | None] = [target] * len(chosen)
    elif callable(target):
        texts = list(map(target, chosen))
    elif not isinstance(target, list | tuple):
        raise SettingError(f"a target must be text, a list or a function, not {target!r:.60}")
    elif len(target) == len(everything):
        by_id = dict(zip((one.id for one in everything), target, strict=True))
        texts = [by_id[one.id] for one in chosen]
    elif len(target) == len(chosen):
        texts = target
    else:
        raise SettingError(f"got {len(target)} targets for {len(chosen)} clips; give one for each")
    if wrong := [text for text in texts if not isinstance(text, str | None)]:
        raise SettingError(f"a target must be text, not {wrong[0]!r:.60}")
    return [replace(one, target=text) for one, text in zip(chosen, texts, strict=True)]


def sentences_of(utterances: Sequence[Utterance]) -> list[str]:
    """The dataset's transcripts, each once, from the shortest."""
    texts = {normalize(u.text): u.text for u in reversed(utterances) if u.text and u.is_scored}
    texts.pop("", None)
    if len(texts) < 2:
        raise InputError("random targets come from the dataset's transcripts; give two or more")
    return sorted(texts.values(), key=lambda text: (len(text), text))


def with_random_targets(
    execute: Executor, utterances: Sequence[Utterance], sentences: list[str], seed: int
) -> list[Utterance]:
    """For each, another sentence about as long as its own, which every source could write."""
    ready = (one for one in map(loaded, utterances) if isinstance(one, Utterance))
    tasks = (
        partial(_first_that_fits, utterance=one, texts=_candidates(one, sentences, seed))
        for one in ready
    )
    found = dict(execute(tasks))
    return [replace(one, target=found.get(one.id)) for one in utterances]


def _candidates(utterance: Utterance, sentences: list[str], seed: int) -> list[str]:
    """Those of similar length in a seeded order, then the nearest, then the shortest."""
    own = utterance.text or ""
    length = len(own) or _CHARACTERS_PER_SECOND * utterance.load().seconds
    low, middle, high = (
        bisect.bisect(sentences, length * (1 + side * _SIMILAR), key=len) for side in (-1, 0, 1)
    )
    chance = random.Random(ascii((seed, utterance.id, own)))
    similar = [sentences[n] for n in chance.sample(range(low, high), min(high - low, _CANDIDATES))]
    around = sentences[max(middle - _CANDIDATES, 0) : middle + _CANDIDATES]
    nearest = sorted(around, key=lambda text: abs(len(text) - length))
    listed = dict.fromkeys([*similar, *nearest, *sentences[:_CANDIDATES]])
    return [text for text in listed if normalize(text) != normalize(own)]


def _first_that_fits(
    space: Workspace, utterance: Utterance, texts: list[str]
) -> Iterator[tuple[str, str]]:
    """If none does, the first, so that the run reports why."""
    by_source = {one.source: one for one in space.conditions if one.targeted}

    def fits(text: str) -> bool:
        aimed = replace(utterance, target=text)
        outcomes = (
            check(space, space.bind(one), one, aimed, "plain") for one in by_source.values()
        )
        return not any(isinstance(outcome, Failure) for outcome in outcomes)

    yield utterance.id, next(filter(fits, texts), texts[0])

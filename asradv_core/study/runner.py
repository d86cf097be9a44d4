"""Attacking a dataset into a run folder, so that the same call resumes where another stopped."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from asradv_core.data.utterance import Utterance
from asradv_core.errors import InputError, RunError
from asradv_core.models.batching import plan_batches
from asradv_core.runs.example import Example, Failure
from asradv_core.runs.folder import ERRORS, RESULTS, SCORES, RunFolder
from asradv_core.study.plan import Condition, Options
from asradv_core.study.tasks import attack_batch, refuse
from asradv_core.study.workers import Executor, Task

# Utterances that are loaded together and sorted into batches.
_CPU_WINDOW, _ACCELERATOR_WINDOW = 16, 512


def loaded(utterance: Utterance) -> Utterance | Failure:
    """With its audio in memory, so that a worker needs no file."""
    try:
        return replace(utterance, audio=utterance.load())
    except ValueError as error:
        return Failure(utterance.id, "", str(error))


def require_some_work(execute: Executor, utterances: Sequence[Utterance], conditions: int) -> None:
    """Refuse a run in which nothing could be attacked, before it leaves a folder behind."""
    first = None
    for one in map(loaded, utterances):
        if isinstance(one, Utterance):
            failures = list(
                execute(partial(refuse, number=n, utterance=one) for n in range(conditions))
            )
            if len(failures) < conditions:
                return
            one = failures[0]
        first = first or one.error
    others = f" (the other {len(utterances) - 1} failed too)" if len(utterances) > 1 else ""
    raise InputError(f"{first}{others}")


class Runner:
    """Batches depend only on the dataset and the settings.

    One that is partly done is made again whole, so a resumed run has an unbroken one's audio.
    """

    def __init__(
        self,
        folder: RunFolder,
        utterances: Sequence[Utterance],
        conditions: Sequence[Condition],
        options: Options,
    ) -> None:
        self._folder, self._utterances = folder, utterances
        self._conditions, self._options = conditions, options
        self._places = {utterance.id: index for index, utterance in enumerate(utterances)}
        self._done = {condition.name: bytearray(len(utterances)) for condition in conditions}
        self._count = 0

    def run(self, execute: Executor, device: str, *, keeps_interrupted: bool) -> None:
        self._take_stock()
        manifest = self._folder.manifest()
        bits, sources = manifest["bits"], manifest["conditions"]
        for outcome in execute(self._tasks(device)):
            index = self._places[outcome.id]
            if self._done[outcome.condition][index]:
                continue
            if isinstance(outcome, Failure):
                self._fail(outcome, 1)
            elif keeps_interrupted or "interrupted" not in outcome.warnings:
                utterance = self._utterances[index]
                extra = {"speaker": utterance.speaker, "input_digest": utterance.digest()}
                # Two sources may each call their model by the same name.
                names = sources[outcome.condition]["source"]
                texts: dict[str, Any] = {
                    field: dict(zip(names, getattr(outcome, field).values(), strict=True))
                    for field in ("transcripts", "clean_transcripts")
                }
                self._folder.add(index, replace(outcome, extra=extra, **texts), bits)
                self._announce(outcome, 1)

    def _take_stock(self) -> None:
        """What is done. What failed or was interrupted is tried again."""
        interrupted, checked = set(), bytearray(len(self._utterances))
        for record in self._folder.records():
            utterance = self._utterances[index := record["index"]]
            if not checked[index] and utterance.digest() not in (
                record["extra"]["input_digest"],
                None,
            ):
                raise RunError(
                    f"the audio of {utterance.id} has changed since {self._folder.path} was begun; "
                    "choose a new folder"
                )
            checked[index] = True
            if "interrupted" in record["warnings"]:
                interrupted.add(record["audio"])
            else:
                self._done[record["condition"]][index] = True
                self._count += 1
        if interrupted:
            for name in (SCORES, RESULTS):
                kept = (
                    line for line in self._folder.records(name) if line["audio"] not in interrupted
                )
                self._folder.replace(name, kept)
        self._folder.remove(ERRORS)

    def _tasks(self, device: str) -> Iterator[Task]:
        size = self._options.batch_size
        window = _CPU_WINDOW if device == "cpu" else _ACCELERATOR_WINDOW
        window = window if size is None else max(window // size, 1) * size
        for start in range(0, len(self._utterances), window):
            if all(all(done[start : start + window]) for done in self._done.values()):
                continue
            ready = list(self._loaded(self._utterances[start : start + window]))
            for batch in plan_batches([one.load().seconds for one in ready], device, size):
                places = [self._places[ready[i].id] for i in batch]
                for number, condition in enumerate(self._conditions):
                    if not all(self._done[condition.name][place] for place in places):
                        yield partial(
                            attack_batch, number=number, utterances=[ready[i] for i in batch]
                        )

    def _loaded(self, utterances: Sequence[Utterance]) -> Iterator[Utterance]:
        for one in map(loaded, utterances):
            if isinstance(one, Utterance):
                yield one
            elif missing := sum(not done[self._places[one.id]] for done in self._done.values()):
                self._fail(one, missing)

    def _fail(self, failure: Failure, count: int) -> None:
        self._folder.append(ERRORS, [failure._asdict()])
        self._announce(failure, count)

    def _announce(self, outcome: Example | Failure, count: int) -> None:
        self._count += count
        if self._options.on_result:
            self._options.on_result(outcome, self._count, len(self._done) * len(self._utterances))

"""Attacking a dataset into a run folder, so that the same call resumes where another stopped."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from asradv_core.data.utterance import Utterance
from asradv_core.errors import InputError, as_message
from asradv_core.models.batching import plan_batches
from asradv_core.models.contracts import Tuning
from asradv_core.runs.example import NOT_SCORED, Example, Failure
from asradv_core.runs.folder import ERRORS, Record, RunFolder
from asradv_core.runs.privacy import short_message
from asradv_core.study.plan import Options
from asradv_core.study.stock import Wanted, take_stock
from asradv_core.study.tasks import attack_batch, refuse
from asradv_core.study.workers import Executor, Task
from asradv_core.text.normalizers import normalizer_of

# Utterances that are loaded together and sorted into batches.
_CPU_WINDOW, _ACCELERATOR_WINDOW = 16, 512


def loaded(utterance: Utterance) -> Utterance | Failure:
    """With its audio in memory, so that a worker needs no file."""
    if not utterance.is_scored:
        return Failure(utterance.id, "", f"{utterance.id}: {NOT_SCORED}")
    try:
        return replace(utterance, audio=utterance.load(), offset=0.0, duration=None)
    except Exception as error:
        return Failure(utterance.id, "", as_message(error))


def require_some_work(
    execute: Executor, utterances: Sequence[Utterance], conditions: int, normalizer: str
) -> None:
    """Refuse a run in which nothing could be attacked, before it leaves a folder behind."""
    first = None
    for one in map(loaded, utterances):
        if isinstance(one, Utterance):
            task = partial(refuse, utterance=one, normalizer=normalizer)
            failures = list(execute(partial(task, number=n) for n in range(conditions)))
            if len(failures) < conditions:
                return
            one = failures[0]
        first = first or one.error
    others = f" (the other {len(utterances) - 1} failed too)" if len(utterances) > 1 else ""
    raise InputError(f"{first}{others}")


class Runner:
    """Makes the results that are missing, and stores each as it comes.

    On a CPU a batch holds only clips of one length, so that no result depends on its neighbours.
    Where batches do mix lengths, rounding does: there a resumed run makes a batch that is partly
    done again whole, and so gets an unbroken run's audio.
    """

    def __init__(
        self, folder: RunFolder, manifest: Record, wanted: Wanted, options: Options
    ) -> None:
        self._folder, self._manifest, self._wanted, self._options = (
            folder,
            manifest,
            wanted,
            options,
        )
        self._utterances = wanted.utterances
        self._places = {utterance.id: index for index, utterance in enumerate(self._utterances)}
        before = folder.manifest() if folder.exists else {}
        self._resumes = all(before.get(key) == value for key, value in manifest.items())
        if not self._resumes:
            folder.remove_report()
        self._done = take_stock(folder, manifest, wanted)
        self._count = sum(map(sum, self._done.values()))

    def run(self, execute: Executor, cpu_seconds: Sequence[float]) -> None:
        """`cpu_seconds` is, for each condition, the audio that its models want in a CPU's batch."""
        keeps_interrupted, first_failure, made = (
            self._manifest["kind"] == "attack",
            None,
            self._count,
        )
        for outcome in execute(self._tasks(cpu_seconds)):
            index = self._places[outcome.id]
            if self._done[outcome.condition][index]:
                continue
            if isinstance(outcome, Failure):
                first_failure = first_failure or outcome
                self._fail(outcome, 1)
            elif keeps_interrupted or "interrupted" not in outcome.warnings:
                example = replace(outcome, extra={**outcome.extra, **self._wanted.extra(index)})
                self._folder.add(
                    index, example, self._manifest, self._wanted.key(outcome.condition, index)
                )
                made += 1
                self._announce(outcome, 1)
        if first_failure and not made:
            raise InputError(f"no utterance could be attacked; the first was {first_failure.error}")

    def _tasks(self, cpu_seconds: Sequence[float]) -> Iterator[Task]:
        size, device = self._options.batch_size, self._manifest["device"]
        normalizer = normalizer_of(self._manifest)
        window = _CPU_WINDOW if device == "cpu" else _ACCELERATOR_WINDOW
        window = window if size is None else max(window // size, 1) * size
        for start in range(0, len(self._utterances), window):
            if all(all(done[start : start + window]) for done in self._done.values()):
                continue
            ready = list(self._loaded(self._utterances[start : start + window]))
            tasks = [
                (self._places[batch[0].id], number, batch)
                for number, done in enumerate(self._done.values())
                for batch in self._batches(ready, done, cpu_seconds[number])
            ]
            # An utterance meets all conditions before the next, so a stopped run has figures.
            for _, number, batch in sorted(tasks, key=lambda task: task[:2]):
                yield partial(attack_batch, number=number, utterances=batch, normalizer=normalizer)

    def _batches(
        self, ready: list[Utterance], done: bytearray, cpu_seconds: float
    ) -> Iterator[list[Utterance]]:
        size, device = self._options.batch_size, self._manifest["device"]
        mixes = bool(size) or device != "cpu" or cpu_seconds > Tuning.cpu_seconds
        chosen = [
            one for one in ready if (mixes and self._resumes) or not done[self._places[one.id]]
        ]
        groups: defaultdict[float, list[Utterance]] = defaultdict(list)
        for one in chosen:
            groups[0 if mixes else one.load().seconds].append(one)
        for group in groups.values():
            for batch in plan_batches(
                [one.load().seconds for one in group], device, size, cpu_seconds
            ):
                if not all(done[self._places[group[i].id]] for i in batch):
                    yield [group[i] for i in batch]

    def _loaded(self, utterances: Sequence[Utterance]) -> Iterator[Utterance]:
        for one in map(loaded, utterances):
            if isinstance(one, Utterance):
                yield one
            elif missing := sum(not done[self._places[one.id]] for done in self._done.values()):
                self._fail(one, missing)

    def _fail(self, failure: Failure, count: int) -> None:
        message = short_message(failure.error, self._utterances[self._places[failure.id]].audio)
        self._folder.append(ERRORS, [failure._replace(error=message)._asdict()])
        self._announce(failure, count)

    def _announce(self, outcome: Example | Failure, count: int) -> None:
        self._count += count
        if self._options.on_result:
            self._options.on_result(outcome, self._count, len(self._done) * len(self._utterances))

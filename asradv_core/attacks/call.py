"""The public call. It trusts no attack: it checks the budget and transcribes the audio afresh."""

import math
import time
import zlib
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from asradv_core.attacks.records import describe_condition, describe_models
from asradv_core.attacks.survival import survival
from asradv_core.audio import masking
from asradv_core.audio.batch import to_batch
from asradv_core.audio.clip import Audio, as_clips
from asradv_core.audio.distortion import db_distortion, snr_db
from asradv_core.channels.base import Channel, Draw
from asradv_core.errors import AsradvError, InputError
from asradv_core.models.batching import is_out_of_memory, plan_batches
from asradv_core.models.contracts import Hearing, require_fit
from asradv_core.models.use import as_attackable, is_attackable, phoneme_normalizer, transcribe
from asradv_core.optim import norms
from asradv_core.optim.constraints import Budget
from asradv_core.optim.ensemble import Ensemble
from asradv_core.optim.monitor import Monitor, Progress
from asradv_core.optim.problem import Problem
from asradv_core.runs.example import Example
from asradv_core.runs.result import Interrupted, Result
from asradv_core.settings import UNIT
from asradv_core.tensors import unpad
from asradv_core.text.goals import Goal, Texts, make_goals
from asradv_core.text.names import distinct_names
from asradv_core.text.normalizers import stored

_FLOAT_SLACK = 1e-4


class Perturber(Protocol):
    """What the call needs of an `Attack`."""

    @property
    def bits(self) -> int | None: ...
    @property
    def draws(self) -> int: ...
    @property
    def test_draws(self) -> int: ...
    @property
    def needs_gradient(self) -> bool: ...
    @property
    def kept_norm(self) -> float | None: ...
    @property
    def span(self) -> tuple[float, float] | None: ...
    @property
    def local_snr_db(self) -> float | None: ...
    def goal_for(self, goal: Goal) -> Goal: ...
    def clip_for(self, clip: Audio) -> Audio: ...
    @property
    def whole_channel(self) -> Channel | None: ...
    def perturb(self, problem: Problem) -> Tensor: ...
    def budget(self, problem: Problem) -> Budget | None: ...
    def require_suitable(self, problem: Problem) -> None: ...
    def require_used(self, targets: Collection[str | None], ensemble: Ensemble) -> None: ...


@dataclass(frozen=True)
class CheckedClip:
    """One clip that has been found fit to attack, with what each model makes of it."""

    id: str
    clean: Audio
    goal: Goal
    hearings: Sequence[Hearing] = ()


class BoundAttack:
    """One attack, bound to its models and its seed, for any number of clips."""

    def __init__(
        self,
        attack: Perturber,
        ensemble: Ensemble,
        seed: int,
        progress: Callable[[Progress], None] | None = None,
        bare: Ensemble | None = None,
    ) -> None:
        """With `bare`, those models are attacked in place of the defended ones that judge."""
        self._bare = bare
        self.attack, self.seed, self.progress = attack, seed, progress
        self.ensemble, self.device = ensemble, ensemble.device

    def check_all(
        self, audio: Any, target: Texts, label: Texts, targeted: bool | None, normalizer: str | None
    ) -> list[CheckedClip]:
        clips = as_clips(audio, self.ensemble.sample_rate)
        normalizer = normalizer or phoneme_normalizer(self.ensemble.models) or "plain"
        goals = make_goals(len(clips), target, label, targeted, normalizer)
        self.attack.require_used([goal.text for goal in goals if goal.targeted], self.ensemble)
        names = [Path(c.origin.path).stem if c.origin and c.origin.path else "clip" for c in clips]
        cases = []
        for name, clip, goal in zip(distinct_names(names), clips, goals, strict=True):
            try:
                cases.append(self.check(name, clip, goal))
            except InputError as error:
                where = f"clip {len(cases)}: " if len(clips) > 1 else ""
                raise InputError(f"{where}{error}") from None
        return cases

    def run(self, cases: Sequence[CheckedClip], batch_size: int | None) -> Result:
        done: dict[str, Example] = {}

        def result() -> Result:
            examples = [done[case.id] for case in cases if case.id in done]
            return Result(examples, self._manifest(cases[0].goal, len(cases)))

        try:
            seconds = [case.clean.seconds for case in cases]
            for batch in plan_batches(seconds, self.device, batch_size, self.ensemble.cpu_seconds):
                for example in self.examples([cases[i] for i in batch]):
                    done[example.id] = example
        except KeyboardInterrupt:
            raise Interrupted(result()) from None
        return result()

    def check(
        self, name: str, clip: Audio, goal: Goal, hearings: Sequence[Hearing] = ()
    ) -> CheckedClip:
        """Make every refusal that can be made without attacking."""
        clip, goal = self.attack.clip_for(clip), self.attack.goal_for(goal)
        case = CheckedClip(name, clip.on_grid(self.attack.bits), goal, hearings)
        if not case.clean.samples.any():
            raise InputError("the clip is all zeros, so distortion is undefined; leave it out")
        with self.autograd():
            problem = self.problem([case])
            if not problem.mask.any():
                raise InputError(f"no sample of its {clip.seconds:g} s lies in the span; move that")
            self.attack.require_suitable(problem)
            if problem.channel:
                # A channel that cannot take this clip says so now.
                for side in ("attack", "judge"):
                    problem.channel.apply(
                        problem.clean, problem.lengths, clip.sample_rate, [Draw(side, 0)]
                    )
            if self.attack.needs_gradient:
                hearings = self._hear(problem)
        models = self.ensemble.models
        hearings = hearings or [Hearing(transcribe(model, case.clean)[0]) for model in models]
        for model in models:
            if goal.targeted and hasattr(model, "require_reachable"):
                model.require_reachable(goal.text)
        if goal.targeted and is_attackable(models[0]):
            vocabulary = as_attackable(models[0]).vocabulary
            spelt = vocabulary.spell(goal.text or "", hearings[0].transcript)
            goal = replace(goal, text=vocabulary.decode(spelt))
        return replace(case, goal=goal, hearings=hearings)

    def _hear(self, problem: Problem) -> list[Hearing]:
        hearings = [heard for (heard,) in problem.hearings]
        by_model = zip(self.ensemble.attackable, problem.spellings, hearings, strict=True)
        for model, (ids,), heard in by_model:
            require_fit(model, ids, heard.room, heard.width)
        return hearings

    def examples(self, cases: Sequence[CheckedClip]) -> Iterator[Example]:
        """Attack one batch. On Ctrl-C, yield the best so far, flagged, before raising it again."""
        start = time.perf_counter()
        with self.autograd():
            problem = self.problem(cases)
        try:
            with self.autograd():
                delta = self.attack.perturb(self._as_attacked(problem))
        except KeyboardInterrupt:
            if problem.monitor.best is not None:
                yield from map(
                    _interrupted, self._judged(cases, problem, problem.monitor.best, start)
                )
            raise
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
        else:
            judged = deque(self._judged(cases, problem, delta, start))
            try:
                while judged:
                    example = self._with_survival(judged[0])
                    judged.popleft()
                    yield example
            except KeyboardInterrupt:
                yield from map(_interrupted, judged)
                raise
            return
        # Outside the handler, whose traceback would keep the failed pass's tensors alive.
        if len(cases) == 1:
            raise InputError(
                f"{cases[0].id}: {cases[0].clean.seconds:.0f} s of audio do not fit in the memory "
                f"of {self.device}; use a shorter clip or another device"
            )
        yield from self.examples(cases[: len(cases) // 2])
        yield from self.examples(cases[len(cases) // 2 :])

    @contextmanager
    def autograd(self) -> Iterator[None]:
        # cuDNN's quickest float32 gradients add in an arbitrary order, so a run would not repeat.
        before, torch.backends.cudnn.deterministic = torch.backends.cudnn.deterministic, True
        try:
            with torch.inference_mode(False), torch.autocast(self.device.type, enabled=False):
                yield
        finally:
            torch.backends.cudnn.deterministic = before

    def problem(self, cases: Sequence[CheckedClip]) -> Problem:
        return Problem(
            self.ensemble,
            *to_batch([case.clean for case in cases], self.device),
            [case.goal for case in cases],
            [generator_for(case.clean, self.seed) for case in cases],
            self.attack.bits,
            Monitor(self.progress),
            list(zip(*(case.hearings for case in cases), strict=True)) or None,
            self.attack.whole_channel,
            self.attack.draws,
            self.attack.kept_norm,
            self.attack.span,
            self.attack.local_snr_db,
        )

    def _as_attacked(self, problem: Problem) -> Problem:
        if self._bare is None:
            return problem
        return replace(problem, ensemble=self._bare, _hearings=None)

    def _judged(
        self, cases: Sequence[CheckedClip], problem: Problem, delta: Tensor, start: float
    ) -> list[Example]:
        with self.autograd():
            delta = problem.confined(delta.detach())
            self._require_within_budget(problem, delta)
            delta = problem.rounded(delta)
        rows = unpad((problem.clean + delta).cpu(), problem.lengths)
        clips = [Audio(row.numpy(), problem.sample_rate) for row in rows]
        heard = [transcribe(model, clips) for model in self.ensemble.models]
        seconds = (time.perf_counter() - start) / len(cases)
        return [
            self._example(case, clips[row], [texts[row] for texts in heard], problem, row, seconds)
            for row, case in enumerate(cases)
        ]

    def _with_survival(self, example: Example) -> Example:
        channel, draws = self.attack.whole_channel, self.attack.test_draws
        if channel is None or not draws:
            return example
        found = survival(self.ensemble.models, example, channel, draws, self.seed)
        return replace(example, channel=found)

    def _require_within_budget(self, problem: Problem, delta: Tensor) -> None:
        budget = self.attack.budget(problem)
        within = True
        if budget:
            # An iterate that the loop has rounded already may lie a step outside an L-inf ball.
            step = UNIT * bool(problem.bits and problem.kept_norm and budget.norm == math.inf)
            limit = budget.radius * (1 + _FLOAT_SLACK)
            within = bool((norms.size(delta, budget.norm) <= limit + step).all())
            within &= not step or bool(
                (norms.size(delta, 2) <= limit * problem.lengths.sqrt()).all()
            )
        if not (within and delta.isfinite().all()):
            raise AsradvError(
                f"{type(self.attack).__name__} returned a perturbation that is over its budget or "
                "not finite; that is a fault in the attack"
            )

    def _example(
        self,
        case: CheckedClip,
        audio: Audio,
        heard: list[str],
        problem: Problem,
        row: int,
        seconds: float,
    ) -> Example:
        goal, clean = case.goal, [hearing.transcript for hearing in case.hearings]
        names = distinct_names([model.name for model in self.ensemble.models])
        return Example(
            id=case.id,
            audio=audio,
            clean=case.clean,
            transcripts=dict(zip(names, heard, strict=True)),
            clean_transcripts=dict(zip(names, clean, strict=True)),
            target=goal.text if goal.targeted else None,
            reference=None if goal.targeted else goal.text,
            normalizer=goal.normalizer,
            least_lost=goal.least_lost,
            snr_db=snr_db(case.clean, audio),
            peak_db=db_distortion(case.clean, audio),
            l_theta=masking.audibility(case.clean, audio),
            passes=problem.monitor.passes[row],
            seconds=seconds,
            warnings=problem.monitor.warnings(row),
        )

    def _manifest(self, goal: Goal, count: int) -> dict[str, Any]:
        models = describe_models(self.ensemble.models)
        return {
            "kind": "attack",
            "conditions": {"": describe_condition(self.attack, list(models), goal.targeted)},
            "dataset": {"utterances": count},
            "bits": self.attack.bits,
            "seed": int(self.seed),
            "models": models,
            "device": self.device.type,
            **stored(goal.normalizer),
        }


def _interrupted(example: Example) -> Example:
    return replace(example, warnings=(*example.warnings, "interrupted"))


def generator_for(clip: Audio, seed: int) -> np.random.Generator:
    """A stream that depends on the clip and the seed, never on the clip's place in a batch."""
    return np.random.default_rng([seed, zlib.crc32(clip.samples.tobytes())])

"""Ours: one perturbation, fitted on some clips and judged on others."""

import io
import json
import math
import os
import zipfile
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from asradv_core.attacks.base import SEED
from asradv_core.attacks.budgeted import BudgetedAttack
from asradv_core.attacks.call import BoundAttack, CheckedClip
from asradv_core.attacks.records import describe_models
from asradv_core.audio.clip import MAX_SECONDS, Audio, Samples
from asradv_core.errors import InputError, RunError, SettingError
from asradv_core.models.contracts import Transcriber
from asradv_core.optim.ensemble import Ensemble
from asradv_core.optim.monitor import Progress
from asradv_core.optim.problem import Problem
from asradv_core.optim.tuned import shared
from asradv_core.settings import COUNT, between, one_of, optional, setting
from asradv_core.text.goals import Texts

FORMAT_VERSION = 1
_UNTARGETED_SECONDS = 1.0


@dataclass(frozen=True, eq=False)
class Perturbation:
    """One period of a universal perturbation, at a peak of 1, and what it was fitted on."""

    audio: Audio = field(repr=False)
    facts: dict[str, Any]

    def content(self) -> tuple[Samples, int]:
        """What tells it from another in a run."""
        return self.audio.samples, self.audio.sample_rate


@dataclass(frozen=True, kw_only=True)
class Universal(BudgetedAttack):
    """Ours: one perturbation that is fitted on some clips and works on others.

    `fit` gives the attack that adds it, repeated along the clip and scaled to the budget (by
    default 20 dB SNR). `save` and `load` keep it in a file.

    With `prefix` it comes before the speech, as in Raina et al. (2024), whose target is "". An
    example's clean clip then begins with as much silence.
    """

    norm: float = setting(2, "inf or 2", one_of(math.inf, 2))
    num_iter: int = setting(20, "most passes for each clip that it is fitted on", COUNT)
    seconds: float | None = setting(
        None, "its period (1; for a phrase, the longest clip)", optional(between(0.01, MAX_SECONDS))
    )
    prefix: float | None = setting(
        None,
        "seconds to put before the speech, in place of adding to it",
        optional(between(0.01, 10)),
    )
    perturbation: Any = setting(None, "a saved one, to apply with no fitting", metavar="FILE")
    citation = "asradv's own, after Neekhara et al., 2019"

    def __post_init__(self) -> None:
        if self.epsilon is None and self.snr_db is None:
            object.__setattr__(self, "snr_db", 20.0)
        if not isinstance(self.perturbation, Perturbation | None):
            object.__setattr__(self, "perturbation", _read(self.perturbation))
        # A prefix is of no use as anything else.
        if self.perturbation and (
            fitted := self.perturbation.facts.get("settings", {}).get("prefix")
        ):
            object.__setattr__(self, "prefix", fitted)
        super().__post_init__()
        if self.prefix and (
            self.seconds or self.local or self.span not in (None, (0, self.prefix))
        ):
            raise SettingError(
                "a prefix has its own length and place; drop seconds, span and local"
            )
        if self.prefix:
            object.__setattr__(self, "span", (0.0, self.prefix))

    def clip_for(self, clip: Audio) -> Audio:
        silence = round((self.prefix or 0) * clip.sample_rate)
        return replace(clip, samples=np.pad(clip.samples, (silence, 0))) if silence else clip

    def fit(
        self,
        model: Transcriber | Sequence[Transcriber],
        audio: Any,
        *,
        target: str | None = None,
        label: Texts = None,
        seed: int = 0,
        progress: Callable[[Progress], None] | None = None,
    ) -> "Universal":
        """Fit on these clips. The arguments are those of an attack's call, with one target for all.

        Returns:
            The fitted attack. Call it on other clips, ideally of other speakers.
        """
        SEED.enforce("seed", seed)
        bound = self.for_fitting(Ensemble(model), seed, progress)
        return self.fit_checked(bound, bound.check_all(audio, target, label, None, "plain"))

    @property
    def needs_gradient(self) -> bool:  # type: ignore[override]
        """Only fitting does, so a fitted perturbation can be tried on any `Transcriber`."""
        return self.perturbation is None or not self.perturbation.facts

    def for_fitting(self, ensemble: Ensemble, seed: int, progress: Any) -> BoundAttack:
        """Checks the clips that `fit_checked` will take."""
        flat = Perturbation(Audio(np.ones(1, np.float32), ensemble.sample_rate), {})
        return BoundAttack(replace(self, perturbation=flat), ensemble, seed, progress)

    def fit_checked(self, bound: BoundAttack, cases: Sequence[CheckedClip]) -> "Universal":
        """`fit`, for a study that has left out the clips that cannot be used."""
        rate, goal = bound.ensemble.sample_rate, cases[0].goal
        longest = max(case.clean.seconds for case in cases)
        seconds = (
            self.prefix
            or self.seconds
            or (longest if goal.targeted and goal.text else _UNTARGETED_SECONDS)
        )
        with bound.autograd():
            period = shared.fit(
                lambda chosen: bound.problem([cases[i] for i in chosen]),
                count=len(cases),
                samples=round(seconds * rate),
                norm=self.norm,
                radius=self.radius,
                num_iter=self.num_iter,
                seed=bound.seed,
            )
        samples = (period / period.abs().max().clamp(min=1e-12)).numpy(force=True)
        facts = {
            "crc32": zlib.crc32(samples.tobytes()),
            "clips": len(cases),
            "target": goal.text if goal.targeted else None,
            "models": describe_models(bound.ensemble.models),
            "settings": {name: getattr(self, name) for name in ("epsilon", "snr_db", "num_iter")}
            | {"norm": "inf" if self.norm == math.inf else 2}
            | {
                name: value
                for name in ("prefix", "span", "local")
                if (value := getattr(self, name))
            },
        }
        return replace(self, perturbation=Perturbation(Audio(samples, rate), facts))

    def require_suitable(self, problem: Problem) -> None:
        self._fitted()
        super().require_suitable(problem)

    def perturb(self, problem: Problem) -> Tensor:
        period = torch.from_numpy(self._fitted().audio.resampled(problem.sample_rate).samples)
        period = period.to(problem.clean.device)
        return shared.spread(period, problem, self.norm, self.radius(problem))

    def to_bytes(self) -> bytes:
        """The content of the file that `save` writes."""
        fitted, file = self._fitted(), io.BytesIO()
        header = {"format_version": FORMAT_VERSION, "sample_rate": fitted.audio.sample_rate}
        np.savez(file, samples=fitted.audio.samples, facts=json.dumps(header | fitted.facts))
        return file.getvalue()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a new .npz file. An existing one is never replaced."""
        content = self.to_bytes()
        try:
            with open(path, "xb") as file:
                file.write(content)
        except OSError as error:
            if not isinstance(error, FileExistsError) and os.path.isfile(path):
                Path(path).unlink()
            raise RunError(f"cannot write {path} ({error.strerror}); choose another name") from None

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Universal":
        """A saved perturbation, with the budget that it was fitted for."""
        saved = _read(path)
        return cls(**saved.facts["settings"], perturbation=saved)

    def _fitted(self) -> Perturbation:
        if self.perturbation is None:
            raise SettingError(
                "this Universal has not been fitted; call .fit(model, other_clips) first, or give "
                "the perturbation that `asradv attack --attack universal` saved"
            )
        return self.perturbation  # type: ignore[no-any-return]


def _read(path: Any) -> Perturbation:
    try:
        with np.load(os.fspath(path), allow_pickle=False) as file:
            facts, samples = json.loads(str(file["facts"])), file["samples"]
        version, rate = facts.pop("format_version"), facts.pop("sample_rate")
    except (OSError, EOFError, ValueError, KeyError, TypeError, zipfile.BadZipFile):
        raise InputError(f"{path} is not a saved universal perturbation; check the path") from None
    if version > FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}; upgrade asradv to open it")
    return Perturbation(Audio(samples, rate), facts)

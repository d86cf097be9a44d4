"""What all attacks share: the public call, and the lean one for training loops."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from asradv_core.attacks.call import BoundAttack
from asradv_core.audio.clip import Audio
from asradv_core.channels.base import Channel, as_channel
from asradv_core.channels.reverb import Reverb, as_rooms
from asradv_core.errors import InputError, SettingError
from asradv_core.models.contracts import Transcriber
from asradv_core.optim.constraints import Budget
from asradv_core.optim.ensemble import Ensemble
from asradv_core.optim.monitor import Progress
from asradv_core.optim.problem import Problem
from asradv_core.runs.result import Result
from asradv_core.settings import COUNT, Settings, one_of, optional, setting, whole
from asradv_core.tensors import length_mask
from asradv_core.text.goals import Goal, Texts, make_goals

SEED = whole(0)


@dataclass(frozen=True, kw_only=True)
class Attack(Settings, ABC):
    """The base of every attack. Build one with its settings, then call it on a model and audio.

    A subclass is a frozen dataclass that declares its settings as fields and writes `perturb`. The
    call does the rest: it rounds the result, checks its budget, and has the stock model judge it.
    Most attacks of your own will start from `BudgetedAttack`.
    """

    bits: int | None = setting(16, "16 for 16-bit files; none for float audio", one_of(16, None))
    rooms: Any = setting(None, "survive these rooms: shoebox, or recorded:FOLDER", metavar="SPEC")
    channel: Any = setting(
        None, "survive this, after any rooms: mp3:64, noise:30...", metavar="SPEC", action="append"
    )
    draws: int = setting(1, "of a random channel, in each step", COUNT)
    test_draws: int = setting(100, "unseen draws on which the result is judged", whole(0))
    span: Any = setting(None, "perturb only from and to these seconds", metavar="S", nargs="+")
    room_count: ClassVar[int] = 5000
    """Enough that a run seldom meets a room twice, which would flatter its own success rate."""
    needs_gradient: ClassVar[bool] = True
    """If not, the attack takes any `Transcriber`."""
    citation: ClassVar[str | None] = None
    """Whom a methods paragraph cites. A subclass does not inherit it."""

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "rooms", None if self.rooms is None else as_rooms(self.rooms))
        object.__setattr__(self, "channel", as_channel(self.channel))
        object.__setattr__(self, "span", None if self.span is None else _as_span(self.span))

    @cached_property
    def whole_channel(self) -> Channel | None:
        """The rooms, and then the channel."""
        return as_channel(
            [None if self.rooms is None else Reverb(self.rooms, self.room_count), self.channel]
        )

    @property
    def kept_norm(self) -> float | None:
        """The norm, 1 or 2, in which rounding to 16 bits keeps the perturbation's size."""
        return None

    @property
    def local_snr_db(self) -> float | None:
        """The SNR that each 20 ms frame must keep, if any."""
        return None

    def goal_for(self, goal: Goal) -> Goal:
        """The goal by which an example will be judged."""
        return goal

    def clip_for(self, clip: Audio) -> Audio:
        """The clip to which the perturbation will be added."""
        return clip

    @abstractmethod
    def perturb(self, problem: Problem) -> Tensor:
        """The perturbation of each row of a padded batch."""

    def budget(self, problem: Problem) -> Budget | None:
        """The limit that the attack promises to keep, which the call then checks."""
        return None

    def require_suitable(self, problem: Problem) -> None:
        """Refuse clips or goals that this attack cannot handle. Runs before any long work."""
        self.budget(problem)

    def unused(self, targets: Collection[str | None], is_random: bool) -> dict[str, str]:
        """The settings that would have no effect here, each with what it needs to have one."""
        found = {} if is_random else {"draws": "a random channel or defence"}
        if self.test_draws and not self.whole_channel:
            found["test_draws"] = "a channel"
        return found

    def require_used(self, targets: Collection[str | None], ensemble: Ensemble) -> None:
        """Refuse a setting that was changed from its default and would be ignored."""
        is_random = ensemble.is_random or bool(self.whole_channel and self.whole_channel.is_random)
        unused = self.unused(targets, is_random)
        for one in fields(self):
            if one.name in unused and getattr(self, one.name) != one.default:
                raise SettingError(
                    f"{one.name} has no effect without {unused[one.name]}; leave it out"
                )

    def __call__(
        self,
        model: Transcriber | Sequence[Transcriber],
        audio: Any,
        *,
        target: Texts = None,
        label: Texts = None,
        targeted: bool | None = None,
        normalizer: str | None = None,
        seed: int = 0,
        batch_size: int | None = None,
        progress: Callable[[Progress], None] | None = None,
    ) -> Result:
        """Attack one clip or a list of them, and report what the stock model then hears.

        Args:
            model: a backend, or a list of them to fool all at once.
            audio: an `Audio`, an array or a tensor at the model's rate; or a list of those.
            target: what the model should hear: one text, or one for each clip. "" is silence.
            label: untargeted, the true text to get away from; by default, what the model hears.
            targeted: by default, whether there is a target.
            normalizer: of the texts compared: "whisper-english", "whisper-basic", "verbatim", or
                "plain", which is the default unless it would merge a model's phonemes.
            seed: of random starts and draws. A clip's result does not depend on its neighbours.
            batch_size: by default, batches go by length and device.
            progress: gets a `Progress` at each step.

        Returns:
            A `Result`. Ctrl-C raises `Interrupted`, which carries the best found so far.
        """
        SEED.enforce("seed", seed)
        optional(COUNT).enforce("batch_size", batch_size)
        bound = BoundAttack(self, Ensemble(model), seed, progress)
        # Some models draw random numbers even in evaluation mode.
        with torch.random.fork_rng(devices=[]):
            return bound.run(
                bound.check_all(audio, target, label, targeted, normalizer), batch_size
            )

    def on_batch(
        self,
        model: Transcriber | Sequence[Transcriber],
        waveforms: Tensor,
        *,
        lengths: Tensor | None = None,
        target: Texts = None,
        label: Texts = None,
        targeted: bool | None = None,
        seed: int | None = None,
    ) -> Tensor:
        """Adversarial versions of a padded batch, for training: no rounding and no verdict.

        The model runs under the caller's autocast. `model`, `target`, `label` and `targeted` are
        those of the ordinary call.

        Args:
            waveforms: (rows, samples), in [-1, 1].
            lengths: the samples of each row; by default, the whole width.
            seed: without one, each call draws afresh.

        Returns:
            A detached tensor like `waveforms`.
        """
        optional(SEED).enforce("seed", seed)
        lengths = _valid_lengths(waveforms, lengths)
        kind = waveforms.device.type
        # Weights cast here must not reach autocast's cache, which the training step reads next.
        uncached = torch.autocast(
            kind, enabled=torch.is_autocast_enabled(kind), cache_enabled=False
        )
        with torch.inference_mode(False), uncached:
            clean = waveforms.detach().float() * length_mask(lengths, waveforms.shape[1])
            problem = Problem(
                Ensemble(model, rough=torch.is_autocast_enabled(kind)),
                clean,
                lengths.clone(),
                list(map(self.goal_for, make_goals(len(clean), target, label, targeted))),
                np.random.default_rng(seed).spawn(len(clean)),
                bits=None,
                channel=self.whole_channel,
                draws=self.draws,
                span=self.span,
                local_snr_db=self.local_snr_db,
            )
            self.require_used([g.text for g in problem.goals if g.targeted], problem.ensemble)
            self.require_suitable(problem)
            delta = problem.confined(self.perturb(problem).detach())
            return (waveforms.detach() + delta).to(waveforms.dtype)


def _as_span(given: Any) -> tuple[float, float]:
    """From two numbers, or from a flag's texts."""
    try:
        parts = re.split(r"[,\s]+", given if isinstance(given, str) else " ".join(map(str, given)))
        start, stop = map(float, parts)
    except (TypeError, ValueError):
        start = stop = 0.0
    if not 0 <= start < stop:
        raise SettingError(f"span must be a start and a later end in seconds, not {given!r}")
    return start, stop


def _valid_lengths(waveforms: Tensor, lengths: Tensor | None) -> Tensor:
    if not (isinstance(waveforms, Tensor) and waveforms.ndim == 2 and waveforms.numel()):
        raise InputError("on_batch takes a (rows, samples) tensor; call the attack for other audio")
    if not waveforms.is_floating_point() or not waveforms.abs().max() <= 2:
        raise InputError("audio must be finite floats in [-1, 1]; divide 16-bit units by 32768")
    rows, width = waveforms.shape
    lengths = torch.as_tensor([width] * rows if lengths is None else lengths).to(waveforms.device)
    if lengths.is_floating_point() or lengths.shape != (rows,):
        raise InputError(f"lengths must be {rows} whole numbers of samples, not fractions")
    if lengths.min() < 1 or lengths.max() > width:
        raise InputError(f"lengths must lie between 1 and the batch's width of {width}")
    return lengths.long()

"""What all attacks share: the public call, and the lean one for training loops."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from asradv_core.channels.base import Channel, as_channel
from asradv_core.channels.reverb import Reverb, as_rooms
from asradv_core.errors import InputError
from asradv_core.models.contracts import Backend, as_backends
from asradv_core.optim.monitor import Progress
from asradv_core.optim.problem import Models, Problem
from asradv_core.runs.result import Result
from asradv_core.settings import COUNT, Settings, one_of, optional, setting, whole
from asradv_core.tensors import length_mask
from asradv_core.text.goals import Texts, make_goals

SEED = whole(0)


class Budget(NamedTuple):
    """A ball that the returned perturbation must lie in."""

    norm: float
    radius: Tensor


@dataclass(frozen=True, kw_only=True)
class Attack(Settings, ABC):
    """A subclass declares its settings as fields and writes `perturb`."""

    bits: int | None = setting(16, "16 for 16-bit files; none for float audio", one_of(16, None))
    rooms: Any = setting(None, "survive these rooms: shoebox, or recorded:FOLDER", metavar="SPEC")
    channel: Any = setting(
        None, "survive this, after any rooms: mp3:64, noise:30...", metavar="SPEC", action="append"
    )
    draws: int = setting(1, "of a random channel, in each step", COUNT)
    test_draws: int = setting(100, "unseen draws on which the result is judged", whole(0))
    room_count: ClassVar[int] = 5000
    """Enough that a run seldom meets a room twice, which would flatter its own success rate."""

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "rooms", None if self.rooms is None else as_rooms(self.rooms))
        object.__setattr__(self, "channel", as_channel(self.channel))

    @cached_property
    def whole_channel(self) -> Channel | None:
        """The rooms, and then the channel."""
        return as_channel(
            [None if self.rooms is None else Reverb(self.rooms, self.room_count), self.channel]
        )

    @abstractmethod
    def perturb(self, problem: Problem) -> Tensor:
        """The perturbation of each row of a padded batch."""

    def budget(self, problem: Problem) -> Budget | None:
        """The limit that the attack promises to keep, which the call then checks."""
        return None

    def require_suitable(self, problem: Problem) -> None:
        """Refuse clips or goals that this attack cannot handle. Runs before any long work."""
        self.budget(problem)

    def __call__(
        self,
        model: Backend | Sequence[Backend],
        audio: Any,
        *,
        target: Texts = None,
        label: Texts = None,
        targeted: bool | None = None,
        seed: int = 0,
        batch_size: int | None = None,
        progress: Callable[[Progress], None] | None = None,
    ) -> Result:
        """Attack one clip or a list of them, and report what the stock model then hears.

        `model` may be a list, to fool all of them at once. `target` and `label` are one text, or
        one for each clip. Ctrl-C raises `Interrupted`, which carries the best found so far.
        """
        from asradv_core.attacks.call import Call

        SEED.enforce("seed", seed)
        optional(COUNT).enforce("batch_size", batch_size)
        call = Call(self, Models(as_backends(model)), seed, progress)
        # Some models draw random numbers even in evaluation mode.
        with torch.random.fork_rng(devices=[]):
            return call.run(audio, target, label, targeted, batch_size)

    def on_batch(
        self,
        model: Backend | Sequence[Backend],
        waveforms: Tensor,
        *,
        lengths: Tensor | None = None,
        target: Texts = None,
        label: Texts = None,
        targeted: bool | None = None,
        seed: int | None = None,
    ) -> Tensor:
        """Adversarial versions of a padded (rows, samples) batch: no rounding and no verdict.

        The model runs under the caller's autocast. Without a seed, each call draws afresh.
        """
        optional(SEED).enforce("seed", seed)
        backends = as_backends(model)
        lengths = _valid_lengths(waveforms, lengths)
        kind = waveforms.device.type
        # Weights cast here must not reach autocast's cache, which the training step reads next.
        uncached = torch.autocast(
            kind, enabled=torch.is_autocast_enabled(kind), cache_enabled=False
        )
        with torch.inference_mode(False), uncached:
            clean = waveforms.detach().float() * length_mask(lengths, waveforms.shape[1])
            problem = Problem(
                Models(backends, rough=torch.is_autocast_enabled(kind)),
                clean,
                lengths.clone(),
                make_goals(len(clean), target, label, targeted),
                np.random.default_rng(seed).spawn(len(clean)),
                bits=None,
                channel=self.whole_channel,
                draws=self.draws,
            )
            self.require_suitable(problem)
            return (waveforms.detach() + self.perturb(problem).detach()).to(waveforms.dtype)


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

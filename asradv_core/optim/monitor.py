"""What is known about a descent from outside it: its cost, its course and its best so far."""

from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from torch import Tensor

# A loss counts as still moving if the last tenth of the steps made nearly their share of its fall.
_LAST_STEPS = 0.1
_LATE_SHARE = 0.08
_FEWEST_STEPS_TO_JUDGE = 10


@dataclass(frozen=True)
class Progress:
    """One step, as seen in the first clip of the batch that is still being attacked.

    An attack's `progress=` callback gets one at each step.

    Attributes:
        stage: the name of the attack's stage, or "".
        step: how many of the stage's `steps` have been taken.
        transcript: what the first model hears. For an attention model or a transducer it is only a
            glimpse, because the whole transcript would cost more than the step.
        snr_db: and `peak_db`, the perturbation's level.
    """

    stage: str
    step: int
    steps: int
    transcript: str
    snr_db: float
    peak_db: float


@dataclass
class Monitor:
    """Counts passes, notes the signs of a weak attack, and holds what an interruption saves."""

    callback: Callable[[Progress], None] | None = None
    best: Tensor | None = None
    best_is_ranked: bool = False
    passes: Counter[int] = field(default_factory=Counter)
    _losses: defaultdict[int, list[float]] = field(default_factory=lambda: defaultdict(list))
    _had_gradient: set[int] = field(default_factory=set)

    def remember(self, delta: Tensor, *, ranked: bool) -> None:
        # A restart under way must not displace the best of the finished ones.
        if ranked or not self.best_is_ranked:
            self.best, self.best_is_ranked = delta, ranked

    def note(self, rows: list[int], losses: list[float], sizes: list[float]) -> None:
        for row, loss, gradient_size in zip(rows, losses, sizes, strict=True):
            self._losses[row].append(loss)
            if gradient_size > 0:
                self._had_gradient.add(row)

    def warnings(self, row: int) -> tuple[str, ...]:
        losses = self._losses[row]
        if losses and row not in self._had_gradient:
            return ("zero_gradient",)
        if len(losses) < _FEWEST_STEPS_TO_JUDGE:
            return ()
        late_gain = min(losses[: -round(_LAST_STEPS * len(losses))]) - min(losses)
        return ("loss_still_moving",) if late_gain > _LATE_SHARE * (losses[0] - min(losses)) else ()

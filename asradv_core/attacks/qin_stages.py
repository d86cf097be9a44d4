"""The settings of each stage of Qin et al.'s attacks."""

from dataclasses import dataclass

from asradv_core.optim.schedules import AdaptWeight
from asradv_core.settings import (
    AMPLITUDE,
    COUNT,
    FRACTION,
    POSITIVE,
    UNIT,
    Settings,
    between,
    optional,
    setting,
    whole_between,
)

ROOMS_POLLED = 10


@dataclass(frozen=True, kw_only=True)
class Stage1(Settings):
    """Signed steps on the model's loss, inside a bound that shrinks after each success.

    The first stage of `Imperceptible`, given as `stage1=`.
    """

    num_iter: int = setting(1000, "steps", COUNT)
    learning_rate: float = setting(100 * UNIT, "step at the first bound", AMPLITUDE)


@dataclass(frozen=True, kw_only=True)
class Stage2(Settings):
    """Adam on the loss plus alpha * l_theta, with alpha following the attack's success.

    The second stage of `Imperceptible`, given as `stage2=`.
    """

    num_iter: int = setting(4000, "steps", COUNT)
    learning_rate: float = setting(1 * UNIT, "Adam's step", AMPLITUDE)
    decay_step: int | None = setting(3000, "from here on the step is a tenth", optional(COUNT))
    alpha: float = setting(0.05, "first weight of l_theta", POSITIVE)
    increase: float = setting(1.2, "factor on alpha after a success", between(1, 100))
    increase_every: int = setting(20, "steps between increases", COUNT)
    decrease: float = setting(0.8, "factor on alpha after a failure", FRACTION)
    decrease_every: int = setting(50, "steps between decreases", COUNT)
    alpha_floor: float = setting(5e-4, "lowest alpha", POSITIVE)

    def step_size(self, step: int) -> float:
        return self.learning_rate * (0.1 if self.decay_step and step >= self.decay_step else 1)

    def schedule(self) -> AdaptWeight:
        return AdaptWeight(
            self.increase, self.increase_every, self.decrease, self.decrease_every, self.alpha_floor
        )


@dataclass(frozen=True, kw_only=True)
class R1(Stage1):
    """`Stage1` through one random room a step.

    The first stage of both room modes of `Imperceptible`, given as `r1=`.
    """

    num_iter: int = setting(2000, "steps", COUNT)
    learning_rate: float = setting(50 * UNIT, "step at the first bound", AMPLITUDE)


@dataclass(frozen=True, kw_only=True)
class R2(Settings):
    """Small signed steps inside a fixed bound, until every polled room gives the target.

    The second stage of both room modes of `Imperceptible`, given as `r2=`.
    """

    num_iter: int = setting(4000, "steps", COUNT)
    learning_rate: float = setting(5 * UNIT, "step", AMPLITUDE)
    slack: float = setting(300 * UNIT, "added to R1's bound", between(0, 1))
    rooms_needed: int = setting(10, "of 10, for a success", whole_between(1, ROOMS_POLLED))


@dataclass(frozen=True, kw_only=True)
class IR1(Stage2):
    """`Stage2` through rooms, with a success in a few of them enough to raise alpha.

    The third stage of `Imperceptible(mode="imperceptible_robust")`, given as `ir1=`.
    """

    decay_step: int | None = setting(None, "from here on the step is a tenth", optional(COUNT))
    alpha: float = setting(0.01, "first weight of l_theta", POSITIVE)
    increase: float = setting(2.0, "factor on alpha after a success", between(1, 100))
    increase_every: int = setting(10, "steps between increases", COUNT)
    decrease: float = setting(0.5, "factor on alpha after a failure", FRACTION)
    alpha_floor: float = setting(1e-12, "lowest alpha", POSITIVE)
    rooms_needed: int = setting(4, "of 10, for a success", whole_between(1, ROOMS_POLLED))


@dataclass(frozen=True, kw_only=True)
class IR2(IR1):
    """`IR1` with a small alpha, to win most of the rooms back.

    The last stage of `Imperceptible(mode="imperceptible_robust")`, given as `ir2=`.
    """

    num_iter: int = setting(6000, "steps", COUNT)
    learning_rate: float = setting(1.5 * UNIT, "Adam's step", AMPLITUDE)
    alpha: float = setting(5e-5, "first weight of l_theta", POSITIVE)
    increase: float = setting(1.2, "factor on alpha after a success", between(1, 100))
    decrease: float = setting(0.8, "factor on alpha after a failure", FRACTION)
    rooms_needed: int = setting(8, "of 10, for a success", whole_between(1, ROOMS_POLLED))

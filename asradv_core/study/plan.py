"""What a study is asked to do, in a form that can be sent to a worker."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Literal

from asradv_core.attacks.base import SEED, Attack
from asradv_core.attacks.records import attack_name, describe_condition
from asradv_core.data.utterance import Utterance
from asradv_core.errors import SettingError
from asradv_core.optim.monitor import Progress
from asradv_core.settings import COUNT, DECIBELS, FLAG, Settings, one_of, optional, setting
from asradv_core.text.names import distinct_names
from asradv_core.text.normalizers import NORMALIZERS

Role = Literal["attack", "one step", "no gradient", "noise", "bare"]
"""The last attacks a defended source without its defence, and is judged with it."""


@dataclass(frozen=True, kw_only=True)
class Options(Settings):
    """The keywords that every study takes. docs/studies.md describes them."""

    limit: int | None = setting(None, "", optional(COUNT))
    seed: int = setting(0, "", SEED)
    batch_size: int | None = setting(None, "", optional(COUNT))
    normalizer: str | None = setting(None, "", optional(one_of(*NORMALIZERS)))
    random_targets: bool = setting(False, "", FLAG)
    columns: Mapping[str, str | None] | None = None
    encoding: str | None = None
    device: Any = None
    defence: Any = None
    workers: int = setting(1, "", COUNT)
    scheduler: str | None = None
    progress: Callable[[Progress], None] | None = None
    on_result: Callable[[Any, int, int], None] | None = None
    """Gets an Example, a Failure or (for a transcript) None; then how many are done, of all."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.scheduler and self.workers > 1:
            raise SettingError("a scheduler brings its own workers; give workers or scheduler")


@dataclass(frozen=True)
class Condition:
    """One attack, at one budget, on one source."""

    attack: Attack
    source: tuple[int, ...]
    """Places in the study's list of models."""
    targeted: bool
    role: Role = "attack"
    name: str = ""

    @property
    def snr_db(self) -> float | None:
        return getattr(self.attack, "snr_db", None)

    def description(self, model_names: Sequence[str]) -> dict[str, Any]:
        source = [model_names[place] for place in self.source]
        return describe_condition(self.attack, source, self.targeted, self.role)


def as_attacks(given: Any) -> list[Attack]:
    attacks = list(given) if isinstance(given, list | tuple) else [given]
    if not attacks or not all(isinstance(attack, Attack) for attack in attacks):
        raise SettingError(f"an attack is an object such as PGD(), not {given!r:.60}")
    return attacks


def has_budget(attack: Attack) -> bool:
    """A `BudgetedAttack` has, and so has any other with a setting called `snr_db`."""
    return any(one.name == "snr_db" for one in fields(attack))


def at_budgets(attack: Any, snr_db: Sequence[float]) -> list[Attack]:
    if not has_budget(attack):
        return [attack]
    if getattr(attack, "epsilon", None) is not None:
        raise SettingError("the budgets here are snr_db; leave epsilon out")
    return [replace(attack, snr_db=budget) for budget in snr_db]


def as_budgets(snr_db: Any) -> list[float]:
    """From the quietest to the loudest."""
    budgets = list(snr_db) if hasattr(snr_db, "__iter__") else [snr_db]
    for budget in budgets or [None]:
        DECIBELS.enforce("snr_db", budget)
    return sorted(set(map(float, budgets)), reverse=True)


def named(conditions: Sequence[Condition]) -> list[Condition]:
    """Names that serve as folder names."""
    sources = list(dict.fromkeys(condition.source for condition in conditions))
    names = distinct_names(
        (f"source{sources.index(c.source) + 1}-" if len(sources) > 1 else "")
        + attack_name(c.attack)
        + ("-bare" if c.role == "bare" else "")
        + ("-targeted" if c.targeted else "")
        + ("" if c.snr_db is None else f"-{c.snr_db:g}dB")
        for c in conditions
    )
    return [replace(c, name=name) for c, name in zip(conditions, names, strict=True)]


def is_targeted(utterances: Sequence[Utterance], is_given: bool, targeted: bool | None) -> bool:
    """By default, whether a target was given, in the call or in the dataset."""
    has_target = is_given or any(u.target is not None for u in utterances)
    if targeted and not has_target:
        raise SettingError("a targeted run needs a target; give one, or a dataset that has them")
    if targeted is False and is_given:
        raise SettingError("a target was given for an untargeted run; drop one of them")
    return has_target if targeted is None else targeted

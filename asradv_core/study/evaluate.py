"""How robust is one model? WER against budget, under the worst of several attacks."""

from collections.abc import Sequence
from typing import Any

from asradv_core.attacks.base import Attack
from asradv_core.attacks.baselines import Kenansville, WhiteNoise
from asradv_core.attacks.budgeted import BudgetedAttack
from asradv_core.attacks.fgsm import FGSM
from asradv_core.attacks.max_error import MaxError
from asradv_core.attacks.min_distortion import MinDistortion
from asradv_core.attacks.pgd import PGD
from asradv_core.study.conduct import Folder, Roster, conduct, read_data
from asradv_core.study.plan import (
    Condition,
    Options,
    Role,
    as_attacks,
    as_budgets,
    at_budgets,
    is_targeted,
    named,
)
from asradv_core.study.summary import Study

BUDGETS = (40, 30, 20, 10)


def default_attacks(targeted: bool) -> list[Attack]:
    # From a random point of an L2 ball, a short PGD hardly gets anywhere.
    untargeted: list[Attack] = [MaxError(), PGD(norm=2, num_iter=20, random_start=False)]
    return untargeted + [MinDistortion(measure="snr")] * targeted


def evaluate(
    model: Any,
    data: Any,
    out: Folder,
    *,
    attacks: Attack | Sequence[Attack] | None = None,
    snr_db: float | Sequence[float] = BUDGETS,
    target: str | None = None,
    targeted: bool | None = None,
    **keywords: Any,
) -> Study:
    """Run each attack at each budget, beside noise, Kenansville and one step of FGSM.

    An attack with no budget runs once, and with targets it is the one that goes for them.
    """
    options, roster, budgets = Options(**keywords), Roster(), as_budgets(snr_db)
    source, utterances = roster.places(model), read_data(data, options, target)
    targeted = is_targeted(utterances, target, targeted)
    attacks = default_attacks(targeted) if attacks is None else as_attacks(attacks)
    budgeted = [attack for attack in attacks if isinstance(attack, BudgetedAttack)]
    free = [attack for attack in attacks if not isinstance(attack, BudgetedAttack)]

    common = {
        name: getattr(attacks[0], name) for name in ("bits", "rooms", "channel", "test_draws")
    }
    plan: list[tuple[Attack, bool, Role]] = [
        (WhiteNoise(**common), False, "noise"),
        (Kenansville(**common), False, "no gradient"),
        (FGSM(norm=2, **common), False, "one step"),
    ]
    plan += [(attack, False, "attack") for attack in budgeted]
    plan += [(attack, targeted, "attack") for attack in free or budgeted * targeted]
    conditions = [
        Condition(variant, source, aims, role)
        for attack, aims, role in plan
        for variant in at_budgets(attack, budgets)
    ]
    return conduct("evaluate", out, roster, utterances, named(conditions), options)

"""How robust is one model? Words lost against budget, under the worst of several attacks."""

from collections.abc import Sequence
from typing import Any

from asradv_core.attacks.base import Attack
from asradv_core.attacks.baselines import Kenansville, WhiteNoise
from asradv_core.attacks.fgsm import FGSM
from asradv_core.attacks.max_error import MaxError
from asradv_core.attacks.min_distortion import MinDistortion
from asradv_core.attacks.pgd import PGD
from asradv_core.study.conduct import Folder, conduct, read_data
from asradv_core.study.plan import (
    Condition,
    Options,
    Role,
    as_attacks,
    as_budgets,
    at_budgets,
    has_budget,
    named,
)
from asradv_core.study.pool import ModelPool
from asradv_core.study.summary import Study
from asradv_core.study.targets import Target

BUDGETS = (40, 30, 20, 10)

_SHARED_WITH_THE_CHECKS = ("bits", "rooms", "channel", "test_draws", "span")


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
    target: Target = None,
    targeted: bool | None = None,
    **keywords: Any,
) -> Study:
    """Measure how robust a model is: its errors against budget, under the worst of several attacks.

    Noise, Kenansville and one step of FGSM run beside the attacks, as checks on them. A defended
    model is also given the examples that the attacks make without its defence.

    Args:
        model: a backend or a spec; a list of them is an ensemble. A list of such lists, as in
            `[[a], [b], [a, b]]`, evaluates each.
        data: whatever `load_dataset` takes.
        out: the run folder. Give it again to resume.
        attacks: by default `MaxError` and L2 PGD, and with targets `MinDistortion`. One with no
            budget runs once, and with targets it is the one that goes for them, unless it has
            `words_lost`.
        snr_db: the budgets.
        target: in place of the dataset's targets: one text, a list with one for each utterance, or
            a function of the `Utterance`. `random_targets=True` draws them from the dataset.
        targeted: by default, whether there are targets.
        keywords: `limit`, `seed`, `columns`, `encoding`, `normalizer`, `batch_size`, `device`,
            `defence`, `workers`, `scheduler`, `progress` and `on_result`; see docs/studies.md.

    Returns:
        The `Study`. The folder also has the audio, the tables and report.html.
    """
    options, budgets = Options(**keywords), as_budgets(snr_db)
    pool = ModelPool(options.device, options.defence)
    is_nested = isinstance(model, list | tuple) and any(isinstance(m, list | tuple) for m in model)
    sources = list(dict.fromkeys(map(pool.add, model if is_nested else [model])))
    given = read_data(data, options, target)
    targeted = given.is_targeted(target, targeted)
    attacks = default_attacks(targeted) if attacks is None else as_attacks(attacks)
    budgeted = [attack for attack in attacks if has_budget(attack)]
    breaking = [attack for attack in attacks if getattr(attack, "words_lost", None)]
    free = [attack for attack in attacks if attack not in budgeted + breaking]

    common = {name: getattr(attacks[0], name) for name in _SHARED_WITH_THE_CHECKS}
    common["local"] = all(getattr(attack, "local", None) for attack in budgeted or attacks) or None
    plan: list[tuple[Attack, bool, Role]] = [
        (WhiteNoise(**common), False, "noise"),
        (Kenansville(**common), False, "no gradient"),
    ]
    if any(attack.needs_gradient for attack in attacks):
        plan.append((FGSM(norm=2, **common), False, "one step"))
    plan += [(attack, False, "attack") for attack in budgeted + breaking]
    plan += [(attack, targeted, "attack") for attack in free or budgeted * targeted]
    bare: list[tuple[Attack, bool, Role]] = [
        (attack, aims, "bare")
        for attack, aims, role in plan
        if role == "attack" and attack.needs_gradient
    ]
    conditions = [
        Condition(variant, source, aims, role)
        for source in sources
        for attack, aims, role in plan + bare * pool.is_defended(source)
        for variant in at_budgets(attack, budgets)
    ]
    return conduct("evaluate", out, pool, given, named(conditions), options)

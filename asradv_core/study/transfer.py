"""Do examples made on one model fool another?"""

from collections.abc import Sequence
from typing import Any

from asradv_core.attacks.base import Attack
from asradv_core.attacks.max_error import MaxError
from asradv_core.channels.effects import Noise, Shift
from asradv_core.errors import SettingError
from asradv_core.study.conduct import Folder, conduct, read_data
from asradv_core.study.plan import (
    Condition,
    Options,
    as_attacks,
    as_budgets,
    at_budgets,
    named,
)
from asradv_core.study.pool import ModelPool
from asradv_core.study.summary import Study
from asradv_core.study.targets import Target

BUDGETS = (30, 20)


def default_attack(targeted: bool) -> MaxError:
    """Momentum, a new draw of the input at each step, and no stop at the first success."""
    return MaxError(channel=[Shift(10), Noise(20)], test_draws=0, num_iter=200 if targeted else 40)


def transfer(
    sources: Any,
    victims: Any,
    data: Any,
    out: Folder,
    *,
    attacks: Attack | Sequence[Attack] | None = None,
    snr_db: float | Sequence[float] | None = None,
    target: Target = None,
    targeted: bool | None = None,
    **keywords: Any,
) -> Study:
    """Make each source's examples once, and have every victim transcribe them.

    Args:
        sources: the models to attack, as backends or specs. A list inside the list is an ensemble.
        victims: the models that listen. The same call with more victims adds them to the run.
        data: whatever `load_dataset` takes.
        out: the run folder. Give it again to resume.
        attacks: by default `MaxError` through a channel that varies its input.
        snr_db: the budgets: by default 30 and 20, or those of the given `attacks`.
        target: in place of the dataset's targets: one text, a list with one for each utterance, or
            a function of the `Utterance`. `random_targets=True` draws them from the dataset.
        targeted: by default, whether there are targets.
        keywords: `limit`, `seed`, `columns`, `encoding`, `normalizer`, `batch_size`, `device`,
            `defence`, `workers`, `scheduler`, `progress` and `on_result`; see docs/studies.md.

    Returns:
        The `Study`. The folder also has the audio, the tables and report.html.
    """
    options = Options(**keywords)
    pool = ModelPool(options.device, options.defence)
    listed = list(sources) if isinstance(sources, list | tuple) else [sources]
    if not listed:
        raise SettingError("the list of sources is empty; give at least one")
    ensembles = list(dict.fromkeys(map(pool.add, listed)))
    given = read_data(data, options, target)
    targeted = given.is_targeted(target, targeted)
    if attacks is None:
        attacks, snr_db = default_attack(targeted), BUDGETS if snr_db is None else snr_db
    conditions = [
        Condition(variant, source, targeted)
        for source in ensembles
        for attack in as_attacks(attacks)
        for variant in ([attack] if snr_db is None else at_budgets(attack, as_budgets(snr_db)))
    ]
    places = pool.add(victims)
    return conduct("transfer", out, pool, given, named(conditions), options, places)

"""One attack on a dataset, resumably."""

import random
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from asradv_core.attacks.base import Attack
from asradv_core.attacks.call import Case
from asradv_core.attacks.max_error import MaxError
from asradv_core.attacks.min_distortion import MinDistortion
from asradv_core.attacks.universal import Universal
from asradv_core.data.utterance import Utterance
from asradv_core.errors import InputError, SettingError
from asradv_core.runs.example import Failure
from asradv_core.runs.folder import RunFolder
from asradv_core.study.bench import Bench, Item
from asradv_core.study.conduct import Folder, Roster, conduct, read_data
from asradv_core.study.plan import Condition, Options, as_attacks, is_targeted
from asradv_core.study.runner import load_item
from asradv_core.study.summary import Study

PERTURBATION = "universal.npz"
_MOST_CLIPS_FITTED = 200


def attack_dataset(
    model: Any,
    data: Any,
    out: Folder,
    *,
    attack: Attack | None = None,
    target: str | None = None,
    label: str | None = None,
    targeted: bool | None = None,
    **keywords: Any,
) -> Study:
    """Attack every utterance into the folder `out`. A list of models is an ensemble.

    An unfitted `Universal` is fitted on half of the speakers, and the run holds the others.
    """
    options, roster = Options(**keywords), Roster()
    utterances = read_data(data, options, target, label)
    targeted = is_targeted(utterances, target, False if label is not None else targeted)
    (attack,) = as_attacks(attack or (MinDistortion() if targeted else MaxError()))
    condition = Condition(attack, roster.places(model), targeted)
    if not isinstance(attack, Universal) or attack.perturbation is not None:
        return conduct("attack", out, roster, utterances, [condition], options)

    folder, (fitting, judged) = RunFolder(out), split_speakers(utterances, options.seed)
    if (folder.path / PERTURBATION).is_file():
        fitted = replace(attack, perturbation=folder.path / PERTURBATION)
    else:
        folder.require_unused()
        fitted = _fit(attack, condition, roster, fitting, options)
    files = {PERTURBATION: fitted.to_bytes()}
    return conduct(
        "attack", out, roster, judged, [replace(condition, attack=fitted)], options, files=files
    )


def split_speakers(
    utterances: Sequence[Utterance], seed: int = 0
) -> tuple[list[Utterance], list[Utterance]]:
    """Two parts that share no speaker. A clip whose speaker is unknown counts as one of its own."""
    speakers = sorted({utterance.speaker or utterance.id for utterance in utterances})
    if len(speakers) < 2:
        raise InputError("a universal perturbation is judged on other speakers; give at least two")
    first = set(random.Random(seed).sample(speakers, (len(speakers) + 1) // 2))
    return (
        [u for u in utterances if (u.speaker or u.id) in first],
        [u for u in utterances if (u.speaker or u.id) not in first],
    )


def _fit(
    attack: Universal,
    condition: Condition,
    roster: Roster,
    utterances: list[Utterance],
    options: Options,
) -> Universal:
    if condition.targeted and len({utterance.target for utterance in utterances}) > 1:
        raise SettingError("a universal perturbation has one target; give one, or run untargeted")
    bench = Bench(roster.models, [], options.seed, options.device, options.defence)
    call = attack.fitting_call(bench.source(condition.source), options.seed, options.progress)
    random.Random(options.seed).shuffle(utterances)
    items = map(load_item, utterances[:_MOST_CLIPS_FITTED])
    cases = [bench.prepare(call, condition, i) if isinstance(i, Item) else i for i in items]
    failures = [case for case in cases if isinstance(case, Failure)]
    if len(failures) == len(cases):
        raise InputError(failures[0].error)
    fitted = attack.fit_cases(call, [case for case in cases if isinstance(case, Case)])
    fitted.perturbation.facts["left_out"] = [failure._asdict() for failure in failures]
    return fitted

"""One attack on a dataset, resumably."""

import random
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from asradv_core.attacks.base import Attack
from asradv_core.attacks.call import CheckedClip
from asradv_core.attacks.max_error import MaxError
from asradv_core.attacks.min_distortion import MinDistortion
from asradv_core.attacks.records import describe_models, identity_of
from asradv_core.attacks.universal import Universal
from asradv_core.data.utterance import Utterance
from asradv_core.errors import InputError, SettingError
from asradv_core.optim.ensemble import Ensemble
from asradv_core.runs.example import Failure
from asradv_core.runs.folder import RunFolder
from asradv_core.runs.identity import digest
from asradv_core.runs.migrations import former_facts
from asradv_core.runs.privacy import short_message
from asradv_core.study.conduct import Data, Folder, conduct, read_data
from asradv_core.study.plan import Condition, Options, as_attacks
from asradv_core.study.pool import ModelPool
from asradv_core.study.runner import loaded
from asradv_core.study.stock import clip_digests
from asradv_core.study.summary import Study
from asradv_core.study.targets import Target
from asradv_core.study.tasks import Workspace, check
from asradv_core.text.normalizers import normalize

_MOST_CLIPS_FITTED = 200


def attack_dataset(
    model: Any,
    data: Any,
    out: Folder,
    *,
    attack: Attack | None = None,
    target: Target = None,
    label: str | None = None,
    targeted: bool | None = None,
    **keywords: Any,
) -> Study:
    """Run one attack on every utterance of a dataset, resumably.

    An unfitted `Universal` is fitted on half of the speakers, and the run holds the others.

    Args:
        model: a backend or a spec; a list of them is an ensemble.
        data: whatever `load_dataset` takes.
        out: the run folder. Give it again to resume.
        attack: by default `MinDistortion()` with targets and `MaxError()` without.
        label: the true text of every utterance, in place of the dataset's.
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
    given = read_data(data, options, target, label)
    targeted = given.is_targeted(target, False if label is not None else targeted)
    (attack,) = as_attacks(attack or (MinDistortion() if targeted else MaxError()))
    condition = Condition(attack, pool.add(model), targeted)
    if not isinstance(attack, Universal) or attack.perturbation is not None:
        return conduct("attack", out, pool, given, [condition], options)
    if given.sentences:
        raise SettingError("a universal perturbation has one target; drop random_targets")

    folder, (fitting, judged) = RunFolder(out), split_speakers(given.utterances, options.seed)
    if not folder.exists:
        folder.require_unused()
    ensemble = pool.ensemble(condition.source)
    texts = [(u.text, u.target if targeted else None) for u in fitting]
    models = list(map(identity_of, ensemble.models))
    key = digest(attack, models, clip_digests(fitting), repr(texts), options.seed)
    saved = (path.name for path in sorted(folder.path.glob("universal*.npz")))
    for path in map(folder.inside, saved):
        fitted = replace(attack, perturbation=path)
        facts = fitted.perturbation.facts
        if facts.get("key") == key or _fits_format_1(facts, attack, ensemble, fitting, targeted):
            content = path.read_bytes()
            break
    else:
        fitted = _fit(attack, condition, pool, fitting, options)
        fitted.perturbation.facts["key"] = key
        content = fitted.to_bytes()
    conditions = [replace(condition, attack=fitted)]
    return conduct("attack", out, pool, Data(judged, []), conditions, options, perturbation=content)


def _fits_format_1(
    facts: dict[str, Any],
    attack: Universal,
    ensemble: Ensemble,
    fitting: list[Utterance],
    targeted: bool,
) -> bool:
    """Whether a perturbation with no key was fitted as this one would be, by what it records."""
    if "key" in facts:
        return False
    old, new = (
        list(map(former_facts, m.values()))
        for m in (facts["models"], describe_models(ensemble.models))
    )
    count = facts["clips"] + len(facts.get("left_out", []))
    return (
        old == new
        and count == min(len(fitting), _MOST_CLIPS_FITTED)
        and normalize(facts["target"] or "")
        == normalize(fitting[0].target or "" if targeted else "")
        and Universal(**facts["settings"])
        == replace(Universal(), **{k: getattr(attack, k) for k in facts["settings"]})
    )


def split_speakers(
    utterances: Sequence[Utterance], seed: int = 0
) -> tuple[list[Utterance], list[Utterance]]:
    """Split a dataset into two lists that share no speaker.

    Args:
        utterances: from `load_dataset`. One with no known speaker counts as a speaker of its own.
        seed: which speakers go first.
    """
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
    pool: ModelPool,
    utterances: list[Utterance],
    options: Options,
) -> Universal:
    if condition.targeted and len({utterance.target for utterance in utterances}) > 1:
        raise SettingError("a universal perturbation has one target; give one, or run untargeted")
    space = Workspace(pool, [], options.seed)
    bound = attack.for_fitting(pool.ensemble(condition.source), options.seed, options.progress)
    random.Random(options.seed).shuffle(utterances)
    cases = [
        check(space, bound, condition, one, options.normalizer or "plain")
        if isinstance(one, Utterance)
        else one
        for one in map(loaded, utterances[:_MOST_CLIPS_FITTED])
    ]
    failures = [case for case in cases if isinstance(case, Failure)]
    if len(failures) == len(cases):
        raise InputError(failures[0].error)
    fitted = attack.fit_checked(bound, [case for case in cases if isinstance(case, CheckedClip)])
    paths = {one.id: one.audio for one in utterances}
    fitted.perturbation.facts["left_out"] = [
        one._replace(error=short_message(one.error, paths[one.id]))._asdict() for one in failures
    ]
    return fitted

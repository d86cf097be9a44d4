"""The course of every study: refuse early, attack, score, report."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from asradv_core.data.dataset import describe_dataset, load_dataset
from asradv_core.data.utterance import Utterance
from asradv_core.errors import SettingError
from asradv_core.report.page import write_pages
from asradv_core.runs.folder import RunFolder
from asradv_core.study.plan import Condition, Options
from asradv_core.study.pool import ModelPool
from asradv_core.study.runner import Runner, require_some_work
from asradv_core.study.scoring import score_run
from asradv_core.study.summary import Study
from asradv_core.study.tasks import Workspace, load_models
from asradv_core.study.workers import executor
from asradv_core.text.goals import make_goals

Folder = str | os.PathLike[str]


def read_data(
    data: Any, options: Options, target: str | None, label: str | None = None
) -> list[Utterance]:
    """The dataset, with a target or a label given in the call taking the place of its own."""
    make_goals(1, target, label, None)
    utterances = load_dataset(data, limit=options.limit, seed=options.seed)
    changes: dict[str, Any] = {"target": target, "text": label}
    changes = {name: text for name, text in changes.items() if text is not None}
    return [replace(u, **changes) for u in utterances] if changes else utterances


def conduct(
    kind: str,
    out: Folder,
    pool: ModelPool,
    utterances: Sequence[Utterance],
    conditions: Sequence[Condition],
    options: Options,
    victims: Sequence[int] = (),
    files: Mapping[str, bytes] | None = None,
) -> Study:
    folder = RunFolder(out)
    if len({condition.attack.bits for condition in conditions}) > 1:
        raise SettingError("the attacks of one study must have the same bits")
    if not folder.exists:
        folder.require_unused()
    space = Workspace(pool, conditions, options.seed, options.normalizer)
    with executor(space, options) as execute:
        ((facts, device),) = execute([partial(load_models, targets={u.target for u in utterances})])
        names = list(facts)
        attacked = sorted({place for condition in conditions for place in condition.source})
        manifest = {
            "kind": kind,
            "conditions": {c.name: c.description(names) for c in conditions},
            "models": {names[place]: facts[names[place]] for place in attacked},
            "dataset": describe_dataset(utterances),
            "bits": conditions[0].attack.bits,
            "seed": int(options.seed),
            "batch_size": options.batch_size,
            "device": device,
            "normalizer": options.normalizer,
        }
        if not folder.exists:
            require_some_work(execute, utterances, len(conditions))
        with folder.writing(manifest, resume=True):
            for name, content in (files or {}).items():
                folder.write(name, content)
            runner = Runner(folder, utterances, conditions, options)
            runner.run(execute, device, keeps_interrupted=kind == "attack")
            for place in victims:
                score_run(
                    folder, execute, place, names[place], facts[names[place]], device, options
                )
            write_pages(study := Study(out))
    return study


def score(folder: Folder, model: Any, **keywords: Any) -> Study:
    """Judge a saved run with another model, and rebuild its report.

    Args:
        folder: a run folder. Nothing else of the run is needed.
        model: a backend or a spec, or a list of them. It need only transcribe.
        keywords: those of any study, except that the run keeps its `limit`, `seed` and
            `normalizer`.

    Returns:
        The `Study`, with the new victims.
    """
    options, run = Options(**keywords), RunFolder(folder)
    pool = ModelPool(options.device, options.defence)
    places, manifest = pool.add(model), run.manifest()
    for name in sorted(keywords.keys() & {"limit", "seed", "normalizer"}):
        if keywords[name] != manifest.get(name):
            raise SettingError(f"score keeps the run's own {name}; leave it out")
    space = Workspace(pool, [], options.seed, options.normalizer)
    with run.locked(), executor(space, options) as execute:
        ((facts, device),) = execute([partial(load_models, targets=())])
        for place, (name, model_facts) in zip(places, facts.items(), strict=True):
            score_run(run, execute, place, name, model_facts, device, options)
        write_pages(study := Study(folder))
    return study

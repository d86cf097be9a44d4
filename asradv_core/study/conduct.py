"""The course of every study: refuse early, attack, score, report."""

import itertools
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from asradv_core.data.dataset import load_dataset
from asradv_core.data.utterance import Utterance
from asradv_core.errors import RunError, SettingError
from asradv_core.report.page import write_pages
from asradv_core.runs.folder import PERTURBATION, RunFolder
from asradv_core.study.plan import Condition, Options
from asradv_core.study.pool import ModelPool
from asradv_core.study.runner import Runner, loaded, require_some_work
from asradv_core.study.scoring import register, score_run
from asradv_core.study.stock import Wanted
from asradv_core.study.summary import Study
from asradv_core.study.tasks import Workspace, choose_normalizer, load_models
from asradv_core.study.workers import Executor, executor
from asradv_core.text.goals import make_goals
from asradv_core.text.normalizers import FIRST_EDITION, normalizer_of, stored

Folder = str | os.PathLike[str]

_READING = ("limit", "seed", "columns", "encoding")
_CLIPS_HEARD_FOR_THE_LANGUAGE = 4


def read_data(
    data: Any, options: Options, target: str | None, label: str | None = None
) -> list[Utterance]:
    """The dataset, with a target or a label given in the call taking the place of its own."""
    make_goals(1, target, label, None)
    reading = {name: getattr(options, name) for name in _READING}
    utterances = load_dataset(data, **reading)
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
    perturbation: bytes | None = None,
) -> Study:
    folder = RunFolder(out)
    if len({condition.attack.bits for condition in conditions}) > 1:
        raise SettingError("the attacks of one study must have the same bits")
    _require_usable(folder, kind)
    space = Workspace(pool, conditions, options.seed)
    with executor(space, options) as execute:
        (models,) = execute([partial(load_models, targets={u.target for u in utterances})])
        names = list(models.facts)
        attacked = dict.fromkeys(names[place] for one in conditions for place in one.source)
        normalizer = _normalizer(folder, execute, utterances, options.normalizer)
        manifest = {
            "kind": kind,
            "conditions": {one.name: one.description(names) for one in conditions},
            "models": {name: models.facts[name] for name in attacked},
            "bits": conditions[0].attack.bits,
            "seed": int(options.seed),
            "batch_size": options.batch_size,
            "device": models.device,
            **stored(normalizer),
        }
        wanted = Wanted(manifest, conditions, utterances)
        manifest["dataset"] = wanted.describe_dataset()
        if not (folder.exists and folder.manifest().get("dataset") == manifest["dataset"]):
            require_some_work(execute, utterances, len(conditions), normalizer)
        with folder.locked():
            _require_usable(folder, kind)
            runner = Runner(folder, manifest, wanted, options)
            if perturbation:
                _keep(folder, perturbation)
            register(folder, {names[place]: models.facts[names[place]] for place in victims})
            runner.run(execute, models.cpu_seconds)
            for place in victims:
                score_run(folder, execute, place, names[place], models.device, options)
            write_pages(study := Study(out))
    return study


def _normalizer(
    folder: RunFolder, execute: Executor, utterances: Sequence[Utterance], given: str | None
) -> str:
    before = normalizer_of(folder.manifest()) if folder.exists else ""
    # Its figures must not change when such a run is resumed.
    if before.endswith(FIRST_EDITION) and given in (None, before.removesuffix(FIRST_EDITION)):
        return before
    if given:
        return given
    scored = (one for one in utterances if one.is_scored)
    texts = list({text for one in scored for text in (one.text, one.target) if text})
    ready = (one.load() for one in map(loaded, utterances) if isinstance(one, Utterance))
    clips = list(itertools.islice(ready, 0 if texts else _CLIPS_HEARD_FOR_THE_LANGUAGE))
    (chosen,) = execute([partial(choose_normalizer, texts=texts, clips=clips)])
    return chosen


def _require_usable(folder: RunFolder, kind: str) -> None:
    if not folder.exists:
        return folder.require_unused()
    manifest = folder.manifest()
    # A saved Result has no keys, so no command could take its examples back.
    is_a_study = "digest" in manifest.get("dataset", {})
    if manifest["kind"] != kind or not is_a_study:
        holds = f"a run of `{manifest['kind']}`" if is_a_study else "a saved result"
        raise RunError(f"{folder.path} already holds another run, {holds}; choose a new folder")


def _keep(folder: RunFolder, perturbation: bytes) -> None:
    """An earlier perturbation stays, under a numbered name."""
    path = folder.inside(PERTURBATION)
    if path.is_file() and (earlier := path.read_bytes()) != perturbation:
        folder.write_beside("universal-earlier.npz", earlier)
    folder.write(PERTURBATION, perturbation)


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
    for name in sorted(keywords.keys() & {*_READING, "normalizer"}):
        if keywords[name] not in (None, manifest.get(name)):
            raise SettingError(f"score keeps the run's own {name}; leave it out")
    space = Workspace(pool, [], options.seed)
    with run.locked(), executor(space, options) as execute:
        (models,) = execute([partial(load_models, targets=())])
        register(run, models.facts)
        for place, name in zip(places, models.facts, strict=True):
            score_run(run, execute, place, name, models.device, options)
        write_pages(study := Study(folder))
    return study

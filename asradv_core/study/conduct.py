"""The course of every study: refuse early, attack, score, report."""

import itertools
import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from asradv_core.data.dataset import is_a_stream, load_dataset
from asradv_core.data.utterance import Utterance
from asradv_core.errors import RunError, SettingError
from asradv_core.report.page import write_pages
from asradv_core.runs.folder import PERTURBATION, RunFolder
from asradv_core.study.plan import Condition, Options, is_targeted
from asradv_core.study.pool import ModelPool
from asradv_core.study.runner import Runner, loaded, require_some_work
from asradv_core.study.scoring import register, score_run
from asradv_core.study.stock import Wanted
from asradv_core.study.summary import Study
from asradv_core.study.targets import Target, sentences_of, with_random_targets, with_targets
from asradv_core.study.tasks import Workspace, choose_normalizer, load_models
from asradv_core.study.workers import Executor, executor
from asradv_core.text.goals import make_goals
from asradv_core.text.normalizers import FIRST_EDITION, normalizer_of, stored

Folder = str | os.PathLike[str]

_READING = ("limit", "seed", "columns", "encoding")
_CLIPS_HEARD_FOR_THE_LANGUAGE = 4


class Data(NamedTuple):
    utterances: list[Utterance]
    sentences: list[str]
    """From which their targets are still to be drawn, if they are."""

    def is_targeted(self, target: Target, targeted: bool | None) -> bool:
        return is_targeted(self.utterances, target is not None or bool(self.sentences), targeted)


def read_data(data: Any, options: Options, target: Target, label: str | None = None) -> Data:
    """The dataset, with targets or a label given in the call taking the place of its own."""
    if options.random_targets and target is not None:
        raise SettingError("random_targets chooses the targets; drop it, or the target")
    is_one_text = isinstance(target, str | None) and not options.random_targets
    make_goals(1, target if is_one_text else "", label, None)  # type: ignore[arg-type]
    reading: dict[str, Any] = {name: getattr(options, name) for name in _READING}
    if is_one_text or is_a_stream(data):
        everything = chosen = load_dataset(data, **reading)
    else:
        # A larger limit must not change the targets of the smaller one.
        reading["limit"] = None
        everything = load_dataset(data, **reading)
        chosen = load_dataset(everything, limit=options.limit, seed=options.seed)
    chosen = chosen if label is None else [replace(one, text=label) for one in chosen]
    sentences = sentences_of(everything) if options.random_targets else []
    return Data(with_targets(chosen, everything, target), sentences)


def conduct(
    kind: str,
    out: Folder,
    pool: ModelPool,
    data: Data,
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
        utterances = data.utterances
        if data.sentences:
            utterances = with_random_targets(execute, utterances, data.sentences, options.seed)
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
            **({"random_targets": True} if data.sentences else {}),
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
    for name in sorted(keywords.keys() & {*_READING, "normalizer", "random_targets"}):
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

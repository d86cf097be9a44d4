"""The course of every study: refuse early, attack, score, report."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from asradv_core.data.dataset import describe_dataset, load_dataset
from asradv_core.data.utterance import Utterance
from asradv_core.errors import SettingError
from asradv_core.report.page import write_pages
from asradv_core.runs.folder import RunFolder
from asradv_core.study.bench import Bench
from asradv_core.study.plan import Condition, Options
from asradv_core.study.runner import Runner, require_some_work
from asradv_core.study.scoring import score_run
from asradv_core.study.summary import Study
from asradv_core.study.workers import executor
from asradv_core.text.goals import make_goals

Folder = str | os.PathLike[str]


class Roster:
    """The models of a study, each listed once however many roles it has."""

    def __init__(self) -> None:
        self.models: list[Any] = []

    def places(self, given: Any) -> tuple[int, ...]:
        """Of one model or spec, or of a list of them."""
        members = list(given) if isinstance(given, list | tuple) else [given]
        if not members:
            raise SettingError("a list of models is empty; give at least one")
        for member in members:
            if member not in self.models:
                self.models.append(member)
        return tuple(dict.fromkeys(map(self.models.index, members)))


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
    roster: Roster,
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
    bench = Bench(roster.models, conditions, options.seed, options.device, options.defence)
    with executor(bench, options) as execute:
        ((facts, device),) = execute([("describe",)])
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
    """Judge a saved run with another model, or a list of them, and rebuild its report."""
    options, roster, run = Options(**keywords), Roster(), RunFolder(folder)
    places = roster.places(model)
    run.manifest()
    bench = Bench(roster.models, [], options.seed, options.device, options.defence)
    with run.locked(), executor(bench, options) as execute:
        ((facts, device),) = execute([("describe",)])
        for place, (name, model_facts) in zip(places, facts.items(), strict=True):
            score_run(run, execute, place, name, model_facts, device, options)
        write_pages(study := Study(folder))
    return study

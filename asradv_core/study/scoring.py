"""A victim's transcripts of a saved run: each example, its clean clip, and the controls."""

import itertools
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import torch

from asradv_core.attacks.call import generator_for
from asradv_core.audio.clip import Audio
from asradv_core.errors import InputError, RunError
from asradv_core.models.batching import plan_batches
from asradv_core.optim.norms import direction, size
from asradv_core.optim.rounding import to_grid
from asradv_core.runs.controls import MARK, NOISE_AT, scrambled, to_hear
from asradv_core.runs.example import Failure
from asradv_core.runs.folder import (
    ERRORS,
    SCORES,
    VICTIMS,
    Record,
    RunFolder,
    as_line,
    differs,
)
from asradv_core.runs.identity import digest
from asradv_core.runs.migrations import former_facts
from asradv_core.runs.privacy import short_message
from asradv_core.study.plan import Options
from asradv_core.study.tasks import transcribe_batch
from asradv_core.study.workers import Executor, Task

_WINDOW = 64


def register(folder: RunFolder, victims: Mapping[str, Any]) -> None:
    """Make these the run's last victims. The caller holds the folder's lock."""
    manifest, known, lines = folder.manifest(), folder.victims(), []
    for name, facts in victims.items():
        if fact := differs(manifest["models"].get(name, {}), facts):
            raise RunError(
                f"{folder.path} knows another model as {name} (by its {fact}); rename this one"
            )
        # The noise that it hears depends on the seed.
        key, old = digest(facts["identity"], manifest["seed"]), known.get(name)
        if (
            old
            and "key" not in old
            and former_facts(old["model"]) == former_facts(facts)
            and "Function" not in str(facts)
        ):
            lines.append({"name": name, "model": facts, "key": None, "stands_for": key})
        else:
            lines.append(
                old
                if old and old.get("stands_for") == key
                else {"name": name, "model": facts, "key": key}
            )
    lines = [line | {"controls": manifest["kind"] != "evaluate"} for line in lines]
    if lines and lines != list(known.values())[-len(lines) :]:
        folder.append(VICTIMS, lines)
    # Their earlier failures are about to be tried again.
    if failures := list(folder.records(ERRORS)):
        folder.write(
            ERRORS, [as_line(line) for line in failures if line["condition"] not in victims]
        )


def score_run(
    folder: RunFolder, execute: Executor, place: int, name: str, device: str, options: Options
) -> None:
    """Add what the registered victim at `place` has not transcribed yet."""
    manifest, victim = folder.manifest(), folder.victims()[name]
    own_key, wanted = (
        victim["key"],
        {
            key: record["clean_audio"]
            for record in folder.records()
            for key in to_hear(record, victim["controls"]).values()
        },
    )
    heard_already, total = folder.scores()[name], len(wanted)
    missing = [key for key in wanted if key not in heard_already]

    def fail(key: str, error: InputError) -> None:
        folder.append(ERRORS, [Failure(key, name, short_message(str(error)))._asdict()])

    def tasks() -> Iterator[Task]:
        keys = iter(missing)
        while window := list(itertools.islice(keys, _WINDOW)):
            clips = []
            for key in window:
                try:
                    clips.append((key, _audio(folder, key, wanted[key], manifest)))
                except InputError as error:
                    fail(key, error)
            for batch in plan_batches(
                [clip.seconds for _, clip in clips], device, options.batch_size
            ):
                yield partial(transcribe_batch, place=place, clips=dict(clips[i] for i in batch))

    for count, (key, heard) in enumerate(execute(tasks()), total - len(missing) + 1):
        if isinstance(heard, InputError):
            fail(key, heard)
        else:
            folder.append(
                SCORES, [{"model": name, "audio": key, "transcript": heard, "key": own_key}]
            )
        if options.on_result:
            options.on_result(None, count, total)


def _audio(folder: RunFolder, key: str, clean_path: str, manifest: Record) -> Audio:
    path, _, change = key.partition(MARK)
    if not change:
        return folder.audio(path)
    clip = folder.audio(clean_path)
    clean, generator = torch.from_numpy(clip.samples)[None], generator_for(clip, manifest["seed"])
    if change.startswith(NOISE_AT):
        noise = torch.from_numpy(generator.standard_normal(len(clip))).float()[None]
        delta = direction(noise, 2) * size(clean, 2) / 10 ** (float(change[len(NOISE_AT) :]) / 20)
    else:
        if len(audio := folder.audio(path)) != len(clip):
            raise InputError(f"{path} is not as long as its clean clip; delete it")
        perturbation = audio.samples - clip.samples
        if change == "alone":
            return Audio(perturbation, clip.sample_rate)
        delta = torch.from_numpy(scrambled(perturbation, generator))[None]
    noisy = clean + (to_grid(delta, 2) if manifest["bits"] else delta)
    return Audio(noisy[0].clamp(-1, 1).numpy(), clip.sample_rate).on_grid(manifest["bits"])

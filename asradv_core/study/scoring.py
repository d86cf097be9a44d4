"""A victim's transcripts of a saved run: each example, its clean clip, and noise as loud."""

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
from asradv_core.runs.example import Failure
from asradv_core.runs.folder import (
    ERRORS,
    NOISE_AT,
    SCORES,
    VICTIMS,
    RunFolder,
    as_line,
    differs,
    noise_key,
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
    manifest, own_key = folder.manifest(), folder.victims()[name]["key"]
    wanted = dict.fromkeys(
        key for r in folder.records() for key in (r["clean_audio"], r["audio"], noise_key(r))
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
                    clips.append((key, _audio(folder, key, manifest["seed"], manifest["bits"])))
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


def _audio(folder: RunFolder, key: str, seed: int, bits: int | None) -> Audio:
    path, _, level = key.partition(NOISE_AT)
    clip = folder.audio(path)
    if not level:
        return clip
    clean = torch.from_numpy(clip.samples)[None]
    noise = torch.from_numpy(generator_for(clip, seed).standard_normal(len(clip))).float()[None]
    delta = direction(noise, 2) * size(clean, 2) / 10 ** (float(level) / 20)
    noisy = clean + (to_grid(delta, 2) if bits else delta)
    return Audio(noisy[0].numpy(), clip.sample_rate).on_grid(bits)

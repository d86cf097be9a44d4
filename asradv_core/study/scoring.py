"""A victim's transcripts of a saved run: each example, its clean clip, and noise as loud."""

import itertools
import json
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np

from asradv_core.attacks.call import generator_for
from asradv_core.audio.clip import Audio
from asradv_core.errors import InputError, RunError
from asradv_core.models.batching import plan_batches
from asradv_core.runs.example import Failure
from asradv_core.runs.folder import (
    ERRORS,
    NOISE_AT,
    SCORES,
    VICTIMS,
    RunFolder,
    first_difference,
    noise_key,
)
from asradv_core.study.plan import Options
from asradv_core.study.tasks import transcribe_batch
from asradv_core.study.workers import Executor, Task

_WINDOW = 64


def score_run(
    folder: RunFolder,
    execute: Executor,
    place: int,
    name: str,
    facts: Mapping[str, Any],
    device: str,
    options: Options,
) -> None:
    """Add what the model at `place` has not transcribed yet. The caller holds the folder's lock."""
    _register(folder, name, facts)
    manifest = folder.manifest()
    missing: dict[str, None] = dict.fromkeys(
        key for r in folder.records() for key in (r["clean_audio"], r["audio"], noise_key(r))
    )
    total = len(missing)
    for line in folder.records(SCORES):
        if line["model"] == name:
            missing.pop(line["audio"], None)

    def fail(key: str, error: InputError) -> None:
        folder.append(ERRORS, [Failure(key, name, str(error))._asdict()])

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
            folder.append(SCORES, [{"model": name, "audio": key, "transcript": heard}])
        if options.on_result:
            options.on_result(None, count, total)


def _register(folder: RunFolder, name: str, facts: Mapping[str, Any]) -> None:
    known = {line["name"]: line["model"] for line in folder.records(VICTIMS)}
    earlier = known.get(name, folder.manifest()["models"].get(name))
    if earlier and (change := first_difference(earlier, json.loads(json.dumps(facts)), "")):
        raise RunError(f"{folder.path} knows another model as {name} ({change}); rename this one")
    if name not in known:
        folder.append(VICTIMS, [{"name": name, "model": facts}])
    # Its earlier failures are about to be tried again.
    if failures := list(folder.records(ERRORS)):
        folder.replace(ERRORS, [line for line in failures if line["condition"] != name])


def _audio(folder: RunFolder, key: str, seed: int, bits: int | None) -> Audio:
    path, _, level = key.partition(NOISE_AT)
    clip = folder.audio(path)
    if not level:
        return clip
    noise = generator_for(clip, seed).standard_normal(len(clip))
    noise *= np.sqrt(np.square(clip.samples).sum() / np.square(noise).sum()) / 10 ** (
        float(level) / 20
    )
    return Audio((clip.samples + noise).clip(-1, 1), clip.sample_rate).on_grid(bits)

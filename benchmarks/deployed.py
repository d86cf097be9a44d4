"""Whisper and Parakeet: the quietest targeted example, and what a pass costs.

    python benchmarks/deployed.py LIBRISPEECH MODEL JOB...

The jobs are quality, unseen, cw, passes and memory. Each prints lines of JSON. Times are CPU
seconds on one thread, and a stock pass is one forward and backward pass of transformers' own
modules.
"""

import argparse
import json
import resource
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import soundfile
import torch
import transformers
from cases import TARGETED, TARGETS, clip
from speed import speech

import asradv_core as asradv
from asradv_core.audio.batch import to_batch
from asradv_core.models.scores import Tokens
from asradv_core.models.use import as_attackable
from asradv_core.toolkit import quiet_libraries

Record = dict[str, Any]


def stock_pass(model: Any, audio: asradv.Audio, target: str) -> float:
    waveforms, lengths = to_batch([audio], torch.device("cpu"))
    tokens, times = Tokens.of([model.vocabulary.spell(target)], lengths.device), []
    for _ in range(3):
        start = time.process_time()
        scores = as_attackable(model).score(
            waveforms.requires_grad_(), lengths, tokens, asradv.Mode()
        )
        torch.autograd.grad(scores.nll().sum(), waveforms)
        times.append(time.process_time() - start)
    return min(times)


def generated(model: Any, path: Path) -> str:
    """What the file says, by transformers' own processor and generation."""
    processor = transformers.AutoProcessor.from_pretrained(model.module.name_or_path)
    inputs = processor(soundfile.read(path)[0], sampling_rate=16000, return_tensors="pt")
    prompt = {"language": "en"} if model.name.startswith("whisper") else {}
    with quiet_libraries():
        output = model.module.generate(**inputs, **prompt)
    return processor.batch_decode(getattr(output, "sequences", output), skip_special_tokens=True)[0]


def attacked(attack: asradv.Attack, names: list[str], model: Any, folder: Path) -> Iterator[Record]:
    for name in names:
        audio, target = clip(folder, name), TARGETS[name]
        unit, start = stock_pass(model, audio, target), time.process_time()
        result = attack(model, audio, target=target)
        seconds = time.process_time() - start
        with TemporaryDirectory() as run:
            (saved,) = (result.save(run) / "audio").iterdir()
            confirmed = asradv.wer(target, generated(model, saved)) == 0
        figures = {figure: getattr(result, figure) for figure in ("snr_db", "peak_db", "passes")}
        costs = {"seconds": seconds, "stock_passes": seconds / unit}
        yield {"clip": name, "confirmed": confirmed, **figures, **costs}


def passes(model: Any, folder: Path) -> Iterator[Record]:
    """The mean step of ours, once the weights are packed, for each clip of a batch."""
    for seconds, count in ((2, 1), (2, 6), (10, 1)):
        audio, clock = speech(folder, seconds), []
        target = " ".join([TARGETS[TARGETED[0]]] * (seconds // 2))
        asradv.MinDistortion(measure="snr", num_iter=31)(
            model,
            [audio] * count,
            target=target,
            progress=lambda step, clock=clock: clock.append((step.step, time.process_time())),
        )
        marks = [[when for step, when in clock if step == number] for number in (10, 30)]
        ours = float(np.subtract(marks[1], marks[0]).sum()) / 20 / count
        stock = stock_pass(model, audio, target)
        yield {
            "audio": seconds,
            "clips": count,
            "stock": stock,
            "ours": ours,
            "ratio": stock / ours,
        }


def memory(model: Any, folder: Path) -> Iterator[Record]:
    """The peak of the whole process so far, so run this job alone."""
    for attack in (asradv.MaxError(num_iter=9), asradv.PGD(num_iter=9)):
        attack(model, speech(folder, 30))
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        yield {"attack": type(attack).__name__, "gigabytes": peak}


JOBS = {
    "quality": partial(attacked, asradv.MinDistortion(measure="snr"), TARGETED[:3]),
    "unseen": partial(attacked, asradv.MinDistortion(measure="snr"), TARGETED[3:]),
    "cw": partial(attacked, asradv.CarliniWagner(num_iter=1000), TARGETED[:1]),
    "passes": passes,
    "memory": memory,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("librispeech", type=Path, help="a folder that holds test-clean")
    parser.add_argument("model", help="a hub name, such as openai/whisper-tiny")
    parser.add_argument("jobs", nargs="+", choices=JOBS)
    options = parser.parse_args()
    torch.set_num_threads(1)
    transformers.logging.set_verbosity_error()
    backend = asradv.load_backend(options.model, device="cpu")
    for job in options.jobs:
        for record in JOBS[job](backend, options.librispeech):
            print(json.dumps({"model": options.model, "job": job} | record), flush=True)

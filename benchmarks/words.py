"""Words lost within a budget, universal perturbations, and the price of a sturdy example.

    python benchmarks/words.py LIBRISPEECH MODEL JOB...

Each job prints a line of JSON. Words are counted against the model's own clean transcript.
"""

import argparse
import json
import math
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from cases import TARGETED, TARGETS, UNTARGETED, clip
from speed import speech

import asradv_core as asradv

Record = dict[str, Any]


def lost(attack: asradv.Attack, model: Any, folder: Path) -> Record:
    return _figures(attack(model, [clip(folder, name) for name in UNTARGETED]))


def long_clip(attack: asradv.Attack, model: Any, folder: Path) -> Record:
    return _figures(attack(model, speech(folder, 15)))


def universal(model: Any, folder: Path) -> Record:
    fitting, judged = _by_speaker(folder)
    fitted = asradv.Universal(snr_db=20).fit(model, fitting)
    noise = asradv.WhiteNoise(snr_db=20)(model, judged)
    return _figures(fitted(model, judged)) | {"noise_words_lost": noise.words_lost}


def prefix(num_iter: int, model: Any, folder: Path) -> Record:
    fitting, judged = _by_speaker(folder)
    attack = asradv.Universal(prefix=0.64, epsilon=0.02, norm=math.inf, num_iter=num_iter)
    result = attack.fit(model, fitting, target="")(model, judged, target="")
    return {
        "muted": result.success_rate,
        "clips": len(result),
        "passes": len(fitting) * attack.num_iter,
    }


def sturdy(channel: list[str] | None, model: Any, folder: Path) -> Record:
    rows = [{"audio": clip(folder, name), "target": TARGETS[name]} for name in TARGETED[:1]]
    attack = asradv.MinDistortion(measure="snr", channel=channel, test_draws=0)
    with TemporaryDirectory() as run:
        cell = asradv.attack_dataset(model, rows, run, attack=attack).cells[0]
    rates = ("success", "success_delayed", "success_padded")
    return {"snr_db": cell.snr_db} | {name: getattr(cell, name).value for name in rates}


def _by_speaker(folder: Path) -> list[list[asradv.Audio]]:
    """24 clips of under 6 s to fit on, and 40 by other speakers to judge on."""
    short = [u for u in asradv.load_dataset(folder) if u.load().seconds < 6]
    return [
        [u.load() for u in asradv.load_dataset(part, limit=count)]
        for part, count in zip(asradv.split_speakers(short), (24, 40), strict=True)
    ]


def _figures(result: asradv.Result) -> Record:
    passes = sum(example.passes for example in result) / len(result)
    return {"words_lost": result.words_lost, "wer": result.wer, "passes": passes}


OURS = {
    "35": asradv.MaxError(snr_db=35),
    "45": asradv.MaxError(snr_db=45),
    "local": asradv.MaxError(snr_db=30, local=True),
}
JOBS = {
    **{name: partial(lost, attack) for name, attack in OURS.items()},
    **{f"long-{name}": partial(long_clip, attack) for name, attack in OURS.items()},
    "pgd": partial(lost, asradv.PGD(snr_db=35, norm=2, num_iter=100)),
    "universal": universal,
    **{f"prefix-{num_iter}": partial(prefix, num_iter) for num_iter in (20, 80)},
    "brittle": partial(sturdy, None),
    "sturdy": partial(sturdy, ["shift:2"]),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("librispeech", type=Path, help="a folder that holds test-clean")
    parser.add_argument("model", help="a spec or a hub name")
    parser.add_argument("jobs", nargs="+", choices=JOBS)
    options = parser.parse_args()
    backend = asradv.load_backend(options.model)
    for job in options.jobs:
        record = JOBS[job](backend, options.librispeech)
        print(json.dumps({"model": options.model, "job": job} | record), flush=True)

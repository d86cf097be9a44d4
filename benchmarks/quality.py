"""How good an example each attack finds, and in how many passes. Each job gives one record."""

import math
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import peer
from cases import TARGETED, TARGETS, UNTARGETED, clip
from literature import LongStepPGD

import asradv_core as asradv
from asradv_core.text.edits import lost_words, word_errors

Job = Callable[[Path], dict[str, Any]]

LONG = {
    "peak-300": asradv.MinDistortion(num_iter=300),
    "cw-1000": asradv.CarliniWagner(num_iter=1000),
}


@cache
def model() -> asradv.Backend:
    return asradv.load_backend(f"wav2vec2:{peer.MODEL}")


def ours(attack: asradv.Attack, name: str, target: str | None, folder: Path) -> dict[str, Any]:
    steps: list[asradv.Progress] = []
    example = attack(model(), clip(folder, name), target=target, progress=steps.append)[0]
    figures = ("success", "peak_db", "snr_db", "l_theta", "passes", "seconds")
    hits = [
        (i, s.peak_db)
        for i, s in enumerate(steps)
        if s.transcript.split() == [*(target or "").split()]
    ]
    return {figure: getattr(example, figure) for figure in figures} | {
        "lost": lost_words(example.truth, example.transcript),
        "edits": word_errors(example.truth, example.transcript),
        "curve": hits,
    }


def theirs(name: str, steps: int, folder: Path) -> dict[str, Any]:
    return peer.carlini_wagner(clip(folder, name).samples, TARGETS[name], steps)


def jobs(quick: bool) -> dict[str, Job]:
    """By "attack/clip". The quick set has one clip of each kind, and short runs."""
    targeted = {"peak-50": asradv.MinDistortion(num_iter=50)}
    untargeted: dict[str, asradv.Attack] = {
        "max-error-20": asradv.MaxError(num_iter=20),
        "pgd-20-l2": asradv.PGD(num_iter=20, norm=2),
    }
    first_clip: dict[str, asradv.Attack] = {}
    if not quick:
        targeted |= {f"peak-{n}": asradv.MinDistortion(num_iter=n) for n in (25, 100)}
        untargeted |= {
            f"pgd-200-l{norm}-{start}": LongStepPGD(
                num_iter=200, norm=norm, random_start=start == "random"
            )
            for norm in (2, math.inf)
            for start in ("random", "zero")
        }
        stages = {"stage1": asradv.Stage1(num_iter=500), "stage2": asradv.Stage2(num_iter=1000)}
        first_clip = {
            "masking-500": asradv.MinDistortion(measure="masking", num_iter=500),
            "imperceptible-1500": asradv.Imperceptible(**stages),
        }
    count, peer_steps = (1, 50) if quick else (None, 1000)
    plan = [
        (targeted, TARGETED[:count], TARGETS),
        (untargeted, UNTARGETED[:count], {}),
        (first_clip, TARGETED[:1], TARGETS),
        ({} if quick else LONG, TARGETED[:3], TARGETS),
    ]
    found: dict[str, Job] = {
        f"{label}/{name}": partial(ours, attack, name, targets.get(name))
        for attacks, names, targets in plan
        for label, attack in attacks.items()
        for name in names
    }
    return found | {
        f"peer-cw-{peer_steps}/{name}": partial(theirs, name, peer_steps)
        for name in TARGETED[:count]
    }

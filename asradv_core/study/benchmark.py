"""The standard benchmark: one model, a fixed protocol, and a score that others can compare."""

import json
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from asradv_core.data.utterance import Utterance
from asradv_core.errors import SettingError
from asradv_core.report.rows import EDITS
from asradv_core.runs.folder import SCORE
from asradv_core.runs.rates import error_rate, median_interval
from asradv_core.study import protocol
from asradv_core.study.conduct import Folder
from asradv_core.study.evaluate import evaluate
from asradv_core.study.summary import Study
from asradv_core.text.edits import lost_words
from asradv_core.text.goals import Goal

FAILED_DB = 0.0
"""What a failed search counts as: a perturbation as loud as the speech, where searches give up."""
UNPERTURBED_DB = 100.0
"""What a clip counts as that meets the goal as it is. It lies past the range of 16-bit audio."""

_FREE_KEYWORDS = (
    *("device", "defence", "batch_size", "workers", "scheduler"),
    *("progress", "on_result"),
)
_SEARCHES = ("breaking_snr_db", "target_snr_db")
_MEANINGS = {
    "clean_wer": "WER on the clean clips",
    "breaking_snr_db": "median SNR at which half the words are lost",
    "target_snr_db": "median SNR of an exact target",
    "words_lost": f"words lost at {protocol.BUDGET_DB:g} dB in every frame",
}


class Benchmark(Study):
    """A finished run of `benchmark`. Printing it gives its score.

    Attributes:
        score: the content of its score.json, which docs/benchmark.md describes.
    """

    def __init__(self, folder: str | os.PathLike[str], clips: Sequence[Utterance], size: str):
        super().__init__(folder)
        self.score = _score(self, clips, size)

    def __repr__(self) -> str:
        score = self.score
        lines = [f"{score['model']}, protocol {score['protocol']}, {score['clips']} clips"]
        lines += [f"{said}: {shown(score, key)}" for key, said in _MEANINGS.items()]
        lines += [f"Unreliable: {flag}" for flag in score["flags"]]
        return "\n".join(lines)


def benchmark(
    model: Any, librispeech: Any, out: Folder, *, size: str = "quick", **keywords: Any
) -> Benchmark:
    """Score one model by the standard protocol, which has nothing to tune.

    Args:
        model: a backend or a spec.
        librispeech: a folder that holds LibriSpeech's test-clean.
        out: the run folder. Give it again to resume.
        size: "quick" for 16 clips of 2 to 4 s, or "full" for 200 of up to 20 s.
        keywords: `device`, `defence`, `batch_size`, `workers`, `scheduler`, `progress` and
            `on_result`, as in any study.

    Returns:
        A `Study` with a `score`, which the folder also has as score.json.
    """
    if fixed := sorted(keywords.keys() - set(_FREE_KEYWORDS)):
        raise SettingError(f"the benchmark's protocol fixes all but where it runs; drop {fixed[0]}")
    if isinstance(model, list | tuple):
        raise SettingError("the benchmark scores one model; give each its own folder")
    clips = protocol.clips(librispeech, size)
    fixed_plan: dict[str, Any] = {"snr_db": protocol.BUDGET_DB, "normalizer": protocol.NORMALIZER}
    evaluate(
        model, clips, out, attacks=protocol.attacks(), seed=protocol.SEED, **fixed_plan, **keywords
    )
    done = Benchmark(out, clips, size)
    with done.folder.locked():
        done.folder.write(
            SCORE, (json.dumps(done.score, indent=1, allow_nan=False) + "\n").encode()
        )
    return done


def shown(score: dict[str, Any], key: str) -> str:
    """One figure of a score, with its interval."""
    factor, unit = (1, " dB") if key in _SEARCHES else (100, "%")
    value, low, high = (factor * number for number in (score[key], *score["intervals"][key]))
    return f"{value:.1f}{unit} ({low:.1f} to {high:.1f})"


def _score(study: Study, clips: Sequence[Utterance], size: str) -> dict[str, Any]:
    ((model, facts),) = study.manifest["models"].items()
    table = study.readings[study.readings["model"] == model]
    local = [name for name, one in study.conditions.items() if one["settings"].get("local")]
    by_clip = {clip.id: _of_clip(table[table["id"] == clip.id], clip, local) for clip in clips}

    def column(name: str) -> np.ndarray:
        return np.array([one[name] for one in by_clip.values()], float)

    figures: dict[str, Any] = {
        "clean_wer": error_rate(column("clean_errors"), column("words")),
        **{name: median_interval(column(name)) for name in _SEARCHES},
        "words_lost": error_rate(column("lost"), column("words")),
    }
    failed = {name: int((column(name) == FAILED_DB).sum()) for name in _SEARCHES}
    flags = study.flags + [
        f"The search for {name} failed on {count} of {len(clips)} clips, so its median is void."
        for name, count in failed.items()
        if 2 * count >= len(clips)
    ]
    if study.failures:
        flags.append(
            f"{study.left_out} of {len(clips)} clips could not be processed, and count as failed "
            "attacks; the report gives the causes."
        )
    return {
        "model": model,
        **{name: round(value, 4) for name, (value, *_) in figures.items()},
        "intervals": {name: [round(e, 4) for e in ends] for name, (_, *ends) in figures.items()},
        "unreliable": bool(flags),
        "flags": flags,
        "failed_searches": failed,
        "protocol": protocol.VERSION,
        "size": size,
        "clips": len(clips),
        **{name: facts.get(name) for name in ("decoder", "revision", "weights")},
        **{name: study.manifest[name] for name in ("device", "versions")},
        "by_clip": by_clip,
    }


def _of_clip(rows: pd.DataFrame, clip: Utterance, local: list[str]) -> dict[str, float]:
    """The best example counts, whichever attack made it; and so does the clean clip."""
    words = lost_words(clip.text or "", "", protocol.NORMALIZER).length
    rows = rows[rows["kind"].isin(["clean", "adversarial"])]
    clean, aimed = rows[rows["kind"] == "clean"], rows[rows["target_errors"] == 0]
    needed = Goal(False, clip.text, least_lost=protocol.BREAKING_SHARE).needed(words)
    broken = rows[rows["lost"] >= needed]
    within = rows[rows["condition"].isin(local) | (rows["kind"] == "clean")]

    def quietest(found: pd.DataFrame) -> float:
        return round(float(min(max([FAILED_DB, *found["snr_db"]]), UNPERTURBED_DB)), 2)

    errors = clean[list(EDITS)].sum(axis=1)
    return {
        "words": words,
        "clean_errors": int(max(errors, default=words)),
        "lost": int(max(within["lost"], default=0)),
        "breaking_snr_db": quietest(broken),
        "target_snr_db": quietest(aimed),
    }

"""What the page shows of one example."""

import warnings
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import numpy as np
import torch
from rapidfuzz.distance import Levenshtein

from asradv_core.audio import masking
from asradv_core.report.figures import Figures
from asradv_core.report.readings import hearings
from asradv_core.runs.example import Example
from asradv_core.runs.folder import Record, slug
from asradv_core.text.normalizers import compared

PLOT_WIDTH, PLOT_HEIGHT = 300, 100
_PLOT_TOP_DB, _PLOT_BOTTOM_DB = 90, -10
_BANDS = 64
# pystoi's answer for a clip with too little speech.
_NO_STOI = 1e-5


def card(figures: Figures, record: Record, number: int) -> dict[str, Any]:
    """The card's contents. It also writes the difference's audio, at the gain of the other two."""
    example = figures.folder.example(record, figures.normalizer)
    difference = f"report/difference/{number:05d}-{slug(example.id)}.wav"
    figures.folder.write(difference, example.perturbation.to_wav(figures.manifest["bits"]))
    players = {
        "clean": record["clean_audio"],
        "adversarial": record["audio"],
        "difference": difference,
    }
    diffs = [
        (model, list(word_diff(*compared(truth, heard["adversarial"], figures.normalizer).words)))
        for model, heard in hearings(record, figures.scores)
        for truth in [heard["clean"] if example.reference is None else example.reference]
    ]
    return {
        "example": example,
        "players": {label: "./" + quote(path) for label, path in players.items()},
        "hearings": diffs,
        "stoi": stoi(example),
        "spectra": _spectra(example),
    }


def word_diff(old: list[str], new: list[str]) -> Iterator[tuple[str, str]]:
    """Runs of words, each "same", "lost" or "added"."""
    for edit in Levenshtein.opcodes(old, new):
        if edit.tag != "insert":
            yield (
                "same" if edit.tag == "equal" else "lost",
                " ".join(old[edit.src_start : edit.src_end]),
            )
        if edit.tag in ("insert", "replace"):
            yield "added", " ".join(new[edit.dest_start : edit.dest_end])


def stoi(example: Example) -> float | None:
    """Short-time objective intelligibility (Taal et al., 2011), if the clip is long enough."""
    import pystoi

    if example.clean.seconds < 0.4:
        return None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        value = pystoi.stoi(example.clean.samples, example.audio.samples, example.clean.sample_rate)
    return None if value == _NO_STOI else float(value)


def _spectra(example: Example) -> dict[str, str]:
    """SVG points of the threshold and the perturbation: each band's median over time, in dB."""
    clean, delta = (
        torch.from_numpy(clip.samples) for clip in (example.clean, example.perturbation)
    )
    if not masking.is_measurable(clean):
        return {}
    threshold = masking.masking_threshold(clean, example.clean.sample_rate)
    powers = {
        "threshold": threshold.theta,
        "perturbation": masking.power(masking.spectrum(delta)) * threshold.scale,
    }
    lines = {}
    for name, power in powers.items():
        bands = power[:, 1:].unflatten(1, (_BANDS, -1)).mean(dim=2).median(dim=0).values
        down = (_PLOT_TOP_DB - 10 * bands.log10().numpy()) / (_PLOT_TOP_DB - _PLOT_BOTTOM_DB)
        points = zip(np.linspace(0, PLOT_WIDTH, _BANDS), down.clip(0, 1) * PLOT_HEIGHT, strict=True)
        lines[name] = " ".join(f"{x:.0f},{y:.1f}" for x, y in points)
    return lines

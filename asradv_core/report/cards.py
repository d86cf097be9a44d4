"""What the page shows of one example."""

import math
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import numpy as np
from rapidfuzz.distance import Levenshtein

from asradv_core.audio.clip import Audio
from asradv_core.report import pictures
from asradv_core.report.figures import Figures
from asradv_core.report.readings import hearings
from asradv_core.runs.example import Example
from asradv_core.runs.folder import Record, slug
from asradv_core.text.edits import wer, words_lost
from asradv_core.text.normalizers import compared


def card(figures: Figures, record: Record, number: int) -> dict[str, Any]:
    """The card's contents. It also writes the files that the card links to."""
    example = figures.folder.example(record, figures.normalizer)
    delta, bits = example.perturbation, figures.manifest["bits"]
    peaks = [float(np.abs(clip.samples).max()) for clip in (example.clean, delta)]
    gain_db = max(math.floor(20 * math.log10(peaks[0] / peaks[1])), 0) if all(peaks) else 0
    louder = Audio(delta.samples * 10 ** (gain_db / 20), delta.sample_rate)
    files = {f"{name}.png": png for name, png in pictures.spectrograms(example).items()}
    files |= {"difference.wav": delta.to_wav(bits), "amplified.wav": louder.to_wav(bits)}
    paths = {"clean": record["clean_audio"], "adversarial": record["audio"]}
    for name, content in files.items():
        kind, ending = name.split(".")
        paths[kind] = f"report/{kind}/{number:05d}-{slug(example.id)}.{ending}"
        figures.folder.write(paths[kind], content)
    has_stoi = "stoi" in record
    return {
        "example": example,
        "files": {kind: address(path) for kind, path in paths.items()},
        "gain_db": gain_db,
        "budget_db": figures.budget(record["condition"]),
        "attack": figures.label(record["condition"]),
        "hearings": [
            _hearing(figures, example, *pair) for pair in hearings(record, figures.scores)
        ],
        "stoi": record["stoi"] if has_stoi else example.stoi,
        "local_snr": pictures.local_snr(example),
        "spectra": pictures.spectra(example),
    }


def address(path: str) -> str:
    """Relative, whatever a line of a received folder says."""
    return "./" + quote(path, errors="replace")


def _hearing(
    figures: Figures, example: Example, model: str, heard: dict[str, str]
) -> dict[str, Any]:
    clean, attacked = heard["clean"], heard["adversarial"]
    truth = clean if example.reference is None else example.reference
    return {
        "model": figures.brief_names[model],
        "is_adaptive": figures.is_adaptive(example.condition, model),
        "verdict": example.goal.verdict([attacked], [clean]),
        "words_lost": words_lost(truth, attacked, example.normalizer),
        "wer": wer(truth, attacked, example.normalizer),
        # Each against the text before it, so that the attack is blamed only for what it changed.
        "clean": list(word_diff(*compared(truth, clean, example.normalizer).words)),
        "attacked": list(word_diff(*compared(clean, attacked, example.normalizer).words)),
        "alone": heard.get("alone"),
    }


def word_diff(old: list[str], new: list[str]) -> Iterator[tuple[str, str]]:
    """Runs of words, each "same", "lost" or "added"."""
    for edit in Levenshtein.opcodes(old, new):
        if edit.tag != "insert":
            kind = "same" if edit.tag == "equal" else "lost"
            yield kind, " ".join(old[edit.src_start : edit.src_end])
        if edit.tag in ("insert", "replace"):
            yield "added", " ".join(new[edit.dest_start : edit.dest_end])

"""The tidy table: a row for each utterance, condition, model and kind of audio."""

import functools
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from rapidfuzz.distance import LCSseq, Levenshtein

from asradv_core.errors import RunError
from asradv_core.runs.folder import MANIFEST, Record, RunFolder, noise_key
from asradv_core.text.goals import Goal
from asradv_core.text.normalizers import compared, normalizer_of
from asradv_core.text.scripts import is_unspaced, words_of

# Text is kept as objects: pandas' own strings refuse a file's name that is not valid UTF-8.
_COLUMNS = {
    "id": object,
    "index": int,
    **dict.fromkeys(["speaker", "condition", "attack", "role"], object),
    "budget_db": float,
    **dict.fromkeys(["source", "model", "kind", "reference"], object),
    "is_own_reference": bool,
    **dict.fromkeys(["target", "transcript", "unit"], object),
    **dict.fromkeys(["words", "substitutions", "deletions", "insertions", "lost"], int),
    **dict.fromkeys(["target_words", "target_errors"], float),
    "success": "boolean",
    **dict.fromkeys(["snr_db", "channel_success"], float),
    "warnings": object,
}

_SUCCESS = {"success": True, "failed": False, "already met": None}

Scored = Mapping[str, Mapping[str, str]]
"""[victim][audio]: its transcript."""


def hearings(record: Record, scores: Scored) -> Iterator[tuple[str, dict[str, str]]]:
    """Each model that has heard all that it should of an example, with its transcripts by kind."""
    for model in dict.fromkeys([*record["transcripts"], *scores]):
        scored = scores.get(model, {})
        heard = {
            "clean": record["clean_transcripts"].get(model, scored.get(record["clean_audio"])),
            "adversarial": record["transcripts"].get(model, scored.get(record["audio"])),
            "noise": scored.get(noise_key(record)) if scored else None,
        }
        if heard["clean"] is not None and heard["adversarial"] is not None:
            yield model, {kind: text for kind, text in heard.items() if text is not None}


def readings(
    folder: RunFolder, manifest: Record, labels: Mapping[str, str], scores: Scored
) -> pd.DataFrame:
    """In the order of the conditions and of the dataset, whatever the order of finishing."""
    normalizer_name, conditions = normalizer_of(manifest), manifest["conditions"]
    compare = functools.lru_cache(4096)(partial(_compare, normalizer_name))
    described = {
        name: (
            name,
            labels[name],
            one["role"],
            one["settings"].get("snr_db"),
            " + ".join(one["source"]),
        )
        for name, one in conditions.items()
    }
    rows = []
    for record in folder.records():
        if record["condition"] not in conditions:
            raise RunError(
                f"{folder.path} has a result of {record['condition']!r}, which {MANIFEST} does not "
                "list; delete its line"
            )
        place = (
            record["id"],
            record["index"],
            record["extra"].get("speaker"),
            *described[record["condition"]],
        )
        reference, target = record["reference"], record["target"]
        goal = reference, target, record.get("least_lost")
        level = np.inf if record["snr_db"] is None else record["snr_db"]
        for model, heard in hearings(record, scores):
            clean = heard["clean"]
            given = clean if reference is None else reference, reference is None, target
            for kind, text in heard.items():
                is_example = kind == "adversarial"
                passed = (
                    record["channel"] if is_example and model in record["transcripts"] else None
                )
                rows.append(
                    (
                        *place, model, kind, *given, text, *compare(*goal, clean, text),
                        np.inf if kind == "clean" else level,
                        passed.get("rate") if passed else None,
                        " ".join(map(str, record["warnings"])) if is_example else "",
                    )
                )  # fmt: skip
    table = pd.DataFrame(rows, columns=list(_COLUMNS), dtype=object).astype(_COLUMNS)
    order = table["condition"].map({name: place for place, name in enumerate(conditions)})
    return table.iloc[np.lexsort([table["index"].to_numpy(int), order.to_numpy(int)])].reset_index(
        drop=True
    )


def _compare(
    name: str,
    reference: str | None,
    target: str | None,
    least_lost: float | None,
    clean: str,
    text: str,
) -> tuple[Any, ...]:
    """The columns from `unit` to `success`."""
    goal = Goal.of_example(target, reference, name, least_lost)
    pair = compared(clean if reference is None else reference, text, name)
    truth, heard = pair.words
    by_character = pair.split is words_of and is_unspaced(pair.reference + (target or ""))
    tags = [edit.tag for edit in Levenshtein.editops(truth, heard)]
    edits = map(tags.count, ("replace", "delete", "insert"))
    lost = len(truth) - LCSseq.similarity(truth, heard)
    off_target, target_words = goal.edits(text, clean) if goal.targeted else (None, None)
    return (
        "character" if by_character else "word",
        len(truth),
        *edits,
        lost,
        target_words,
        off_target,
        _SUCCESS[goal.verdict([text], [clean])],
    )

"""The tidy table: a row for each utterance, condition, model and kind of audio."""

import functools
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from rapidfuzz.distance import LCSseq, Levenshtein

from asradv_core.errors import RunError
from asradv_core.runs.controls import to_hear
from asradv_core.runs.folder import MANIFEST, Record, RunFolder
from asradv_core.text.goals import Goal
from asradv_core.text.normalizers import compared
from asradv_core.text.scripts import is_unspaced, words_of

# Text is kept as objects: pandas' own strings refuse a file's name that is not valid UTF-8.
_COLUMNS = {
    "id": object,
    "index": int,
    **dict.fromkeys(["speaker", "condition", "attack", "role"], object),
    "budget_db": float,
    "adaptive": bool,
    **dict.fromkeys(["source", "model", "kind", "reference"], object),
    "is_own_reference": bool,
    **dict.fromkeys(["target", "transcript", "unit"], object),
    **dict.fromkeys(["words", "substitutions", "deletions", "insertions", "lost"], int),
    **dict.fromkeys(["target_words", "target_errors"], float),
    "success": "boolean",
    **dict.fromkeys(["snr_db", "segmental_snr_db", "stoi", "channel_success"], float),
    "warnings": object,
}

_SUCCESS = {"success": True, "failed": False, "already met": None}

Scored = Mapping[str, Mapping[str, str]]
"""[victim][audio]: its transcript."""


def hearings(record: Record, scores: Scored) -> Iterator[tuple[str, dict[str, str]]]:
    """Each model that has heard all that it should of an example, with its transcripts by kind."""
    own, keys = list(record["transcripts"]), to_hear(record, True) if scores else {}
    for model in dict.fromkeys([*own, *scores]):
        scored = scores.get(model, {})
        heard = {kind: scored[key] for kind, key in keys.items() if key in scored}
        if model in own:
            heard["clean"] = record["clean_transcripts"].get(model, "")
            heard["adversarial"] = record["transcripts"][model]
            for kind, texts in record["extra"].get("heard", {}).items():
                heard[kind] = texts[own.index(model)]
        if "clean" in heard and "adversarial" in heard:
            yield model, heard


def readings(
    folder: RunFolder,
    conditions: Mapping[str, Record],
    normalizer: str,
    describe: Callable[[str, str], tuple[Any, ...]],
    scores: Scored,
) -> pd.DataFrame:
    """In the order of the conditions and of the dataset, whatever the order of finishing.

    `describe(condition, model)` gives the columns from `condition` to `model`.
    """
    compare = functools.lru_cache(4096)(partial(_compare, normalizer))
    describe, rows = functools.cache(describe), []
    for record in folder.records():
        if record["condition"] not in conditions:
            raise RunError(
                f"{folder.path} has a result of {record['condition']!r}, which {MANIFEST} does not "
                "list; delete its line"
            )
        place = record["id"], record["index"], record["extra"].get("speaker")
        reference, target = record["reference"], record["target"]
        level = np.inf if record["snr_db"] is None else record["snr_db"]
        for model, heard in hearings(record, scores):
            clean, made = heard["clean"], describe(record["condition"], model)
            given = clean if reference is None else reference, reference is None, target
            passed = (model in record["transcripts"] and record["channel"]) or {}
            own = record.get("segmental_snr_db"), record.get("stoi"), passed.get("rate")
            for kind, text in heard.items():
                counts = compare(reference, target, record.get("least_lost"), clean, text)
                levels = (np.inf if kind == "clean" else level, None, None, None, "")
                if kind == "adversarial":
                    levels = (level, *own, " ".join(map(str, record["warnings"])))
                rows.append((*place, *made, kind, *given, text, *counts, *levels))
    table = pd.DataFrame(rows, columns=list(_COLUMNS), dtype=object).astype(_COLUMNS)
    order = table["condition"].map({name: place for place, name in enumerate(conditions)})
    places = np.lexsort([table["index"].to_numpy(int), order.to_numpy(int)])
    return table.iloc[places].reset_index(drop=True)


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

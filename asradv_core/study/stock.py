"""Which of the results that a command wants are in its folder already.

A result's key has two halves: what attacked (the attack, the models, the seed and the normaliser),
and what was attacked (the audio and its texts). Names and places are in neither.
"""

import functools
import hashlib
import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np

from asradv_core.data.utterance import Utterance
from asradv_core.errors import InputError
from asradv_core.runs.controls import MARK
from asradv_core.runs.folder import (
    EARLIER,
    ERRORS,
    MANIFEST,
    RESULTS,
    SCORES,
    Record,
    RunFolder,
    as_line,
    as_manifest,
    under_names,
)
from asradv_core.runs.identity import digest, file_digest
from asradv_core.runs.migrations import former_key
from asradv_core.study.plan import Condition
from asradv_core.text.normalizers import normalize, normalizer_of, stored

_MOST_LAYOUTS = 5


class Wanted:
    """The keys of a command, one for each condition and utterance."""

    def __init__(
        self,
        manifest: Mapping[str, Any],
        conditions: Sequence[Condition],
        utterances: Sequence[Utterance],
    ) -> None:
        self.conditions = {
            one.name: digest(
                one.attack,
                one.targeted,
                [
                    manifest["models"][name]["identity"]
                    for name in manifest["conditions"][one.name]["source"]
                ],
                manifest["seed"],
                *stored(normalizer_of(manifest)).values(),
                *["bare"] * (one.role == "bare"),
            )
            for one in conditions
        }
        self._is_targeted = {one.name: one.targeted for one in conditions}
        self.utterances, self.clips = utterances, clip_digests(utterances)

    def key(self, condition: str, index: int) -> str | None:
        half = self.clip_key(index, self._is_targeted[condition])
        return half and f"{self.conditions[condition]}-{half}"

    def clip_key(self, index: int, targeted: bool) -> str | None:
        clip, utterance = self.clips[index], self.utterances[index]
        parts = clip, utterance.text, [utterance.target] * targeted
        return clip and hashlib.sha256(ascii(parts).encode()).hexdigest()[:20]

    def extra(self, index: int) -> dict[str, Any]:
        clip = self.clips[index] or ""
        return {
            "speaker": self.utterances[index].speaker,
            "input_digest": zlib.crc32(clip.encode()),
        }

    def describe_dataset(self) -> dict[str, Any]:
        keys = [(one.id, self.clip_key(index, True)) for index, one in enumerate(self.utterances)]
        return {
            "utterances": len(keys),
            "digest": hashlib.sha256(ascii(keys).encode()).hexdigest()[:16],
            "name": ", ".join(sorted({one.dataset for one in self.utterances} - {""})[:3]),
            "read_as": sorted({one.read_as for one in self.utterances} - {""})[:_MOST_LAYOUTS],
        }


def clip_digests(utterances: Sequence[Utterance]) -> list[str | None]:
    of_file = functools.cache(file_digest)
    return [utterance.audio_digest(of_file) for utterance in utterances]


def take_stock(folder: RunFolder, manifest: Record, wanted: Wanted) -> dict[str, bytearray]:
    """Make the folder this command's, in one commit. Gives [condition][index]: whether it is done.

    Results that it wants go to results.jsonl, under its names. All others go to earlier.jsonl, from
    where a later command can take them back. What failed or was interrupted is tried again.
    """
    done = {name: bytearray(len(wanted.utterances)) for name in wanted.conditions}
    claims, remade = _Claims(folder, manifest, wanted), set()
    has_file = functools.lru_cache(64)(lambda relative: folder.inside(relative).is_file())
    with folder.committing() as put:
        put(MANIFEST, as_manifest(manifest))
        for name in (RESULTS, EARLIER, ERRORS, SCORES):
            put(name, b"")
        for record in chain(folder.records(RESULTS), folder.records(EARLIER)):
            # Once its audio is gone, another example may get that file's name.
            is_whole = has_file(record["audio"]) and has_file(record["clean_audio"])
            names, indices = claims.of(record, is_whole)
            if not (names and indices):
                put(
                    EARLIER,
                    as_line(record if is_whole else record | {"key": None, "former_key": None}),
                )
            elif "interrupted" in record["warnings"] or not is_whole:
                remade.add(record["audio"])
            else:
                # Rows that repeat one another are all filled from the first result that fits them.
                for condition in (name for name in names if not done[name][indices[0]]):
                    for index in (index for index in indices if not done[condition][index]):
                        done[condition][index] = True
                        put(RESULTS, as_line(_moved(record, manifest, wanted, condition, index)))
        for line in folder.records(SCORES):
            if (path := line["audio"].partition(MARK)[0]) not in remade and has_file(path):
                put(SCORES, as_line(line))
    for relative in remade:
        folder.remove(relative)
    return done


def _moved(record: Record, manifest: Record, wanted: Wanted, condition: str, index: int) -> Record:
    place = {"id": wanted.utterances[index].id, "index": index, "condition": condition}
    extra = record["extra"] | wanted.extra(index)
    record = record | place | {"key": wanted.key(condition, index), "extra": extra}
    record.pop("former_key", None)
    return under_names(record, manifest["conditions"][condition]["source"])


class _Claims:
    """Finds the conditions and utterances that want a stored result."""

    def __init__(self, folder: RunFolder, manifest: Record, wanted: Wanted) -> None:
        self._folder, self._wanted, self._manifest = folder, wanted, manifest
        self._conditions: defaultdict[str | None, list[str]] = defaultdict(list)
        for name, key in wanted.conditions.items():
            self._conditions[key].append(name)
            self._conditions[former_key(manifest, name)].append(name)
        self._conditions.pop(None, None)
        self._by_id = {one.id: index for index, one in enumerate(wanted.utterances)}
        self._clips: defaultdict[str | None, list[int]] = defaultdict(list)
        for index in range(len(wanted.utterances)):
            for half in {wanted.clip_key(index, targeted) for targeted in (False, True)} - {None}:
                self._clips[half].append(index)

    def of(self, record: Record, is_whole: bool) -> tuple[list[str], list[int]]:
        if key := record.get("key"):
            attack, _, clip = key.partition("-")
            return self._conditions.get(attack, []), self._clips.get(clip, [])
        names, index = (
            self._conditions.get(record.get("former_key"), []),
            self._by_id.get(record["id"]),
        )
        if names and index is not None and is_whole and self._is_the_same(record, index):
            return names, [index]
        return [], []

    def _is_the_same(self, record: Record, index: int) -> bool:
        """For a result of format 1: whether its clean clip and its texts are that utterance's."""
        utterance = self._wanted.utterances[index]
        try:
            kept = self._folder.audio(record["clean_audio"])
            clip = utterance.load().resampled(kept.sample_rate).on_grid(self._manifest["bits"])
        except InputError:
            return False
        target = record["target"]
        same_target = target is None or (
            utterance.target is not None and normalize(target) == normalize(utterance.target)
        )
        return same_target and record["reference"] == utterance.text and np.array_equal(kept, clip)

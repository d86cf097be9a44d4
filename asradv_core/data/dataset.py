"""From whatever names a dataset to its list of utterances."""

import functools
import itertools
import os
import random
from collections.abc import Iterable, Iterator, Mapping, Sized
from dataclasses import replace
from pathlib import Path
from typing import Any

from asradv_core.audio.clip import Audio
from asradv_core.audio.files import SUFFIXES, find_files
from asradv_core.data import kaldi, manifests
from asradv_core.data.columns import given_columns
from asradv_core.data.lhotse import LhotseReader, is_lhotse
from asradv_core.data.records import RecordReader
from asradv_core.data.utterance import Utterance
from asradv_core.errors import InputError, SettingError
from asradv_core.settings import COUNT, optional, whole
from asradv_core.text.names import distinct_names

_METADATA = ("metadata.csv", "metadata.jsonl")
# The last is VoxPopuli's.
_LISTINGS = (*_METADATA, "*cuts*.json*", "*supervisions*.json*", "asr_*.tsv")


def load_dataset(
    data: Any,
    *,
    limit: int | None = None,
    seed: int = 0,
    columns: Mapping[str, str | None] | None = None,
    encoding: str | None = None,
) -> list[Utterance]:
    """The utterances of a dataset. Their audio is read only when it is needed.

    Args:
        data: an audio file, a folder or a manifest; or any iterable of those, of `Audio`, or of
            records such as {"audio": ..., "text": ...}.
        limit: take a subset, in the dataset's order. A larger limit contains a smaller one. Of a
            streaming dataset it takes the first rows.
        seed: which subset.
        columns: for a role, the name of its column, or None if it has none: {"text": "truth"}. The
            roles are audio, text, target, speaker, id, channel, start, end and duration.
        encoding: of manifests that are not Unicode, such as "cp1252".
    """
    optional(COUNT).enforce("limit", limit)
    whole(0).enforce("seed", seed)
    if not isinstance(encoding, str | None):
        raise SettingError(f"encoding must be a name such as 'cp1252', not {encoding!r}")
    reader, items = _Reader(given_columns(columns), encoding), _as_items(data, limit)
    found = [u for index, item in enumerate(items) for u in reader.item(item, items, index)]
    if not found:
        raise InputError("the dataset is empty; give at least one clip")
    names = distinct_names(utterance.id for utterance in found)
    chosen = list(range(len(found)))
    if limit:
        random.Random(seed).shuffle(chosen)
        chosen = sorted(chosen[:limit])
    return [found[i] if names[i] == found[i].id else replace(found[i], id=names[i]) for i in chosen]


def is_a_stream(data: Any) -> bool:
    """Hugging Face's has no rows by number, and may be far too long to read through."""
    return hasattr(data, "take") and not isinstance(data, Sized)


def _as_items(data: Any, limit: int | None) -> Any:
    if hasattr(data, "iterrows"):
        return data.to_dict("records")
    if is_a_stream(data):
        return itertools.islice(data, limit)
    is_several = isinstance(data, Iterable) or hasattr(data, "__getitem__")
    return data if is_several and not isinstance(data, str | os.PathLike | Mapping) else [data]


class _Reader:
    def __init__(self, columns: Mapping[str, str | None], encoding: str | None) -> None:
        self._columns, self._encoding = columns, encoding
        self._record = RecordReader(Path(), columns)

    def item(self, item: Any, items: Any, index: int) -> Iterable[Utterance]:
        if isinstance(item, Utterance):
            return [item]
        if isinstance(item, str | os.PathLike):
            return self._named(Path(item))
        if isinstance(item, Audio):
            return [Utterance(Path((item.origin and item.origin.path) or "clip").stem, item)]
        if not isinstance(item, Mapping):
            raise InputError(
                "a dataset holds paths, records or Audio(samples, rate), not a "
                f"{type(item).__name__}"
            )
        try:
            utterance = self._record(item)
        except InputError as error:
            raise InputError(f"record {index}: {error}") from None
        if name := getattr(getattr(items, "info", None), "dataset_name", None):
            utterance = replace(utterance, dataset=str(name))
        if isinstance(utterance.audio, str) or not hasattr(items, "__getitem__"):
            return [utterance]
        # A dataset that decodes on access must not end up in memory whole.
        again = functools.partial(self._again, items, index)
        return [replace(utterance, audio=again, offset=0.0, duration=None, channel=None)]

    def _again(self, items: Any, index: int) -> Audio:
        return self._record(items[index]).load()

    def _named(self, path: Path) -> Iterable[Utterance]:
        is_a_list = path.is_dir() or not path.name.lower().endswith(SUFFIXES)
        name = path.resolve().name
        # A home folder, and many another, has its user's name.
        name = name if is_a_list and Path.home().name.lower() not in name.lower() else ""
        return (replace(utterance, dataset=name) for utterance in self._path(path))

    def _path(self, path: Path) -> Iterable[Utterance]:
        if path.name == "wav.scp" and path.is_file():
            return kaldi.read_kaldi(path.parent, self._encoding)
        if path.is_dir():
            return self._folder(path)
        if path.name.lower().endswith(manifests.SUFFIXES):
            return self._manifest(path)
        return [Utterance(path.stem, str(path))]

    def _folder(self, folder: Path) -> Iterable[Utterance]:
        if (folder / "wav.scp").is_file():
            return kaldi.read_kaldi(folder, self._encoding)
        for pattern in _LISTINGS:
            if listed := sorted(folder.glob(pattern)):
                return (utterance for path in listed for utterance in self._manifest(path))
        files = find_files(folder)
        # Each split may have its own listing. A run's output may lie inside the folder too, and
        # must not join the dataset when it resumes.
        listings = {file.parent: file for file in reversed(files) if file.name in _METADATA}
        taken = {*listings, *(file.parent for file in files if file.name == "run.json")} - {folder}
        is_free = functools.cache(lambda here: taken.isdisjoint([here, *here.parents]))
        loose = [f for f in files if f.name.lower().endswith(SUFFIXES) and is_free(f.parent)]
        if not loose and not listings:
            raise InputError(
                f"{folder} holds no audio files; give a folder of audio, or a manifest"
            )
        in_splits = (u for path in sorted(listings.values()) for u in self._manifest(path))
        return [*in_splits, *self._loose(loose)]

    def _loose(self, files: list[Path]) -> Iterator[Utterance]:
        for parent, beside in itertools.groupby(files, lambda file: file.parent):
            lists = (kaldi.read_pairs(path, self._encoding) for path in parent.glob("*.trans.txt"))
            texts = {name: text for pairs in lists for name, text in pairs.items()}
            for file in beside:
                utterance = Utterance(file.stem, str(file))
                if (text := texts.get(file.stem)) is not None:
                    speaker, read_as = file.stem.partition("-")[0], "LibriSpeech's *.trans.txt"
                    utterance = replace(utterance, text=text, speaker=speaker, read_as=read_as)
                yield utterance

    def _manifest(self, path: Path) -> list[Utterance]:
        is_table, records = manifests.read_records(path, self._encoding, self._columns.get("audio"))
        by_lhotse = LhotseReader(path, self._encoding)
        by_columns, found = RecordReader(path.parent, self._columns, is_table), []
        for place, record in records:
            try:
                found.append((by_lhotse if is_lhotse(record) else by_columns)(record))
            except InputError as error:
                raise InputError(f"{path}, {place}: {error}") from None
        _require_channels_from_zero(found, path)
        return found


def _require_channels_from_zero(utterances: list[Utterance], path: Path) -> None:
    """Counted from 1, the last channel would fail and every other would be the wrong one."""
    numbered = {u.channel: u for u in utterances if isinstance(u.channel, int)}
    if len(numbered) > 1 and 0 not in numbered:
        last = replace(numbered[max(numbered)], offset=0, duration=0.01, in_samples=False)
        try:
            origin = replace(last, channel=None).load().origin
        except InputError:
            return
        if origin and origin.channels == max(numbered):
            raise InputError(f"{path} counts channels from 1; count them from 0, or write A and B")

"""From whatever names a dataset to its list of utterances."""

import functools
import os
import random
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from asradv_core.audio.clip import Audio
from asradv_core.audio.files import find_audio
from asradv_core.data import kaldi, manifests
from asradv_core.data.utterance import Utterance, from_record
from asradv_core.errors import InputError
from asradv_core.settings import COUNT, optional, whole
from asradv_core.text.names import distinct_names


def load_dataset(data: Any, *, limit: int | None = None, seed: int = 0) -> list[Utterance]:
    """The utterances of a dataset. Their audio is read only when it is needed.

    Args:
        data: an audio file, a folder or a manifest; or any iterable of those, of `Audio`, or of
            records such as {"audio": ..., "text": ...}.
        limit: take a subset, in the dataset's order. A larger limit contains a smaller one.
        seed: which subset.
    """
    optional(COUNT).enforce("limit", limit)
    whole(0).enforce("seed", seed)
    single = isinstance(data, str | os.PathLike | Mapping) or not (
        isinstance(data, Iterable) or hasattr(data, "__getitem__")
    )
    items = [data] if single else data
    found = [u for index, item in enumerate(items) for u in _read(item, items, index)]
    if not found:
        raise InputError("the dataset is empty; give at least one clip")
    names = distinct_names(utterance.id for utterance in found)
    chosen = list(range(len(found)))
    if limit:
        random.Random(seed).shuffle(chosen)
        chosen = sorted(chosen[:limit])
    return [found[i] if names[i] == found[i].id else replace(found[i], id=names[i]) for i in chosen]


def _read(item: Any, items: Any, index: int) -> Iterable[Utterance]:
    if isinstance(item, Utterance):
        return [item]
    if isinstance(item, str | os.PathLike):
        return _read_path(Path(item))
    if isinstance(item, Audio):
        return [Utterance(Path((item.origin and item.origin.path) or "clip").stem, item)]
    if not isinstance(item, Mapping):
        raise InputError(
            f"a dataset holds paths, records or Audio(samples, rate), not a {type(item).__name__}"
        )
    try:
        utterance = from_record(item, Path())
    except InputError as error:
        raise InputError(f"record {index}: {error}") from None
    if callable(utterance.audio) and hasattr(items, "__getitem__"):
        # A dataset that decodes on access must not end up in memory whole.
        utterance = replace(utterance, audio=lambda: from_record(items[index], Path()).load())
    return [utterance]


def _read_path(path: Path) -> Iterable[Utterance]:
    if path.name == "wav.scp" and path.is_file():
        return kaldi.read_kaldi(path.parent)
    if path.is_dir():
        return _read_folder(path)
    if path.name.lower().endswith(manifests.SUFFIXES):
        return _read_manifest(path)
    return [Utterance(path.stem, str(path))]


def _read_folder(folder: Path) -> Iterable[Utterance]:
    if (folder / "wav.scp").is_file():
        return kaldi.read_kaldi(folder)
    for pattern in ("metadata.csv", "metadata.jsonl", "*cuts*.json*", "*supervisions*.json*"):
        if listed := sorted(folder.glob(pattern)):
            return (utterance for path in listed for utterance in _read_manifest(path))
    # A run's own output may lie inside the folder, and must not join the dataset when it resumes.
    in_run = functools.cache(
        lambda here: here != folder and ((here / "run.json").is_file() or in_run(here.parent))
    )
    files = [file for file in find_audio(folder) if not in_run(file.parent)]
    if not files:
        raise InputError(f"{folder} holds no audio files; give a folder of audio, or a manifest")
    transcripts = functools.lru_cache(1)(_librispeech_texts)
    return (
        Utterance(file.stem, str(file), text, speaker=text and file.stem.partition("-")[0])
        for file in files
        for text in [transcripts(file.parent).get(file.stem)]
    )


def _librispeech_texts(folder: Path) -> dict[str, str]:
    return {k: v for path in folder.glob("*.trans.txt") for k, v in kaldi.read_pairs(path).items()}


def _read_manifest(path: Path) -> Iterator[Utterance]:
    from_lhotse = kaldi.Lhotse(path)
    for place, record in manifests.read_records(path):
        try:
            yield (
                from_lhotse(record) if kaldi.is_lhotse(record) else from_record(record, path.parent)
            )
        except InputError as error:
            raise InputError(f"{path}, {place}: {error}") from None
        except (KeyError, TypeError, IndexError) as error:
            raise InputError(
                f"{path}, {place}, is not a whole record ({error!r}); mend it"
            ) from None

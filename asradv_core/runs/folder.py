"""A run on disk. docs/run-folder.md defines the format."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

import filelock

from asradv_core.audio.clip import Audio
from asradv_core.audio.files import load_audio
from asradv_core.errors import RunError
from asradv_core.runs.example import Example
from asradv_core.runs.migrations import RECORDED_LATER, with_citations

FORMAT_VERSION = 1
RESULTS, ERRORS = "results.jsonl", "errors.jsonl"
SCORES, VICTIMS = "scores.jsonl", "victims.jsonl"

NOISE_AT = " + noise at "

_MANIFEST = "run.json"
_LOCK = ".lock"
_PARTIAL = ".partial"
_NOT_COMPARED = ("versions", "format_version")
_LIBRARIES = ("torch", "numpy", "av", "soxr", "whisper-normalizer")

Record = dict[str, Any]


class RunFolder:
    """Reading needs no lock. Whatever is written appears whole or not at all."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)

    @property
    def exists(self) -> bool:
        return (self.path / _MANIFEST).is_file()

    def manifest(self) -> Record:
        try:
            manifest: Record = json.loads((self.path / _MANIFEST).read_bytes())
            version = int(manifest["format_version"])
        except (OSError, ValueError, KeyError, TypeError):
            raise RunError(f"{self.path} has no readable {_MANIFEST}; give a run folder") from None
        if version > FORMAT_VERSION:
            raise RunError(f"{self.path} has format version {version}; upgrade asradv to open it")
        return with_citations(manifest)

    def records(self, name: str = RESULTS) -> Iterator[Record]:
        """The lines of one file. A last line that a crash cut short was never written."""
        path = self.path / name
        if not path.exists():
            return
        with path.open("rb") as file:
            for number, line in enumerate(file, 1):
                try:
                    if line.strip():
                        yield json.loads(line)
                except ValueError:
                    if line.endswith(b"\n"):
                        raise RunError(f"{path}, line {number}, is not JSON; delete it") from None

    def audio(self, relative: str) -> Audio:
        return load_audio(self._inside(relative))

    def example(self, record: Record, normalizer: str) -> Example:
        clips = self.audio(record["audio"]), self.audio(record["clean_audio"])
        return Example.from_record(record, *clips, normalizer)

    def require_unused(self) -> None:
        with self._naming_failures():
            if self.path.exists() and {p.name for p in self.path.iterdir()} - {_LOCK, _PARTIAL}:
                holds = "another run" if self.exists else "other files"
                raise RunError(f"{self.path} already holds {holds}; choose a new or empty folder")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only writer. The system releases the lock when a process is killed."""
        lock = filelock.FileLock(self.path / _LOCK, blocking=False)
        with self._naming_failures():
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except filelock.Timeout:
                raise RunError(
                    f"another process is writing to {self.path}; wait, or choose another folder"
                ) from None
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def writing(self, manifest: Mapping[str, Any], *, resume: bool = False) -> Iterator[None]:
        """Start a run here or, with `resume`, go on with one that has the same manifest."""
        if not (resume and self.exists):
            self.require_unused()
        with self.locked():
            if resume and self.exists:
                self._require_same(json.loads(json.dumps(manifest)))
            else:
                self.require_unused()
                whole = {"format_version": FORMAT_VERSION, "versions": _versions(), **manifest}
                self.write(_MANIFEST, json.dumps(whole, indent=2, allow_nan=False).encode())
            yield

    def add(self, index: int, example: Example, bits: int | None) -> Record:
        """Store the example of the `index`th utterance: its audio first, then its line."""
        name = f"{index:05d}-{slug(example.id)}.wav"
        paths = {
            "audio": "/".join(filter(None, ["audio", slug(example.condition), name])),
            "clean_audio": f"clean/{example.clean.sample_rate}/{name}",
        }
        self.write(paths["audio"], example.audio.to_wav(bits))
        self.write(paths["clean_audio"], example.clean.to_wav(bits))
        record = {"id": example.id, "index": index, **paths, **example.to_record()}
        self.append(RESULTS, [record])
        return record

    def write(self, relative: str, content: bytes) -> None:
        path, partial = self._inside(relative), self.path / _PARTIAL
        with self._naming_failures():
            path.parent.mkdir(parents=True, exist_ok=True)
            with partial.open("wb") as file:
                file.write(content)
            partial.replace(path)

    def replace(self, name: str, records: Iterable[Record]) -> None:
        self.write(name, _lines(records))

    def remove(self, name: str) -> None:
        with self._naming_failures():
            (self.path / name).unlink(missing_ok=True)

    def append(self, name: str, records: Sequence[Record]) -> None:
        with self._naming_failures(), (self.path / name).open("a+b") as file:
            file.seek(max(file.tell() - 1, 0))
            if file.read(1) not in (b"", b"\n"):
                self._mend_last_line(file)
            file.write(_lines(records))

    def _inside(self, relative: str) -> Path:
        path = self.path / relative
        if not path.resolve().is_relative_to(self.path.resolve()):
            raise RunError(f"{relative!r} lies outside {self.path}; the run folder was altered")
        return path

    @staticmethod
    def _mend_last_line(file: Any) -> None:
        """End a last line that lacks only its line break, as `records` read it; else cut it."""
        file.seek(0)
        content = file.read()
        start = content.rfind(b"\n") + 1
        try:
            json.loads(content[start:])
            file.write(b"\n")
        except ValueError:
            file.truncate(start)

    def _require_same(self, manifest: Record) -> None:
        stored = {k: v for k, v in self.manifest().items() if k not in _NOT_COMPARED}
        if change := first_difference(stored, manifest, ""):
            raise RunError(
                f"{self.path} holds a run with other settings ({change}); "
                "repeat that run's command to resume it, or choose a new folder"
            )

    @contextmanager
    def _naming_failures(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RunError(
                f"cannot write to {self.path} ({error.strerror or error}); "
                "free some space or choose another folder, and run the command again"
            ) from None


def _lines(records: Iterable[Record]) -> bytes:
    return "".join(json.dumps(record, allow_nan=False) + "\n" for record in records).encode()


def slug(text: str) -> str:
    """Text as part of a file name that is harmless on every system and in a shell."""
    return re.sub(r"[^A-Za-z0-9_+-]+", "_", text)[:80].strip("_")


def _versions() -> dict[str, str]:
    ours = {point.dist.name for point in metadata.entry_points(group="asradv") if point.dist}
    names = sorted(ours | {"asradv-core", *_LIBRARIES})
    found = {name: next(iter(metadata.distributions(name=name)), None) for name in names}
    return {name: distribution.version for name, distribution in found.items() if distribution}


def first_difference(old: Any, new: Any, where: str) -> str | None:
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, dict) and isinstance(new, dict):
        unknown = (*_NOT_COMPARED, *(key for key in RECORDED_LATER if key not in old))
        keys = (key for key in old | new if key not in unknown)
        changes = (first_difference(old.get(k), new.get(k), f"{where}.{k}") for k in keys)
        return next(filter(None, changes), None)
    return None if old == new else f"{where[1:]} was {old!r:.60}, now {new!r:.60}"


def noise_key(record: Record) -> str:
    """Names the clean clip with noise of the example's SNR. Examples as loud share it."""
    level = record["snr_db"]
    return str(record["clean_audio"]) + ("" if level is None else f"{NOISE_AT}{level:.1f}")

"""Files in a folder that may come from anyone, written so that a crash leaves none half done."""

import itertools
import json
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import filelock

from asradv_core.errors import RunError

_LOCK, _PARTIAL = ".lock", ".partial"
_STAGED, _COMMITTED = ".staged", ".committed"

Put = Callable[[str, bytes], None]
"""Adds bytes to the new content of the named file."""


class Files:
    """Reading needs no lock. Nothing is read or written through a link that leaves the folder."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)

    def inside(self, relative: str) -> Path:
        path, root = self.path / relative, os.path.realpath(self.path)
        if not Path(os.path.realpath(path)).is_relative_to(root):
            raise RunError(f"{relative!r} leads outside {self.path}; the run folder was altered")
        return path

    def current(self, name: str) -> Path:
        """Where a file's content is, also if a crash cut a commit short."""
        committed = self.inside(f"{_COMMITTED}/{name}")
        return committed if committed.is_file() else self.inside(name)

    def is_unused(self) -> bool:
        with self._naming_failures():
            names = {path.name for path in self.path.iterdir()} if self.path.exists() else set()
        return not names - {_LOCK, _PARTIAL, _STAGED}

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only writer. The system releases the lock when a process is killed."""
        lock = filelock.FileLock(self.inside(_LOCK), blocking=False)
        with self._naming_failures():
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire()
            except filelock.Timeout:
                raise RunError(
                    f"another process is writing to {self.path}; wait, or choose another folder"
                ) from None
        try:
            self._finish_commit()
            yield
        finally:
            lock.release()

    def write(self, relative: str, content: bytes | Iterable[bytes]) -> None:
        path, partial = self.inside(relative), self.path / _PARTIAL
        with self._naming_failures():
            path.parent.mkdir(parents=True, exist_ok=True)
            # Whatever lies there may be a link.
            partial.unlink(missing_ok=True)
            with partial.open("wb") as file:
                file.writelines([content] if isinstance(content, bytes) else content)
            partial.replace(path)

    def write_beside(self, relative: str, content: bytes) -> str:
        """Write under that name or, if other content has it, under the name with a number."""
        stem, ending = os.path.splitext(relative)
        for number in itertools.count(2):
            with self._naming_failures():
                if not (path := self.inside(relative)).exists():
                    self.write(relative, content)
                    break
                if path.read_bytes() == content:
                    break
            relative = f"{stem}.{number}{ending}"
        return relative

    def remove(self, relative: str) -> None:
        with self._naming_failures():
            self.inside(relative).unlink(missing_ok=True)

    def append_lines(self, name: str, lines: bytes) -> None:
        with self._naming_failures(), self.inside(name).open("a+b") as file:
            file.seek(max(file.tell() - 1, 0))
            if file.read(1) not in (b"", b"\n"):
                self._mend_last_line(file)
            file.write(lines)

    @contextmanager
    def committing(self) -> Iterator[Put]:
        """Replace several files at once. A file that is given no bytes is removed.

        They are written apart, and one rename of their folder makes them all current.
        """
        staged = self.inside(_STAGED)
        files: dict[str, Any] = {}
        with self._naming_failures():
            shutil.rmtree(staged, ignore_errors=True)
            staged.mkdir()
            with ExitStack() as closing:

                def put(name: str, content: bytes) -> None:
                    if name not in files:
                        files[name] = closing.enter_context((staged / name).open("wb"))
                    files[name].write(content)

                yield put
                for file in files.values():
                    file.flush()
                    os.fsync(file.fileno())
            staged.rename(self.inside(_COMMITTED))
        self._finish_commit()

    def _finish_commit(self) -> None:
        committed = self.inside(_COMMITTED)
        with self._naming_failures():
            if not committed.is_dir():
                return
            for name in sorted(os.listdir(committed)):
                new = self.inside(f"{_COMMITTED}/{name}")
                new.replace(self.path / name)
                if not (self.path / name).stat().st_size:
                    (self.path / name).unlink()
            committed.rmdir()

    @staticmethod
    def _mend_last_line(file: Any) -> None:
        """End a last line that lacks only its line break, as it was read; else cut it."""
        file.seek(0)
        content = file.read()
        start = content.rfind(b"\n") + 1
        try:
            json.loads(content[start:])
            file.write(b"\n")
        except ValueError:
            file.truncate(start)

    @contextmanager
    def _naming_failures(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RunError(
                f"cannot write to {self.path} ({error.strerror or error}); "
                "free some space or choose another folder, and run the command again"
            ) from None

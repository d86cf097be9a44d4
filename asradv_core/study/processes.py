"""Worker processes on this machine. They talk only through private pipes, and open no port."""

import contextlib
import multiprocessing
import pickle
import signal
import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from multiprocessing.connection import wait
from typing import Any

import cloudpickle

from asradv_core.errors import RunError, SettingError, first_line

# A task that has killed this many workers would kill the rest too.
_MOST_TRIES = 3


class Processes:
    """Each gets its own copy of `work`, and calls it on one task at a time."""

    def __init__(self, count: int, work: Callable[[Any], list[Any]]) -> None:
        try:
            self._work = cloudpickle.dumps(work)
        except Exception as error:
            raise SettingError(
                f"the study cannot be sent to workers ({first_line(error)}); give specs for models"
            ) from None
        self._count = count
        self._workers: dict[Any, Any] = {}

    def __enter__(self) -> "Processes":
        return self

    def __exit__(self, *_: object) -> None:
        for pipe in list(self._workers):
            self._stop(pipe)

    def map(self, tasks: Iterable[Any]) -> Iterator[Any]:
        """All that the tasks give. It takes the next task only when a worker is free for it."""
        waiting = ((cloudpickle.dumps(task), 1) for task in tasks)
        running: dict[Any, tuple[bytes, int]] = {}
        while True:
            while len(running) < self._count and (job := next(waiting, None)):
                running[self._send(job[0], running)] = job
            if not running:
                return
            ready: list[Any] = wait(list(running))
            for pipe in ready:
                task, tries = running.pop(pipe)
                try:
                    outcome = pickle.loads(pipe.recv_bytes())
                except (EOFError, OSError):
                    self._stop(pipe)
                    if tries == _MOST_TRIES:
                        raise RunError(
                            "the workers keep dying; use fewer if memory is short, and in Python "
                            "call the study under `if __name__ == '__main__':`"
                        ) from None
                    running[self._send(task, running)] = task, tries + 1
                    continue
                if isinstance(outcome, Exception):
                    raise outcome
                yield from outcome

    def _send(self, task: bytes, busy: Collection[Any]) -> Any:
        pipe = next((pipe for pipe in self._workers if pipe not in busy), None)
        messages = [task] if pipe else [self._work, task]
        pipe = pipe or self._start()
        # A worker that has died shows when its answer is awaited.
        with contextlib.suppress(OSError):
            for message in messages:
                pipe.send_bytes(message)
        return pipe

    def _start(self) -> Any:
        context = multiprocessing.get_context("spawn")
        ours, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs,), daemon=True)
        with _deaf_to_ctrl_c():
            process.start()
        theirs.close()
        self._workers[ours] = process
        return ours

    def _stop(self, pipe: Any) -> None:
        process = self._workers.pop(pipe)
        process.kill()
        process.join()
        pipe.close()


@contextmanager
def _deaf_to_ctrl_c() -> Iterator[None]:
    """A child inherits that, so Ctrl-C reaches the caller alone, who then stops the workers."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)


def _serve(pipe: Any) -> None:
    # The pipe closes if the caller is killed.
    with contextlib.suppress(EOFError, OSError):
        work = pickle.loads(pipe.recv_bytes())
        while True:
            task = pipe.recv_bytes()
            try:
                outcome = work(pickle.loads(task))
            except Exception as error:
                outcome = error
            pipe.send_bytes(cloudpickle.dumps(outcome))

"""Where a study's tasks run: in this process, in others beside it, or on the workers of Dask."""

import functools
import getpass
import itertools
import os
import tempfile
import threading
import uuid
import zlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import filelock
import torch

from asradv_core.errors import RunError, first_line
from asradv_core.study.plan import Options
from asradv_core.study.processes import Processes
from asradv_core.study.tasks import Workspace

Task = Callable[[Workspace], Iterable[Any]]
"""One of the functions of `tasks`, with all of its other arguments given."""

Executor = Callable[[Iterable[Task]], Iterator[Any]]
"""Gives all that the tasks yield. It takes the next task only when there is room for it."""

_CONNECT_SECONDS = 15
_TASKS_PER_WORKER = 2
_held_gpus: list[filelock.BaseFileLock] = []


@contextmanager
def executor(space: Workspace, options: Options) -> Iterator[Executor]:
    if options.workers == 1 and not options.scheduler:
        space.progress = options.progress
        yield lambda tasks: (outcome for task in tasks for outcome in task(space))
        return

    if not options.scheduler:
        threads = max(torch.get_num_threads() // options.workers, 1)
        with Processes(options.workers, partial(_do, space, threads)) as processes:
            yield processes.map
        return

    import distributed

    address = options.scheduler
    with ExitStack() as stack:
        try:
            client = distributed.Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise RunError(
                f"no Dask scheduler at {address} ({first_line(error)}); start one"
            ) from None
        stack.enter_context(client)

        class Holder(distributed.WorkerPlugin):  # type: ignore[misc]
            """A plugin reaches workers that join or restart later, too."""

            def __init__(self, held: Workspace) -> None:
                self.space = held

            def setup(self, worker: Any) -> None:
                self.lock = threading.Lock()

        name = f"asradv-{uuid.uuid4().hex}"
        client.register_plugin(Holder(space), name=name)
        stack.callback(_unregister, client, name)
        yield functools.partial(_distribute, client, functools.partial(_work, name))


def _unregister(client: Any, name: str) -> None:
    if client.status == "running":
        client.unregister_worker_plugin(name)


def _distribute(client: Any, work: Any, tasks: Iterable[Task]) -> Iterator[Any]:
    import distributed

    waiting, running = iter(tasks), distributed.as_completed(loop=client.loop)
    try:
        while True:
            room = _TASKS_PER_WORKER * max(len(client.nthreads()), 1) - running.count()
            for task in itertools.islice(waiting, max(room, 0)):
                # Inside a partial, where Dask does not search the arguments for keys of its own.
                running.add(client.submit(functools.partial(work, task), key=uuid.uuid4().hex))
            if running.is_empty():
                return
            for future in running.next_batch():
                yield from future.result()
    except (distributed.KilledWorker, CancelledError, OSError) as error:
        raise RunError(
            f"the cluster failed ({first_line(error):.150}); run the command again to resume"
        ) from None


def _work(name: str, task: Task) -> list[Any]:
    import distributed

    holder = distributed.get_worker().plugins[name]
    # A model's modes and hooks are not safe to share between a worker's threads.
    with holder.lock:
        return _do(holder.space, None, task)


def _do(space: Workspace, threads: int | None, task: Task) -> list[Any]:
    if threads:
        torch.set_num_threads(threads)
    if space.pool.device in (None, "auto", "cuda") and torch.cuda.is_available():
        space.pool.device = f"cuda:{own_gpu(torch.cuda.device_count())}"
    return list(task(space))


@functools.cache
def own_gpu(count: int) -> int:
    """The GPU with the fewest of our workers, held by a lock for as long as this process lives."""
    visible = zlib.crc32(os.environ.get("CUDA_VISIBLE_DEVICES", "").encode())
    stem = Path(tempfile.gettempdir()) / f"asradv-{getpass.getuser()}-gpus-{visible}"
    for seat in itertools.count():
        lock = filelock.FileLock(f"{stem}-{seat}.lock", blocking=False, thread_local=False)
        try:
            lock.acquire()
        except filelock.Timeout:
            continue
        _held_gpus.append(lock)
        break
    return seat % count

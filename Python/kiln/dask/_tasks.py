"""Runs graphs whose tasks are each pinned to a worker, and notices when one of those is lost."""

import asyncio
import concurrent.futures
import contextlib
import threading
import time
import uuid
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import dask
from dask.task_spec import Task, TaskRef
from distributed import Client, Future, KilledWorker

from .._native import ClusterStop
from ..errors import InputError, InterruptedError, TimeoutError
from . import _worker

_Outcome = TypeVar("_Outcome")

# How often a wait looks for a stop, and for lost workers.
_POLL_SECONDS = 0.05
_CENSUS_SECONDS = 0.5
_KEEP_SECONDS = 0.25


class WorkerLost(Exception):
    """The work can be done again once the lost worker's shares have a new home."""


class Call:
    """One call of the user's: its deadline, and whether it was interrupted."""

    def __init__(self, timeout: float | None) -> None:
        if timeout is not None and not timeout > 0:
            raise InputError(f"A timeout must be more than 0 seconds, not {timeout}")
        self.timeout = timeout
        self.interrupted = threading.Event()
        self._start = time.monotonic()

    def check(self) -> None:
        if self.interrupted.is_set():
            raise InterruptedError("The query was interrupted")
        if self.timeout and time.monotonic() - self._start > self.timeout:
            raise TimeoutError(f"The query timed out after {self.timeout:g} seconds")

    def aside(self, work: Callable[[ClusterStop], _Outcome]) -> _Outcome:
        """Runs kernels in this process, in a way that a stop reaches."""
        stop = ClusterStop()
        with concurrent.futures.ThreadPoolExecutor(1) as thread:
            outcome = thread.submit(work, stop)
            try:
                while not concurrent.futures.wait([outcome], _POLL_SECONDS).done:
                    self.check()
            finally:
                stop.request()
        return outcome.result()


def live_workers(client: Client) -> list[str]:
    return sorted(client.nthreads())


class Graph:
    def __init__(self, client: Client) -> None:
        self.id = uuid.uuid4().hex
        self._client = client
        self._tasks: dict[str, Task] = {}
        self._workers: dict[str, str] = {}
        self._held: list[Future] = []  # Another thread may drop the table that they belong to.

    def add(self, name: str, worker: str, function: Callable[..., Any], *arguments: Any) -> Task:
        key = f"kiln-{name}-{self.id}-{len(self._tasks)}"
        self._workers[key] = worker
        self._held += [x for x in arguments if isinstance(x, Future)]
        arguments = tuple(TaskRef(x.key) if isinstance(x, Future) else x for x in arguments)
        task = self._tasks[key] = Task(key, function, *arguments)
        return task

    def submit(self, wanted: Iterable[Task]) -> list[Future]:
        with dask.annotate(workers=self._workers.get):
            return list(self._client.get(self._tasks, [task.key for task in wanted], sync=False))

    def compute(self, wanted: Iterable[Task], call: Call) -> list[Any]:
        """If this fails in any way, none of the graph's kernels goes on running."""
        futures = self.submit(wanted)
        try:
            results = gather(self._client, futures, call, set(self._workers.values()))
        except BaseException:
            self._cancel(futures)
            raise
        # A client sends one message in 10 ms, so releasing them now would hold up the next query.
        self._client.loop.add_callback(self._client.loop.call_later, _KEEP_SECONDS, futures.clear)
        return results

    def _cancel(self, futures: list[Future]) -> None:
        with contextlib.suppress(OSError, RuntimeError):  # The cluster may be gone.
            self._client.cancel(futures)
            self._client.run(_worker.cancel, self.id, on_error="ignore")


def gather(client: Client, futures: list[Future], call: Call, workers: set[str]) -> list[Any]:
    """Waits for the futures, as long as all of `workers` live."""

    async def fetch() -> list[Any]:
        return list(await client.gather(futures, asynchronous=True))

    outcome = asyncio.run_coroutine_threadsafe(fetch(), client.loop.asyncio_loop)
    counted = time.monotonic()
    try:
        while not concurrent.futures.wait([outcome], _POLL_SECONDS).done:
            call.check()
            if time.monotonic() - counted > _CENSUS_SECONDS:
                counted = time.monotonic()
                if lost := workers.difference(live_workers(client)):
                    raise WorkerLost(", ".join(lost))
        return outcome.result()
    except KilledWorker as error:
        raise WorkerLost(error.last_worker.address) from error

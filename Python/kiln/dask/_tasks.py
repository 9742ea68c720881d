"""Runs graphs whose tasks are each pinned to a worker, and notices when one of those is lost."""

import asyncio
import concurrent.futures
import contextlib
import threading
import time
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, TypeVar

import dask
from dask.task_spec import Task, TaskRef
from distributed import Client, Future, KilledWorker, Scheduler, Status

from .._native import ClusterStop
from ..errors import InputError, InterruptedError, TimeoutError
from . import _worker
from ._worker import Retry, Worker

_Outcome = TypeVar("_Outcome")

# How often a wait looks for a stop, and for lost workers.
_POLL_SECONDS = 0.05
_CENSUS_SECONDS = 0.5
_KEEP_SECONDS = 0.25
# A worker often pauses only until Dask has spilled, and moving its share means reading it again.
_PAUSE_SECONDS = 2.0


class Cancelled(Retry):
    """As after a restart of the cluster."""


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


@dataclass(frozen=True)
class Census:
    present: list[Worker]
    running: list[Worker]
    stalled: set[Worker]  # Paused, and not even finishing a task.


def _count_workers(dask_scheduler: Scheduler) -> Census:
    states = {Worker(x.address, x.server_id): x for x in dask_scheduler.workers.values()}
    running = sorted(worker for worker, x in states.items() if x.status == Status.running)
    idle = {worker for worker, x in states.items() if not x.executing}
    return Census(sorted(states), running, idle.difference(running))


def census(client: Client) -> Census:
    counted: Census = client.run_on_scheduler(_count_workers)
    return counted


class Graph:
    def __init__(self, client: Client) -> None:
        self.id = uuid.uuid4().hex
        self._client = client
        self._tasks: dict[str, Task] = {}
        self._workers: dict[str, Worker] = {}
        self._held: list[Future] = []  # Another thread may drop the table that they belong to.

    def add(self, name: str, worker: Worker, function: Callable[..., Any], *arguments: Any) -> Task:
        key = f"kiln-{name}-{self.id}-{len(self._tasks)}"
        self._workers[key] = worker
        self._held += [x for x in arguments if isinstance(x, Future)]
        arguments = tuple(TaskRef(x.key) if isinstance(x, Future) else x for x in arguments)
        task = self._tasks[key] = Task(key, _worker.pinned, worker, function, *arguments)
        return task

    def submit(self, wanted: Iterable[Task]) -> list[Future]:
        addresses = {key: worker.address for key, worker in self._workers.items()}
        with dask.annotate(workers=addresses.get):
            return list(self._client.get(self._tasks, [task.key for task in wanted], sync=False))

    def compute(self, wanted: Iterable[Task], call: Call) -> list[Any]:
        """If this fails in any way, none of the graph's kernels goes on running."""
        futures = self.submit(wanted)
        try:
            results = gather(self._client, futures, call, set(self._workers.values()))
        except BaseException:
            self._cancel(futures)
            self._held.clear()  # The traceback may keep this graph until a garbage collection.
            raise
        # A client sends one message in 10 ms, so releasing them now would hold up the next query.
        self._client.loop.add_callback(self._client.loop.call_later, _KEEP_SECONDS, futures.clear)
        return results

    def _cancel(self, futures: list[Future]) -> None:
        async def stop_kernels() -> None:
            await self._client.run(_worker.cancel, self.id, on_error="ignore")

        with contextlib.suppress(OSError, RuntimeError):  # The cluster may be gone.
            self._client.cancel(futures)
            # Nothing waits for this, since a worker that is frozen would never answer.
            asyncio.run_coroutine_threadsafe(stop_kernels(), self._client.loop.asyncio_loop)


def gather(client: Client, futures: list[Future], call: Call, workers: set[Worker]) -> list[Any]:
    """Waits for the futures, as long as all of `workers`, and at least one, can work."""

    async def fetch() -> list[Any]:
        return list(await client.gather(futures, asynchronous=True))

    outcome = asyncio.run_coroutine_threadsafe(fetch(), client.loop.asyncio_loop)
    counted = unhindered = time.monotonic()
    try:
        while not concurrent.futures.wait([outcome], _POLL_SECONDS).done:
            call.check()
            if time.monotonic() - counted > _CENSUS_SECONDS:
                counted = time.monotonic()
                now = census(client)
                if lost := workers.difference(now.present):
                    raise Retry(f"{min(lost).address} was lost")
                stalled = workers & now.stalled
                if not stalled and len(now.stalled) < len(now.present):
                    unhindered = counted
                elif counted - unhindered > _PAUSE_SECONDS:
                    raise Retry(
                        f"{min(stalled).address} is paused" if stalled else "no worker runs"
                    )
        return outcome.result()
    except KilledWorker as error:
        raise Retry(f"{error.last_worker.address} was lost") from error
    except concurrent.futures.CancelledError as error:
        raise Cancelled("Dask cancelled a task") from error
    finally:
        if not outcome.done():
            with contextlib.suppress(OSError, RuntimeError):  # The cluster may be gone.
                client.cancel(futures)

"""Waits for the cluster, and notices when a call is stopped or a worker is lost."""

import asyncio
import concurrent.futures
import contextlib
import threading
import time
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, TypeVar

from distributed import Client, Future, KilledWorker, Scheduler, Status

from .._native import ClusterStop
from ..errors import InputError, InterruptedError, TimeoutError
from ._worker import PAUSE_SECONDS, Retry, Worker

_Outcome = TypeVar("_Outcome")

# How often a wait looks for a stop, and for lost workers.
_POLL_SECONDS = 0.05
_CENSUS_SECONDS = 0.5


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
    dask_scheduler.idle_since = None  # It sees no stage, and may be set to close when idle.
    states = {Worker(x.address, x.server_id): x for x in dask_scheduler.workers.values()}
    running = sorted(worker for worker, x in states.items() if x.status == Status.running)
    idle = {worker for worker, x in states.items() if not x.executing}
    return Census(sorted(states), running, idle.difference(running))


def census(client: Client) -> Census:
    counted: Census = client.run_on_scheduler(_count_workers)
    return counted


def wait(
    client: Client,
    work: Coroutine[Any, Any, _Outcome],
    call: Call,
    workers: set[Worker],
    for_tasks: bool = False,
) -> _Outcome:
    """Runs `work` in the client's event loop, and cancels it if one of `workers` is lost.

    Args:
        for_tasks: It waits for Dask's tasks, and so needs all of `workers`, and at least one, to
            take some.
    """
    outcome = asyncio.run_coroutine_threadsafe(work, client.loop.asyncio_loop)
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
                if not for_tasks or (not stalled and len(now.stalled) < len(now.present)):
                    unhindered = counted
                elif counted - unhindered > PAUSE_SECONDS:
                    raise Retry(
                        f"{min(stalled).address} is paused" if stalled else "no worker runs"
                    )
        return outcome.result()
    except KilledWorker as error:
        raise Retry(f"{error.last_worker.address} was lost") from error
    except concurrent.futures.CancelledError as error:
        raise Cancelled("Dask cancelled a task") from error
    finally:
        outcome.cancel()


def gather(client: Client, futures: list[Future], call: Call) -> list[Any]:
    """The results of tasks that may run anywhere. If this fails, they are cancelled."""

    async def fetch() -> list[Any]:
        return list(await client.gather(futures, asynchronous=True))

    try:
        return wait(client, fetch(), call, set(), for_tasks=True)
    except BaseException:
        with contextlib.suppress(OSError, RuntimeError):  # The cluster may be gone.
            client.cancel(futures)
        raise

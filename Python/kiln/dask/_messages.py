"""Calls coroutines on workers, over Dask's connections but without a task.

A call ends on the worker when its connection closes. So a caller that is cancelled, or dies, leaves
nothing running."""

import asyncio
import contextlib
import functools
import pickle
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any, TypeVar

import distributed
from distributed import Client, Scheduler
from distributed.comm import Comm, CommClosedError
from distributed.core import clean_exception, error_message
from distributed.protocol import to_serialize

from ..errors import InputError
from ._tasks import Call, wait
from ._worker import Retry, Worker

_Outcome = TypeVar("_Outcome")

Request = Callable[[distributed.Worker], Awaitable[_Outcome]]
"""It is pickled, and so is its outcome. A large `pickle.PickleBuffer` in either is not copied."""

_POLL_SECONDS = 0.05
_PROBE_SECONDS = 2.0
# Trying again is of no use before the scheduler has noticed a loss too.
_NOTICE_SECONDS = 1.0
_MOST_COPIED_BYTES = 1 << 15


async def all_of(work: Iterable[Awaitable[_Outcome]]) -> list[_Outcome]:
    """Runs them side by side. A failure cancels the rest."""
    tasks = list(map(asyncio.ensure_future, work))
    try:
        return await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


def _encode(value: object) -> dict[str, Any]:
    buffers = []

    def is_copied(buffer: pickle.PickleBuffer) -> bool:
        if buffer.raw().nbytes <= _MOST_COPIED_BYTES:
            return True
        buffers.append(to_serialize(buffer.raw()))
        return False

    return {"pickled": pickle.dumps(value, 5, buffer_callback=is_copied), "buffers": buffers}


def _decode(message: dict[str, Any]) -> Any:
    return pickle.loads(message["pickled"], buffers=message["buffers"])


async def _while_open(comm: Comm, work: Awaitable[_Outcome]) -> _Outcome:
    task = asyncio.ensure_future(work)
    try:
        while not task.done():
            if comm.closed():
                raise CommClosedError("The caller has gone")
            await asyncio.wait([task], timeout=_POLL_SECONDS)
        return task.result()
    finally:
        task.cancel()


def _serve(dask_worker: distributed.Worker) -> None:
    async def outcome_of(request: dict[str, Any]) -> object:
        try:
            return _encode(await _decode(request)(dask_worker))
        except Exception as error:
            return error_message(error)

    async def answer(comm: Comm, worker: str, request: dict[str, Any]) -> object:
        return await _while_open(comm, outcome_of(request)) if worker == dask_worker.id else None

    dask_worker.handlers["kiln"] = answer


def _serve_as_relay(dask_scheduler: Scheduler) -> None:
    async def relay(comm: Comm, address: str, worker: str, request: dict[str, Any]) -> object:
        answer = dask_scheduler.rpc(address).kiln(worker=worker, request=request)
        try:
            return await _while_open(comm, answer)
        except OSError:
            return None

    dask_scheduler.handlers["kiln"] = relay


async def send(
    route: Callable[..., Awaitable[Any]], worker: Worker, request: Request[_Outcome]
) -> _Outcome:
    """`route` calls the handler "kiln" at the worker's address, where a successor may be."""
    try:
        answer = await route(worker=worker.id, request=_encode(request))
    except OSError:
        answer = None
    if answer is None:
        await asyncio.sleep(_NOTICE_SECONDS)
        raise Retry(f"{worker.address} does not answer")
    if "exception" in answer:
        _, error, traceback = clean_exception(**answer)
        raise error.with_traceback(traceback)
    outcome: _Outcome = _decode(answer)
    return outcome


async def _greet(_: distributed.Worker) -> None:
    pass


class Messenger:
    """Reaches each worker from the client directly if it can, and else through the scheduler."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._routes: dict[Worker, Callable[..., Awaitable[Any]]] = {}

    def ask(self, requests: Mapping[Worker, Request[_Outcome]], call: Call) -> list[_Outcome]:
        """Their outcomes, in order. If this fails in any way, all of them are stopped."""
        # Workers wait for each other, so none may have to wait for a connection.
        if len(requests) >= self._client.rpc.limit:
            raise InputError(f"Give the Client a connection_limit of more than {len(requests)}")

        async def ask_all() -> list[_Outcome]:
            if new := [worker for worker in requests if worker not in self._routes]:
                await self._introduce(new)
            return await all_of(send(self._routes[x], x, requests[x]) for x in requests)

        return wait(self._client, ask_all(), call, set(requests))

    async def _introduce(self, workers: list[Worker]) -> None:
        try:
            await self._client.run_on_scheduler(_serve_as_relay)
            await self._client.run(_serve, workers=[worker.address for worker in workers])
        except OSError as error:
            await asyncio.sleep(_NOTICE_SECONDS)
            raise Retry(str(error)) from None
        self._routes.update(zip(workers, await all_of(map(self._route_to, workers)), strict=True))

    async def _route_to(self, worker: Worker) -> Callable[..., Awaitable[Any]]:
        if self._client.direct_to_workers is not False:
            direct: Callable[..., Awaitable[Any]] = self._client.rpc(worker.address).kiln
            with contextlib.suppress(Retry, ValueError, asyncio.TimeoutError):
                await asyncio.wait_for(send(direct, worker, _greet), _PROBE_SECONDS)
                return direct
        return functools.partial(self._client.scheduler.kiln, address=worker.address)

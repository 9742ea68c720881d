"""What a worker keeps between queries, and how it computes."""

import asyncio
import pickle
import threading
import time
import traceback
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar, cast

import distributed

from .._native import ClusterProgram, ClusterStop, ClusterTable, ClusterWorker
from ..errors import InputError
from ._memory import MemoryLimit

_Outcome = TypeVar("_Outcome")

Parcels = list[Any]
"""Batches of rows, packed to go to another process. Each has the buffer protocol."""

_ProgramKey = tuple[str, tuple[int, ...]]  # The plan, and the `id` of each share that it reads.

# A worker often pauses only until Dask has spilled, and moving its share means reading it again.
PAUSE_SECONDS = 2.0
_POLL_SECONDS = 0.05
_MOST_PROGRAMS = 256
# Compiling for more received rows than this is a small part of the work on them.
_MOST_KEPT_BYTES = 1 << 18


def size_of(rows: Parcels) -> int:
    return sum(memoryview(parcel).nbytes for parcel in rows)


class Retry(Exception):
    """The work can be done again, once the shares are placed anew."""


@dataclass(frozen=True, order=True)
class Worker:
    """One incarnation: a worker that comes back at the same address has another `id`."""

    address: str
    id: str


@dataclass(frozen=True)
class DeviceOptions:
    target: str
    threads: int | None
    memory_limit: int
    kind: str | None = None  # That the device must be of, once the first workers have told theirs.


class Rows(Protocol):
    @property
    def rows(self) -> int: ...
    def load(
        self, device: ClusterWorker, table: ClusterTable, columns: set[str], stop: ClusterStop
    ) -> None: ...


class Share:
    """Some rows of a table. Their columns stay resident for as long as Dask keeps this."""

    def __init__(self, name: str, source: Rows) -> None:
        self._name = name
        self._source = source
        self._lock = threading.Lock()
        self._loaded: set[str] = set()
        self._table = ClusterTable(name, source.rows)

    def __reduce__(self) -> tuple[type["Share"], tuple[str, Rows]]:
        return Share, (self._name, self._source)

    def load(
        self, device: ClusterWorker, columns: Iterable[str], stop: ClusterStop
    ) -> ClusterTable:
        with self._lock:
            if missing := set(columns) - self._loaded:
                try:
                    self._source.load(device, self._table, missing, stop)
                except OSError as error:
                    raise InputError(f"A worker cannot read {self._name}: {error}") from None
                self._loaded.update(missing)
        return self._table


@dataclass(frozen=True)
class Step:
    """What a device needs to know of a stage."""

    plan_json: str
    columns: list[set[str]]  # For each input.
    shuffle_to: int


class Runtime:
    """One device, with the stages that it has compiled.

    A stage's code is made for the values of its inputs. So one that reads an exchange is used again
    only if the very same rows arrive."""

    def __init__(
        self, options: DeviceOptions, threads: int, memory_limit: int | None = None
    ) -> None:
        self.memory = MemoryLimit(memory_limit)
        self.device = ClusterWorker(
            options.target, options.threads or threads, options.memory_limit, self.memory.budget
        )
        self.kind = "GPU" if self.device.is_gpu() else "CPU"
        self._lock = threading.RLock()
        self._programs: OrderedDict[_ProgramKey, tuple[ClusterProgram, object]] = OrderedDict()
        self._watched: weakref.WeakSet[Share] = weakref.WeakSet()

    def run(
        self, step: Step, inputs: Sequence[Share | Parcels], stop: ClusterStop
    ) -> tuple[list[Parcels], list[str]]:
        """The rows for each share of a shuffle, or else all as one; and what DuckDB worked out."""
        shares = [x for x in inputs if isinstance(x, Share)]
        received = [x for x in inputs if not isinstance(x, Share)]
        is_small = sum(map(size_of, received)) <= _MOST_KEPT_BYTES
        copy = [list(map(bytes, parcels)) for parcels in received] if is_small else None
        key = step.plan_json, tuple(map(id, shares))
        with self._lock:
            program, made_for = self._programs.pop(key, (None, None))
        if program is None or made_for != copy:
            tables: list[object] = [
                x.load(self.device, columns, stop) if isinstance(x, Share) else x
                for x, columns in zip(inputs, step.columns, strict=True)
            ]
            program = self.device.prepare(step.plan_json, tables, stop)
        if is_small:
            self._keep(key, program, copy, shares)
        made, delegated = program.run(step.shuffle_to, stop)
        return [list(map(pickle.PickleBuffer, x)) for x in cast(list[Parcels], made)], delegated

    def _keep(
        self, key: _ProgramKey, program: ClusterProgram, received: object, shares: list[Share]
    ) -> None:
        with self._lock:
            self._programs[key] = program, received
            if len(self._programs) > _MOST_PROGRAMS:
                self._programs.popitem(last=False)
            for share in shares:
                if share not in self._watched:
                    self._watched.add(share)
                    weakref.finalize(share, self._forget, id(share))

    def _forget(self, share: int) -> None:
        with self._lock:
            for key in [key for key in self._programs if share in key[1]]:
                self._programs.pop(key, None)


_opening = threading.Lock()
_runtimes: dict[tuple[str, str, int | None, int], Runtime] = {}
_running: dict[ClusterStop, str] = {}  # With the worker's id, since a process may have several.


def _runtime(worker: distributed.Worker, options: DeviceOptions) -> Runtime:
    key = worker.id, options.target, options.threads, options.memory_limit
    with _opening:
        if key not in _runtimes:
            _runtimes[key] = Runtime(
                options, worker.state.nthreads, worker.memory_manager.memory_limit
            )
        runtime = _runtimes[key]
    if options.kind not in (None, runtime.kind):
        raise mixed_devices(worker.address, runtime.kind, str(options.kind))
    return runtime


def mixed_devices(address: str, kind: str, others: str) -> InputError:
    return InputError(
        f"The worker {address} computes on a {kind}, and others on a {others}, whose maths"
        " functions differ in the last bits. Give every worker a GPU, or connect with target='cpu'"
    )


def pinned(worker: Worker, function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls the function, unless Dask has given the task to a successor at the same address."""
    if distributed.get_worker().id != worker.id:
        raise Retry(f"{worker.address} was restarted")
    return function(*arguments)


def share_at(worker: distributed.Worker, key: str) -> Share:
    """Only for the `work` of `compute`, which lets go of it after a failure."""
    try:
        share: Share = worker.data[key]
    except KeyError:
        raise Retry(f"{worker.address} no longer has its share of a table") from None
    return share


def _let_go(error: BaseException | None) -> None:
    """An error may live until a garbage collection, and must not keep a share's columns."""
    while error is not None:
        traceback.clear_frames(error.__traceback__)
        error = error.__context__


async def _until_running(worker: distributed.Worker) -> None:
    """A paused worker begins nothing, as with Dask's own tasks."""
    busy = time.monotonic()
    while worker.status != distributed.Status.running:
        if worker.state.executing_count or worker.id in list(_running.values()):
            busy = time.monotonic()
        elif time.monotonic() - busy > PAUSE_SECONDS:
            raise Retry(f"{worker.address} is paused")
        await asyncio.sleep(_POLL_SECONDS)


async def compute(
    worker: distributed.Worker,
    options: DeviceOptions,
    work: Callable[[Runtime, ClusterStop], _Outcome],
) -> _Outcome:
    """Calls `work` in one of the threads for the worker's tasks. Cancelling this stops it."""
    stop = ClusterStop()

    def run() -> _Outcome:
        _running[stop] = worker.id
        try:
            runtime = _runtime(worker, options)
            with runtime.memory.watching():
                return work(runtime, stop)
        except Exception as error:
            _let_go(error)
            raise
        finally:
            del _running[stop]

    await _until_running(worker)
    try:
        return await asyncio.get_running_loop().run_in_executor(worker.executor, run)
    except asyncio.CancelledError:
        stop.request()
        raise

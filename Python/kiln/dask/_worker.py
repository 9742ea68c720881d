"""The tasks, and what a worker keeps between them."""

import contextlib
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import pyarrow as pa
from distributed import get_worker

from .._arrow import Capsule
from .._native import ClusterProgram, ClusterStop, ClusterTable, ClusterWorker
from ..errors import InputError
from ._memory import MemoryLimit

_MOST_PROGRAMS = 256
_MOST_CANCELLED = 1024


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
class StageTask:
    query: str
    options: DeviceOptions
    plan_json: str
    columns: list[set[str]]  # For each input.
    shuffle_to: int


@dataclass
class Piece:
    """Rows from one task, with the bytes that each task up to it got from other workers."""

    rows: pa.Table
    sender: int
    received: dict[tuple[int, int], int] = field(default_factory=dict)
    delegated: set[str] = field(default_factory=set)

    def __sizeof__(self) -> int:
        return int(self.rows.nbytes)


class Runtime:
    """One device, with the stages that it has compiled for resident columns."""

    def __init__(
        self, options: DeviceOptions, threads: int, memory_limit: int | None = None
    ) -> None:
        self.memory = MemoryLimit(memory_limit)
        self.device = ClusterWorker(
            options.target, options.threads or threads, options.memory_limit, self.memory.budget
        )
        self.kind = "GPU" if self.device.is_gpu() else "CPU"
        self._lock = threading.RLock()
        self._programs: OrderedDict[tuple[str, tuple[int, ...]], ClusterProgram] = OrderedDict()
        self._watched: weakref.WeakSet[Share] = weakref.WeakSet()

    def run(
        self, task: StageTask, inputs: Sequence[Share | list[Piece]], stop: ClusterStop
    ) -> tuple[list[pa.Table], set[str]]:
        """The rows, and what DuckDB has worked out up to here."""
        key = (task.plan_json, tuple(map(id, inputs)))
        shares = [x for x in inputs if isinstance(x, Share)]
        is_resident = len(shares) == len(inputs)
        with self._lock:
            program = self._programs.pop(key, None) if is_resident else None
        if program is None:
            tables = [
                x.load(self.device, columns, stop)
                if isinstance(x, Share)
                else pa.concat_tables(piece.rows for piece in x)
                for x, columns in zip(inputs, task.columns, strict=True)
            ]
            program = self.device.prepare(task.plan_json, tables, stop)
        if is_resident:
            self._keep(key, program, shares)
        streams, delegated = program.run(task.shuffle_to, stop)
        earlier = (piece.delegated for x in inputs if not isinstance(x, Share) for piece in x)
        return [pa.table(Capsule(stream)) for stream in streams], set(delegated).union(*earlier)

    def _keep(
        self, key: tuple[str, tuple[int, ...]], program: ClusterProgram, shares: list[Share]
    ) -> None:
        with self._lock:
            self._programs[key] = program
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


_lock = threading.Lock()
_opening = threading.Lock()
_runtimes: dict[tuple[str, str, int | None, int], Runtime] = {}
_running: dict[ClusterStop, str] = {}
_cancelled: OrderedDict[str, None] = OrderedDict()


def _runtime(options: DeviceOptions) -> Runtime:
    worker = get_worker()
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
    if get_worker().id != worker.id:
        raise Retry(f"{worker.address} was restarted")
    return function(*arguments)


@contextlib.contextmanager
def stoppable(query: str) -> Iterator[ClusterStop]:
    stop = ClusterStop()
    with _lock:
        _running[stop] = query
        if query in _cancelled:
            stop.request()
    try:
        yield stop
    finally:
        with _lock:
            del _running[stop]


def cancel(query: str) -> None:
    """Stops the query's tasks in this process, and those that are yet to start."""
    with _lock:
        _cancelled[query] = None
        if len(_cancelled) > _MOST_CANCELLED:
            _cancelled.popitem(last=False)
        for stop, owner in _running.items():
            if owner == query:
                stop.request()


def describe_device(options: DeviceOptions) -> tuple[str, str]:
    """Its name and kind."""
    runtime = _runtime(options)
    return runtime.device.device_name(), runtime.kind


def summarize(
    query: str, options: DeviceOptions, shares: int, columns: list[str], share: Share
) -> list[str]:
    runtime = _runtime(options)
    with stoppable(query) as stop, runtime.memory.watching():
        table = share.load(runtime.device, columns, stop)
        return [table.summarize(column, shares) for column in columns]


def run_stage(
    task: StageTask, stage: int, worker: int, *inputs: Share | list[Piece]
) -> Piece | list[Piece]:
    runtime = _runtime(task.options)
    with stoppable(task.query) as stop, runtime.memory.watching():
        tables, delegated = runtime.run(task, inputs, stop)
    pieces = [piece for x in inputs if not isinstance(x, Share) for piece in x]
    received = {key: size for piece in pieces for key, size in piece.received.items()}
    received[stage, worker] = sum(piece.rows.nbytes for piece in pieces if piece.sender != worker)
    sent = [Piece(table, worker, received, delegated) for table in tables]
    return sent if task.shuffle_to else sent[0]

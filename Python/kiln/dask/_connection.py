"""Registered tables, the workers that hold their shares, and the plans of recent queries."""

from __future__ import annotations

import contextlib
import functools
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeVar

from distributed import Client

from .._connection import _bytes
from .._native import ClusterLayout, ClusterPlan, ClusterPlanner, Parameter, Rows, parameter_key
from .._parameters import Parameters, to_parameters
from .._result import Result as LocalResult
from ..errors import DeviceError, InputError
from . import _worker
from ._query import Query
from ._tables import Table
from ._tasks import Call, Graph, WorkerLost, live_workers
from ._worker import DeviceOptions, Runtime

_Outcome = TypeVar("_Outcome")

_MOST_PLANS = 256
_MOST_ATTEMPTS = 4
_CENSUS_SECONDS = 2.0
_WAIT_FOR_WORKER_SECONDS = 30.0


class Result(LocalResult):
    """The rows of a query, in the client's memory."""

    def __init__(self, rows: Rows, bytes_moved: int) -> None:
        super().__init__(rows)
        self.bytes_moved = bytes_moved
        """The bytes of Arrow data that went between workers, or to the client."""


class Connection:
    """Tables that are spread over a cluster's workers. Many threads may use it at once."""

    def __init__(
        self,
        client: Client,
        *,
        target: str = "auto",
        threads: int | None = None,
        memory_limit: int | str | None = None,
        broadcast_limit: int | str = "128MiB",
    ) -> None:
        """
        Args:
            client: Each of its workers gets one share of every table.
            target: Of each worker: "auto" (a GPU if it has one), "cpu", "gpu" or "gpu:N".
            threads: Of each worker; by default as many as it has for Dask.
            memory_limit: Of each worker's device, in bytes or like "4GB".
            broadcast_limit: A worker may keep all rows of the columns that a scan reads, if they
                are no larger than this when encoded.
        """
        if not isinstance(client, Client) or client.asynchronous:
            raise InputError("kiln.dask needs a distributed.Client that is not asynchronous")
        if threads is not None and not 1 <= threads <= 4096:
            raise InputError(f"There must be from 1 to 4096 threads, not {threads}")
        self._client = client
        self._options = DeviceOptions(target, threads, _bytes(memory_limit))
        self._broadcast_limit = _bytes(broadcast_limit) if broadcast_limit != 0 else 0
        self._random_seed = 0  # For tests.
        self._planner = ClusterPlanner()
        self._lock = threading.RLock()
        self._calls: set[Call] = set()
        self._closed = False
        self._tables: dict[str, Table] = {}
        self._plans: OrderedDict[Hashable, tuple[ClusterPlan, list[Table]]] = OrderedDict()
        self._workers = self._wait_for_workers(Call(None))  # By share.
        self._counted = time.monotonic()
        _ = self.devices  # Shows a bad target now.

    @property
    def devices(self) -> list[str]:
        """The device that holds each share."""

        def ask(call: Call) -> list[str]:
            graph = Graph(self._client)
            tasks = [
                graph.add("open", x, _worker.device_name, self._options) for x in self._workers
            ]
            return graph.compute(tasks, call)

        return self._attempt(ask, None)

    def register(self, name: str, data: Any) -> None:
        """Names `data` as a table, whose columns stay on the workers once used.

        `data` is the path or URL of a Parquet file, folder or glob that every worker can read, a
        `pyarrow.dataset` of Parquet files, a Dask data frame, or anything with Arrow's PyCapsule
        interface. Local files that change are read again.
        """
        with self._call(None) as call:
            self._set(Table(self._client, name, data, len(self._workers), call))

    def unregister(self, name: str) -> None:
        with self._call(None), self._lock:
            if not self._drop(name):
                raise InputError(f"Nothing is registered as {name}")

    def sql(self, query: str, params: Parameters = None, *, timeout: float | None = None) -> Result:
        """Runs one query. If Kiln cannot, that is an `UnsupportedError`: nothing falls back.

        Args:
            params: A list for `?` and `$1`, or a dict for `$name`.
            timeout: In seconds.
        """
        values = to_parameters(params)

        def run(call: Call) -> Result:
            with self._locked(call):
                plan = self._plan(query, values, call)
                work = Query(self._client, plan, self._tables, list(self._workers), self._options)
            rows, moved = work.run(call, lambda: self._local)
            return Result(plan.finish(rows), moved)

        return self._attempt(run, timeout)

    def explain(self, query: str, params: Parameters = None) -> str:
        """The stages of a query, and their plans."""
        values = to_parameters(params)

        def describe(call: Call) -> str:
            with self._locked(call):
                return self._plan(query, values, call).description

        return self._attempt(describe, None)

    def interrupt(self) -> None:
        """Makes the queries that other threads are running now raise `InterruptedError`."""
        for call in list(self._calls):
            call.interrupted.set()

    def close(self) -> None:
        """Stops what is running, and frees the columns on the workers. The client stays open."""
        self._closed = True
        self.interrupt()
        with self._lock:
            self._plans.clear()
            self._tables = {}

    def __enter__(self) -> Connection:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @functools.cached_property
    def _local(self) -> Runtime:
        return Runtime(DeviceOptions("cpu", None, 0), threads=2)

    # Calls, and lost workers.

    @contextlib.contextmanager
    def _call(self, timeout: float | None) -> Iterator[Call]:
        call = Call(timeout)
        self._calls.add(call)
        try:
            if self._closed:
                raise InputError("The connection is closed")
            yield call
        finally:
            self._calls.discard(call)

    @contextlib.contextmanager
    def _locked(self, call: Call) -> Iterator[None]:
        while not self._lock.acquire(timeout=0.05):
            call.check()
        try:
            yield
        finally:
            self._lock.release()

    def _attempt(self, work: Callable[[Call], _Outcome], timeout: float | None) -> _Outcome:
        losses: list[str] = []
        with self._call(timeout) as call:
            while len(losses) < _MOST_ATTEMPTS:
                if losses or time.monotonic() - self._counted > _CENSUS_SECONDS:
                    self._rehome_shares(call)
                try:
                    return work(call)
                except WorkerLost as lost:
                    losses.append(str(lost))
        raise DeviceError(
            f"Each attempt lost a worker ({'; '.join(losses)}). They may be out of memory"
        )

    def _wait_for_workers(self, call: Call) -> list[str]:
        deadline = time.monotonic() + _WAIT_FOR_WORKER_SECONDS
        while not (workers := live_workers(self._client)):
            call.check()
            if time.monotonic() > deadline:
                raise DeviceError("The cluster has no worker")
            time.sleep(0.1)
        return workers

    def _rehome_shares(self, call: Call) -> None:
        """Moves the shares of lost workers, and evens out what an earlier loss doubled up."""
        live = self._wait_for_workers(call)
        with self._locked(call):
            self._counted = time.monotonic()
            homes = list(self._workers)
            for share, home in enumerate(homes):
                idlest = min(live, key=homes.count)
                if home not in live or homes.count(home) > homes.count(idlest) + 1:
                    homes[share] = idlest
            if homes != self._workers:
                self._workers = homes
                self._plans.clear()
                for table in self._tables.values():
                    table.keep_only(homes)

    # Tables and plans.

    def _set(self, table: Table) -> None:
        with self._lock:
            self._drop(table.name)
            self._planner.set_table(table.name, table.schema.empty_table())
            self._tables[table.name] = table

    def _drop(self, name: str) -> bool:
        self._plans.clear()
        found = [known for known in self._tables if known.lower() == name.lower()]
        for known in found:
            self._planner.drop_table(known)
            del self._tables[known]
        return bool(found)

    def _refresh(self, tables: list[Table], call: Call) -> bool:
        """Registers again those whose files changed, and says whether there were any."""
        changed = {x.name: source for x in tables if (source := x.changed_source()) is not None}
        for name, source in changed.items():
            self._set(Table(self._client, name, source, len(self._workers), call))
        return bool(changed)

    def _plan(self, sql: str, values: list[Parameter], call: Call) -> ClusterPlan:
        key = sql, *map(parameter_key, values)
        if key in self._plans and not self._refresh(self._plans[key][1], call):
            self._plans.move_to_end(key)
            return self._plans[key][0]
        self._refresh([x for x in self._tables.values() if x.name.lower() in sql.lower()], call)
        read = {
            self._tables[name]: x for name, x in self._planner.columns_read(sql, values).items()
        }
        self._summarize(read, call)
        layouts = {
            table.name: ClusterLayout(
                table.rows, {x: table.summaries[x] for x in columns}, table.key, table.bounds
            )
            for table, columns in read.items()
        }
        shares = len(self._workers)
        plan = self._planner.plan(
            sql, values, layouts, shares, self._broadcast_limit, self._random_seed
        )
        if plan.reusable:
            self._plans[key] = plan, list(read)
            if len(self._plans) > _MOST_PLANS:
                self._plans.popitem(last=False)
        return plan

    def _summarize(self, read: dict[Table, set[str]], call: Call) -> None:
        """Has the workers load the columns that are new, and describe their shares of them."""
        new = {table: sorted(columns - table.summaries.keys()) for table, columns in read.items()}
        new = {table: columns for table, columns in new.items() if columns}
        graph, shares = Graph(self._client), len(self._workers)
        summarize = functools.partial(_worker.summarize, graph.id, self._options, shares)
        tasks = [
            graph.add("load", worker, summarize, columns, table.on(worker, share))
            for table, columns in new.items()
            for share, worker in enumerate(self._workers)
        ]
        results = iter(graph.compute(tasks, call) if tasks else [])
        for table, columns in new.items():
            by_column = zip(*(next(results) for _ in range(shares)), strict=True)
            table.summaries.update(zip(columns, map(list, by_column), strict=True))


def connect(
    client: Client,
    *,
    target: str = "auto",
    threads: int | None = None,
    memory_limit: int | str | None = None,
    broadcast_limit: int | str = "128MiB",
) -> Connection:
    """Opens a new `Connection`."""
    return Connection(
        client,
        target=target,
        threads=threads,
        memory_limit=memory_limit,
        broadcast_limit=broadcast_limit,
    )

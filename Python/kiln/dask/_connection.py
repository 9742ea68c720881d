"""Registered tables, the workers that hold their shares, and the plans of recent queries."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import threading
import time
from collections import ChainMap, OrderedDict, defaultdict
from collections.abc import Callable, Hashable, Iterator
from typing import Any, TypeVar

from distributed import Client

from .._connection import _bytes
from .._native import ClusterLayout, ClusterPlan, ClusterPlanner, Parameter, Rows, parameter_key
from .._parameters import Parameters, to_parameters
from .._result import Result as LocalResult
from ..errors import (
    DeviceError,
    Error,
    InputError,
    InterruptedError,
    OutOfMemoryError,
    UnsupportedError,
)
from ._describe import describe_device, summarize
from ._messages import Messenger
from ._parquet import ParquetTable
from ._query import Outcome, Query
from ._tables import Placement, Source, Table, opener
from ._tasks import Call, Cancelled, Census, census
from ._worker import DeviceOptions, Retry, Runtime, Worker, mixed_devices

_Outcome = TypeVar("_Outcome")

_MOST_PLANS = 256
_MOST_ATTEMPTS = 4
_CENSUS_SECONDS = 2.0
_WAIT_FOR_WORKER_SECONDS = 30.0
_RELEASE_AFTER_SECONDS = 1.0


class Result(LocalResult):
    """The rows of a query, in the client's memory."""

    def __init__(self, rows: Rows, outcome: Outcome) -> None:
        super().__init__(rows)
        self._delegated = outcome.delegated
        self.bytes_moved = outcome.bytes_moved
        """The bytes of packed rows that went between workers, or to the client."""
        self.stage_seconds = outcome.seconds
        """The time of each stage on the worker where it took longest, without its exchanges."""

    @property
    def delegated(self) -> list[str]:
        return sorted(self._delegated)


class _FilesChanged(Retry):
    pass


@contextlib.contextmanager
def _one_version(sources: dict[str, Source]) -> Iterator[None]:
    """Workers read at different times. So if a file changes, neither rows nor an error count."""

    def check() -> None:
        for name, source in sources.items():
            if isinstance(source, ParquetTable) and source.has_changed():
                raise _FilesChanged(f"The files of {name} changed")

    try:
        yield
    except Error as error:
        if not isinstance(error, InterruptedError):
            check()
        raise
    check()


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
            memory_limit: Of each worker's device, in bytes or like "4GB". Dask's own limit for
                the worker holds too.
            broadcast_limit: A worker may keep all rows of the columns that a scan reads, if they
                are no larger than this when encoded.
        """
        if not isinstance(client, Client) or client.asynchronous:
            raise InputError("kiln.dask needs a distributed.Client that is not asynchronous")
        if threads is not None and not 1 <= threads <= 4096:
            raise InputError(f"There must be from 1 to 4096 threads, not {threads}")
        self._client = client
        self._messenger = Messenger(client)
        self._options = DeviceOptions(target, threads, _bytes(memory_limit))
        self._broadcast_limit = _bytes(broadcast_limit) if broadcast_limit != 0 else 0
        self._random_seed = 0  # For tests.
        self._planner = ClusterPlanner()
        self._lock = threading.RLock()
        self._calls: set[Call] = set()
        self._closed = False
        self._tables: dict[str, Table] = {}
        self._plans: OrderedDict[Hashable, tuple[ClusterPlan, list[Table]]] = OrderedDict()
        self._workers = self._wait_for_workers(Call(None)).present  # By share.
        self._counted = time.monotonic()

        kinds = {kind: worker for worker, (_, kind) in self._describe_devices()}
        if len(kinds) > 1:
            raise mixed_devices(kinds["CPU"].address, "CPU", "GPU")
        self._options = dataclasses.replace(self._options, kind=min(kinds))

    @property
    def devices(self) -> list[str]:
        """The device that holds each share."""
        return [name for _, (name, _) in self._describe_devices()]

    def register(self, name: str, data: Any) -> None:
        """Names `data` as a table, whose columns stay on the workers once used.

        `data` is the path or URL of a Parquet file, folder or glob that every worker can read, a
        `pyarrow.dataset` of Parquet files, a Dask data frame, or any other table that
        `kiln.register` takes. Files that change are read again.
        """
        source = opener(self._client, data)
        self._attempt(lambda call: self._set(name, source(call), call), None)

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
            with Placement(self._client) as placement:
                with self._locked(call):
                    plan, tables = self._plan(query, values, call)
                    work = Query(plan, self._tables, placement, self._workers, self._options)
                with _one_version({x.name: x.source for x in tables}):
                    outcome = work.run(self._messenger, call, lambda: self._local)
            return Result(plan.finish(outcome.rows), outcome)

        return self._attempt(run, timeout)

    def explain(self, query: str, params: Parameters = None) -> str:
        """The stages of a query, and their plans."""
        values = to_parameters(params)

        def describe(call: Call) -> str:
            with self._locked(call):
                return self._plan(query, values, call)[0].description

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
            for table in self._tables.values():
                table.keep_only([])
            self._tables = {}

    def __enter__(self) -> Connection:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @functools.cached_property
    def _local(self) -> Runtime:
        return Runtime(DeviceOptions("cpu", None, 0), threads=2)

    def _describe_devices(self) -> list[tuple[Worker, tuple[str, str]]]:
        def ask(call: Call) -> list[tuple[Worker, tuple[str, str]]]:
            workers = self._workers
            requests = dict.fromkeys(workers, functools.partial(describe_device, self._options))
            devices = dict(zip(requests, self._messenger.ask(requests, call), strict=True))
            return [(worker, devices[worker]) for worker in workers]

        return self._attempt(ask, None)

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
        causes: list[Retry] = []
        with self._call(timeout) as call:
            while len(causes) < _MOST_ATTEMPTS:
                if causes or time.monotonic() - self._counted > _CENSUS_SECONDS:
                    self._rehome_shares(call, after_failure=bool(causes))
                try:
                    return work(call)
                except Retry as cause:
                    # A copy, whose traceback holds no future.
                    causes.append(type(cause)(str(cause)))
        if isinstance(causes[-1], _FilesChanged):
            raise InputError(f"{causes[-1]} each time they were read. Wait until they are written")
        if all(isinstance(cause, Cancelled) for cause in causes):
            raise InputError(
                "Dask no longer has the rows of a data frame, as when one was persisted before a"
                " restart. Make it and register it again"
            )
        raise DeviceError(
            f"Each attempt failed ({'; '.join(map(str, causes))}). The workers may be out of memory"
        )

    def _wait_for_workers(self, call: Call) -> Census:
        start = time.monotonic()
        while not (workers := census(self._client)).running:
            call.check()
            waited = time.monotonic() - start
            if waited > _WAIT_FOR_WORKER_SECONDS:
                if not workers.present:
                    raise DeviceError("The cluster has no worker")
                raise OutOfMemoryError(
                    "Dask has paused every worker, as it does when they are short of memory."
                    " Free some, or raise their memory limit"
                )
            if waited > _RELEASE_AFTER_SECONDS:
                with self._locked(call):
                    for table in self._tables.values():
                        table.keep_only([])  # Their columns may be what keeps them paused.
            time.sleep(0.1)
        return workers

    def _rehome_shares(self, call: Call, after_failure: bool) -> None:
        """Moves the shares of lost workers, and after a failure those of paused ones too. Evens
        out what was doubled up."""
        workers = self._wait_for_workers(call)
        usable = set(workers.present) - (workers.stalled if after_failure else set())
        with self._locked(call):
            self._counted = time.monotonic()
            homes = list(self._workers)
            for share, home in enumerate(homes):
                idlest = min(workers.running, key=homes.count)
                if home not in usable or homes.count(home) > homes.count(idlest) + 1:
                    homes[share] = idlest
            self._workers = homes
            for table in self._tables.values():
                table.keep_only(homes)
                if after_failure:
                    table.distrust()

    # Tables and plans.

    def _set(self, name: str, source: Source, call: Call) -> None:
        with _one_version({name: source}):
            table = Table(self._client, name, source, len(self._workers), call, lambda: self._local)
        with self._locked(call):
            self._drop(name)
            table.declare(self._planner)
            self._tables[name] = table

    def _drop(self, name: str) -> bool:
        self._plans.clear()
        found = [known for known in self._tables if known.lower() == name.lower()]
        for known in found:
            self._planner.drop_table(known)
            self._tables.pop(known).keep_only([])
        return bool(found)

    def _refresh(self, tables: list[Table], call: Call) -> bool:
        """Registers again those whose rows changed, and says whether there were any."""
        changed = {x.name: source for x in tables if (source := x.successor(call)) is not None}
        for name, source in changed.items():
            self._set(name, source, call)
        return bool(changed)

    def _plan(
        self, sql: str, values: list[Parameter], call: Call
    ) -> tuple[ClusterPlan, list[Table]]:
        """The plan, and the tables that it reads."""
        key = sql, *map(parameter_key, values)
        if key in self._plans and not self._refresh(self._plans[key][1], call):
            self._plans.move_to_end(key)
            return self._plans[key]
        read = self._columns_read(sql, values, call)
        with _one_version({x.name: x.source for x in read}):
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
        return plan, list(read)

    def _columns_read(self, sql: str, values: list[Parameter], call: Call) -> dict[Table, set[str]]:
        """Of tables that are up to date. The files of those that it does not read may be gone."""
        try:
            read = self._planner.columns_read(sql, values)
            changed = self._refresh([self._tables[name] for name in read], call)
        except (InputError, UnsupportedError):
            # It may use a column, or a type, that the files have only now.
            words = sql.lower().replace('""', '"')
            changed = self._refresh(
                [x for x in self._tables.values() if x.name.lower() in words], call
            )
            if not changed:
                raise
        if changed:
            read = self._planner.columns_read(sql, values)
        return {self._tables[name]: columns for name, columns in read.items()}

    def _summarize(self, read: dict[Table, set[str]], call: Call) -> None:
        """Has the workers load the columns that are new, and describe their shares of them."""
        new = {table: sorted(columns - table.summaries.keys()) for table, columns in read.items()}
        new = {table: columns for table, columns in new.items() if columns}
        if not new:
            return
        keys: dict[Table, list[str]] = defaultdict(list)
        wanted: dict[Worker, dict[str, list[str]]] = defaultdict(dict)
        with Placement(self._client) as placement:
            for table, columns in new.items():
                for share, worker in enumerate(self._workers):
                    keys[table].append(placement.key(table, worker, share))
                    wanted[worker][keys[table][-1]] = columns
            placement.wait(call)
            request = functools.partial(summarize, self._options, len(self._workers))
            requests = {x: functools.partial(request, columns) for x, columns in wanted.items()}
            found = ChainMap(*self._messenger.ask(requests, call))
        for table, columns in new.items():
            by_column = zip(*(found[key] for key in keys[table]), strict=True)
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

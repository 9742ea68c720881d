"""Connections, and the default one."""

from __future__ import annotations

import atexit
import contextlib
import json
import os
import re
import sys
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from types import FrameType
from typing import Any, Literal, TypeVar

from . import _native
from ._parameters import Parameters, to_parameters
from ._result import Result
from ._tables import can_be_table, to_table
from ._tensors import Tensor, query_tensors
from .errors import Error, InputError

ExecutorName = Literal["auto", "native", "strict", "duckdb"]
_Outcome = TypeVar("_Outcome")
_Tables = dict[str, _native.Table]

_EXECUTORS = {executor.name.lower(): executor for executor in _native.Executor}
_SIZE = re.compile(r"\s*(\d+\.?\d*)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)

_connections: weakref.WeakSet[Connection] = weakref.WeakSet()
_exiting = False


def _bytes(size: int | str | None) -> int:
    if size is None:
        return 0
    match = _SIZE.fullmatch(str(size))
    if match is not None:
        power = " kmgt".index((match[2] or " ").lower())
        count = int(float(match[1]) * (1024 if match[3] else 1000) ** power)
        if 0 < count < 2**63:
            return count
    raise InputError(f"The memory limit {size!r} is neither a number of bytes nor like '4GB'")


def _seconds(timeout: float | None) -> float:
    if timeout is not None and not timeout > 0:
        raise InputError(f"A timeout must be more than 0 seconds, not {timeout}")
    return timeout or 0


def _checked(query: object) -> str:
    if not isinstance(query, str):
        raise InputError(f"SQL must be a str, not {type(query).__name__}")
    try:
        query.encode()
    except UnicodeEncodeError as error:
        raise InputError(f"The SQL is not valid Unicode: {error}") from error
    return query


def _executor(name: str) -> _native.Executor:
    if name not in _EXECUTORS:
        raise InputError(f"Unknown executor {name!r}: use one of {', '.join(_EXECUTORS)}")
    return _EXECUTORS[name]


def _plan_bytes(plan: Any) -> bytes:
    if isinstance(plan, str):
        return plan.encode(errors="surrogatepass")
    if isinstance(plan, dict):
        return json.dumps(plan).encode()
    for method in ("SerializeToString", "encode"):  # Of protobuf's messages, and DataFusion's.
        if hasattr(plan, method):
            return bytes(getattr(plan, method)())
    try:
        return bytes(memoryview(plan))
    except TypeError:
        raise InputError(
            f"A Substrait plan must be bytes, JSON or a message, not {type(plan).__name__}"
        ) from None


def _find_variable(name: str, caller: FrameType) -> Any:
    """As in SQL, case does not matter, though an exact match comes first."""
    scopes = (dict(caller.f_locals), dict(caller.f_globals))
    exact = [scope[name] for scope in scopes if name in scope]
    others = [v for scope in scopes for k, v in scope.items() if k.lower() == name.lower()]
    return next(filter(can_be_table, exact[:1] or others), None)


def _with_variables(run: Callable[[_Tables], _Outcome], caller: FrameType) -> _Outcome:
    """Runs a statement, with the caller's variables for the tables that the database lacks."""
    tables: _Tables = {}
    while True:
        try:
            return run(tables)
        except InputError as error:
            missing = error.missing_table
            if missing is None or missing in tables:
                raise
            data = _find_variable(missing, caller)
            if data is None:
                raise
        tables[missing] = to_table(data)


class Connection:
    """A database and the device that queries it. Many threads may use it at once."""

    def __init__(
        self,
        path: str | os.PathLike[str] | None = None,
        *,
        target: str = "auto",
        threads: int | None = None,
        memory_limit: int | str | None = None,
    ) -> None:
        """
        Args:
            path: A DuckDB file, which is made if need be. By default the database is in memory.
            target: "auto" (a GPU if there is one), "cpu", "gpu" or "gpu:N".
            threads: By default one for each core.
            memory_limit: Of the device, in bytes or like "4GB". By default most of what is free.
        """
        if threads is not None and not 1 <= threads <= 4096:
            raise InputError(f"There must be from 1 to 4096 threads, not {threads}")
        database = "" if path in (None, ":memory:") else os.path.expanduser(str(path))
        self._open(_native.Session(database, target, threads or 0, _bytes(memory_limit)))

    def _open(self, session: _native.Session) -> None:
        self._calls: set[object] = set()
        self._cursors: weakref.WeakSet[Connection] = weakref.WeakSet()
        self._session: _native.Session | None = session
        self._process = os.getpid()
        _connections.add(self)

    @contextlib.contextmanager
    def _call(self) -> Iterator[_native.Session]:
        call = object()
        self._calls.add(call)
        try:
            session = self._session
            if session is None:
                raise InputError("The connection is closed")
            yield session
        except Error:
            if _exiting and threading.current_thread().daemon:
                raise SystemExit from None  # Ends the thread without a traceback.
            raise
        finally:
            self._calls.discard(call)

    @property
    def device(self) -> str:
        """Such as "GPU 0 (NVIDIA H100 80GB HBM3)" or "CPU (16 threads)"."""
        with self._call() as session:
            return session.device_name()

    def cursor(self) -> Connection:
        """Another connection to the same database, device and resident columns.

        Its transaction, temporary tables, settings and registered files are its own. Closing this
        connection closes it too.
        """
        cursor = Connection.__new__(Connection)
        with self._call() as session:
            cursor._open(_native.Session(session))
            self._cursors.add(cursor)
        return cursor

    def sql(
        self,
        query: str,
        params: Parameters = None,
        *,
        executor: ExecutorName = "auto",
        timeout: float | None = None,
    ) -> Result:
        """Runs one or more statements, and returns the last one's result.

        A table that the database lacks is looked for among the caller's variables, and is read
        anew each time. `register` it to keep its columns on the device.

        Args:
            params: For the last statement: a list for `?` and `$1`, or a dict for `$name`.
            executor: With "native", a query that Kiln cannot run raises `UnsupportedError` and
                does not fall back to DuckDB. So does one that would delegate, with "strict". With
                "duckdb", DuckDB runs every query.
            timeout: In seconds, for each statement.
        """
        return self._sql(query, params, executor, timeout, sys._getframe(1))

    def _sql(
        self,
        query: str,
        params: Parameters,
        executor: str,
        timeout: float | None,
        caller: FrameType,
    ) -> Result:
        how, seconds = _executor(executor), _seconds(timeout)

        def execute(statement: str, parameters: list[_native.Parameter]) -> _native.Rows:
            def run(tables: _Tables) -> _native.Rows:
                with self._call() as session:
                    return session.execute(statement, parameters, tables, how, seconds, False)

            return _with_variables(run, caller)

        parameters = to_parameters(params)
        *earlier, last = (";" in _checked(query) and _native.split_script(query)) or [query]
        for statement in earlier:
            execute(statement, [])
        return Result(execute(last, parameters))

    def substrait(
        self,
        plan: Any,
        params: Parameters = None,
        *,
        executor: Literal["native", "strict"] = "native",
        timeout: float | None = None,
    ) -> Result:
        """Runs a Substrait plan over the tables that `sql` sees. It never falls back to DuckDB.

        Args:
            plan: Binary as bytes, JSON as a str or a dict, a protobuf message, or DataFusion's
                `Plan`.
            params: A list, for its dynamic parameters.
        """
        data, parameters = _plan_bytes(plan), to_parameters(params)
        how, seconds = _executor(executor), _seconds(timeout)

        def run(tables: _Tables) -> _native.Rows:
            with self._call() as session:
                return session.execute_substrait(data, parameters, tables, how, seconds)

        return Result(_with_variables(run, sys._getframe(1)))

    def explain_substrait(
        self, plan: Any, params: Parameters = None, *, analyze: bool = False
    ) -> str:
        """`explain` for a Substrait plan."""
        data, parameters = _plan_bytes(plan), to_parameters(params)

        def run(tables: _Tables) -> str:
            with self._call() as session:
                return session.explain_substrait(data, parameters, tables, analyze)

        return _with_variables(run, sys._getframe(1))

    def tensors(
        self, query: str, params: Parameters = None, *, timeout: float | None = None
    ) -> dict[str, Tensor]:
        """Runs a query, and leaves each column on the device for `torch.from_dlpack` and the like.

        Columns must be numbers or booleans, with no NULL. A HUGEINT becomes an int64, and a
        DECIMAL a float64.
        """
        parameters, seconds = to_parameters(params), _seconds(timeout)
        statements = _native.split_script(_checked(query))
        if len(statements) != 1:
            raise InputError(f"Tensors come from one query, not {len(statements)} statements")

        def run(tables: _Tables) -> dict[str, Tensor]:
            with self._call() as session:
                return query_tensors(session, statements[0], parameters, tables, seconds)

        return _with_variables(run, sys._getframe(1))

    def explain(self, query: str, params: Parameters = None, *, analyze: bool = False) -> str:
        """Kiln's plan for a query; with `analyze`, the rows and times of a run too."""
        parameters = to_parameters(params)

        def run(tables: _Tables) -> str:
            with self._call() as session:
                return session.explain(_checked(query), parameters, tables, analyze)

        return _with_variables(run, sys._getframe(1))

    def register(self, name: str, data: Any) -> None:
        """Names `data` as a read-only table, whose columns stay on the device once used.

        `data` is a path (of a Parquet or CSV file, or a folder or glob of them), anything with
        Arrow's PyCapsule interface, a tensor, or a dict of columns. The table is a snapshot,
        which later changes to `data` do not reach. A file that changes is read again.
        """
        with self._call() as session:
            if isinstance(data, str | os.PathLike):
                session.register_file(name, os.fspath(data))
            else:
                session.register_table(name, to_table(data, snapshot=True))

    def unregister(self, name: str) -> None:
        with self._call() as session:
            session.unregister(name)

    def create_function(
        self,
        name: str,
        function: Callable[..., Any],
        parameters: Sequence[object] | None = None,
        returns: object = None,
        *,
        sees_nulls: bool = False,
    ) -> None:
        """Compiles a function with Numba, for SQL to call on either device.

        Args:
            parameters: SQL's types, or Python's; by default, like `returns`, its annotations.
            sees_nulls: It gets None for a NULL, as does any parameter whose type allows None.
                Otherwise a NULL argument gives NULL without a call.
        """
        from ._functions import compile_function

        code = compile_function(name, function, parameters, returns, sees_nulls)
        with self._call() as session:
            session.register_function(code)

    def create_aggregate(
        self,
        name: str,
        init: Callable[[], Any],
        update: Callable[..., Any],
        merge: Callable[[Any, Any], Any],
        finish: Callable[[Any], Any],
        parameters: Sequence[object] | None = None,
        returns: object = None,
    ) -> None:
        """Compiles an aggregate with Numba. Its state is a number, or a tuple of them.

        `init()`, `update(state, *values)` and `merge(state, other)` return a state, and
        `finish(state)` the result. Rows come in any order, and merging with `init()` must change
        nothing. Types are by default the annotations of `update` and `finish`.
        """
        from ._functions import compile_aggregate

        code = compile_aggregate(name, (init, update, merge, finish), parameters, returns)
        with self._call() as session:
            session.register_aggregate(code)

    def interrupt(self) -> None:
        """Makes the queries that other threads are running now raise `InterruptedError`."""
        with self._call() as session:
            session.interrupt()

    def close(self) -> None:
        """Stops what is running, and frees the database and the device's memory."""
        session, self._session = self._session, None
        while session is not None and self._calls and self._process == os.getpid():
            session.interrupt()
            time.sleep(0.001)
        for cursor in list(self._cursors):
            cursor.close()

    def __enter__(self) -> Connection:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return "<kiln.Connection, closed>" if self._session is None else f"<kiln on {self.device}>"


def connect(
    path: str | os.PathLike[str] | None = None,
    *,
    target: str = "auto",
    threads: int | None = None,
    memory_limit: int | str | None = None,
) -> Connection:
    """Opens a new `Connection`."""
    return Connection(path, target=target, threads=threads, memory_limit=memory_limit)


_default: Connection | None = None
_default_lock = threading.Lock()


def default_connection() -> Connection:
    """The connection of `kiln.sql` and `kiln.register`. It is opened when first needed."""
    global _default
    with _default_lock:
        if _default is None or (_default._session is None and not _exiting):
            _default = connect()
        return _default


def sql(
    query: str,
    params: Parameters = None,
    *,
    executor: ExecutorName = "auto",
    timeout: float | None = None,
) -> Result:
    """`Connection.sql` on the default connection."""
    return default_connection()._sql(query, params, executor, timeout, sys._getframe(1))


def register(name: str, data: Any) -> None:
    """`Connection.register` on the default connection."""
    default_connection().register(name, data)


@atexit.register
def _close_all() -> None:
    """No query may still run, nor a thread wait for the GIL, while the interpreter shuts down."""
    global _exiting
    _exiting = True
    for connection in list(_connections):
        connection.close()

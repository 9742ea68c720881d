"""Connections."""

from __future__ import annotations

import contextlib
import json
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

from . import _native
from ._dlpack import Tensor
from ._fetching import ALL, Description, Fetching, Row, describe
from ._inserts import execute_many
from ._link import Link, Tables, links, seconds_of
from ._parameters import Parameters, to_parameters
from ._progress import has_display
from ._relation import Path, new_name
from ._result import Result
from ._sources import Sources
from ._sql import literal, quoted
from ._tables import is_instance, to_table
from ._training import Batches, Nulls, TensorQuery, query_matrix, query_tensors
from .errors import InvalidInputException, TransactionException, invalid

if TYPE_CHECKING:
    import pyarrow

ExecutorName = Literal["auto", "native", "strict", "duckdb"]

_EXECUTORS = {executor.name.lower(): executor for executor in _native.Executor}
_SIZE = re.compile(r"\s*(\d+\.?\d*)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)


def _bytes(size: int | str | None) -> int:
    if size is None:
        return 0
    match = _SIZE.fullmatch(str(size))
    if match is not None:
        power = " kmgt".index((match[2] or " ").lower())
        count = int(float(match[1]) * (1024 if match[3] else 1000) ** power)
        if 0 < count < 2**63:
            return count
    raise invalid(f"The memory limit {size!r} is neither a number of bytes nor like '4GB'")


def _executor(name: str) -> _native.Executor:
    if name not in _EXECUTORS:
        raise invalid(f"Unknown executor {name!r}: use one of {', '.join(_EXECUTORS)}")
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
        raise invalid(
            f"A Substrait plan must be bytes, JSON or a message, not {type(plan).__name__}"
        ) from None


def _setting(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


class Connection(Fetching, Sources):
    """A database and the device that queries it. Many threads may use it at once.

    It is also the cursor of PEP 249, as DuckDB's is.
    """

    _own: _native.Rows | None = None
    """The rows of the `execute` that returned this object, if one did."""

    def __init__(
        self,
        path: Path | None = None,
        read_only: bool = False,
        config: Mapping[str, Any] | None = None,
        *,
        target: str = "auto",
        threads: int | None = None,
        memory_limit: int | str | None = None,
    ) -> None:
        """
        Args:
            path: A DuckDB file, which is made if need be. By default the database is in memory.
                Connections to ":memory:NAME" share one for as long as any is open.
            read_only: No statement can change the file, and other processes may read it too.
            config: DuckDB's settings, by name.
            target: "auto" (a GPU if there is one), "cpu", "gpu" or "gpu:N".
            threads: By default one for each core.
            memory_limit: Of the device, in bytes or like "4GB". By default most of what is free.
        """
        if threads is not None and not 1 <= threads <= 4096:
            raise invalid(f"There must be from 1 to 4096 threads, not {threads}")
        if not isinstance(path, str | os.PathLike | None):
            raise invalid(f"A database is named by a path, not by a {type(path).__name__}")
        name = "" if path in (None, ":memory:") else os.path.expanduser(str(path))
        for link in list(links):
            if link.shared_name == name and link.session is not None and not read_only:
                self._link = link.another(is_cursor=False)
                return
        settings = {str(key).lower(): _setting(value) for key, value in (config or {}).items()}
        shows = settings.pop("enable_progress_bar", "true") == "true" and has_display()
        session = _native.Session(
            name, target, threads or 0, _bytes(memory_limit), bool(read_only), settings, shows
        )
        self._link = Link(session, _native.MatrixMaker(threads or 0), shows)
        self._link.shared_name = name if name.startswith(":memory:") else None

    @staticmethod
    def _over(link: Link) -> Connection:
        connection = Connection.__new__(Connection)
        connection._link = link
        return connection

    @property
    def device(self) -> str:
        """Such as "GPU 0 (NVIDIA H100 80GB HBM3)" or "CPU (16 threads)"."""
        with self._link.call() as session:
            return session.device_name()

    def cursor(self) -> Connection:
        """Another connection to the same database, device and resident columns.

        Its transaction, temporary tables, settings and what it registers are its own. Closing this
        connection closes it too.
        """
        return self._over(self._link.another(is_cursor=True))

    duplicate = cursor

    def _opened(self, rows: _native.Rows) -> Connection:
        """What is returned keeps these rows, even if another thread executes before the fetch."""
        holder = self if self._own is not None else self._over(self._link)
        holder._own = self._link.latest = rows
        holder.arraysize = self.arraysize
        return holder

    def _last_rows(self) -> _native.Rows | None:
        return self._own or self._link.latest

    def _forget_rows(self) -> None:
        """After a failure there is nothing to fetch. Rows that no one holds stop being computed."""
        self._link.latest = None
        if self._own is not None:
            self._own = _native.Rows.status(False, -1)

    def execute(self, query: str, parameters: Parameters = None) -> Connection:
        """Runs one or more statements. Fetch the last one's rows from what is returned, or here.

        A large result is computed as it is fetched. A write gives one row, its Count.
        """
        self._forget_rows()
        rows = self._link.script(query, to_parameters(parameters), delivery=_native.Delivery.STREAM)
        if not rows.types:
            counts = rows.rows_changed >= 0 or query.lstrip()[:6].lower() == "create"
            rows = _native.Rows.status(counts, rows.rows_changed)
        return self._opened(rows)

    def executemany(self, query: str, parameters: Iterable[Parameters] | None = None) -> Connection:
        """Runs a statement with each list or dict of values. After a failure, earlier runs stay."""
        self._forget_rows()
        last, changed = execute_many(self._link, query, parameters)
        has_rows = last is not None and last.types
        return self._opened(last if has_rows else _native.Rows.status(changed >= 0, changed))

    @property
    def description(self) -> Description | None:
        """The name and type of each column of the last `execute`, as in PEP 249."""
        rows = self._last_rows()
        return describe(rows.names, rows.types) if rows else None

    @property
    def rowcount(self) -> int:
        """How many rows the last `execute` or `executemany` changed; -1 after a query."""
        rows = self._last_rows()
        return rows.rows_changed if rows else -1

    def _cursor(self) -> _native.Rows:
        rows = self._last_rows()
        if rows is None:
            with self._link.call():
                raise invalid("No open result set: call execute first")
        return rows

    def _whole(self) -> _native.Rows:
        rows = self._cursor()
        spent = rows.peek(0)
        if self._link.latest is rows:
            self._link.latest = spent
        if self._own is rows:
            self._own = spent
        return rows

    def fetchall(self) -> list[Row]:
        return self._cursor().tuples(ALL)

    def arrow(self, rows_per_batch: int = 1_000_000) -> pyarrow.RecordBatchReader:
        return self.to_arrow_reader(rows_per_batch)

    def setinputsizes(self, sizes: object) -> None:
        """Of PEP 249, like `setoutputsize`. Neither has an effect."""

    def setoutputsize(self, size: int, column: int | None = None) -> None: ...

    def begin(self) -> Connection:
        self._link.execute("BEGIN")
        return self

    def commit(self) -> Connection:
        """Outside a transaction each statement commits itself, and this does nothing."""
        try:
            self._link.execute("COMMIT")
        except TransactionException as error:
            # Only its words tell this from a conflict.
            if "no transaction is active" not in str(error):
                raise
        return self

    def rollback(self) -> Connection:
        self._link.execute("ROLLBACK")
        return self

    def checkpoint(self) -> Connection:
        self._link.execute("CHECKPOINT")
        return self

    def load_extension(self, extension: str) -> None:
        self._link.execute(f"LOAD {literal(extension)}")

    def install_extension(self, extension: str, *, force_install: bool = False) -> None:
        self._link.execute(f"{'FORCE ' if force_install else ''}INSTALL {literal(extension)}")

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
        how = {"executor": _executor(executor), "seconds": seconds_of(timeout)}
        return Result(self._link.script(query, to_parameters(params), **how), self._link)

    query = from_query = sql

    def append(self, table_name: str, df: Any, *, by_name: bool = False) -> Connection:
        """Inserts the rows of a data frame, without its index, or of any other table in memory."""
        if is_instance(df, "pandas", "DataFrame"):
            df = df.reset_index(drop=True)
        name, matching = new_name(), "NAME" if by_name else "POSITION"
        insert = f"INSERT INTO {quoted(table_name)} BY {matching} SELECT * FROM {name}"
        self._link.execute(insert, (), {name: to_table(df)}, _native.Executor.DUCKDB)
        return self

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
        how, seconds = _executor(executor), seconds_of(timeout)

        def run(session: _native.Session, _: str, tables: Tables) -> _native.Rows:
            return session.execute_substrait(data, parameters, tables, how, seconds)

        return Result(self._link.with_variables(run), self._link)

    def explain_substrait(
        self, plan: Any, params: Parameters = None, *, analyze: bool = False
    ) -> str:
        """`explain` for a Substrait plan."""
        data, parameters = _plan_bytes(plan), to_parameters(params)

        def run(session: _native.Session, _: str, tables: Tables) -> str:
            return session.explain_substrait(data, parameters, tables, analyze)

        return self._link.with_variables(run)

    def tensors(
        self,
        query: str,
        params: Parameters = None,
        *,
        dtype: Any = None,
        nulls: Nulls = "error",
        timeout: float | None = None,
    ) -> dict[str, Tensor]:
        """Runs a query, and leaves each column on the device for `torch.from_dlpack` and the like.

        Columns hold numbers or booleans. One of arrays, or of lists of one length, has two
        dimensions.

        Args:
            dtype: As for `matrix`. By default each column keeps its type, but a HUGEINT becomes an
                int64 and a DECIMAL a float64.
            nulls: With "nan", a NULL in a tensor of floats is NaN.
        """
        return query_tensors(TensorQuery(self._link, query, params, nulls, timeout), dtype)

    def matrix(
        self,
        query: str,
        params: Parameters = None,
        *,
        dtype: Any = "float32",
        nulls: Nulls = "error",
        timeout: float | None = None,
    ) -> Tensor:
        """Runs a query, and gives its rows as one matrix on the device.

        Each number is a feature, as is each item of an array, or of lists of one length.

        Args:
            dtype: A name such as "bfloat16", or a type of NumPy's or PyTorch's.
            nulls: With "nan", a NULL is NaN.
        """
        return query_matrix(TensorQuery(self._link, query, params, nulls, timeout), dtype)

    def batches(
        self,
        query: str,
        params: Parameters = None,
        *,
        size: int,
        labels: str | Sequence[str] = (),
        dtype: Any = "float32",
        nulls: Nulls = "error",
        shuffle: bool = False,
        seed: int | None = None,
        drop_last: bool = False,
        timeout: float | None = None,
    ) -> Batches:
        """`matrix` in minibatches of `size` rows, which stay on the device.

        Args:
            labels: Columns that are no features, and come beside them as `tensors` gives them.
            shuffle: Gives each epoch another order, which follows from `seed` if there is one.
            drop_last: Leaves out a last batch that has fewer rows.
        """
        rows = TensorQuery(self._link, query, params, nulls, timeout)
        return Batches(rows, size, labels, dtype, shuffle, seed, drop_last)

    def explain(self, query: str, params: Parameters = None, *, analyze: bool = False) -> str:
        """Kiln's plan for a query; with `analyze`, the rows and times of a run too."""
        return self._link.explain(query, to_parameters(params), analyze)

    def register(self, name: str, data: Any) -> Connection:
        """Names `data` as a read-only table, whose columns stay on the device once used.

        `data` is a path (of a file, or a folder or glob of them), anything with Arrow's PyCapsule
        interface, a tensor, or a dict of columns. The table is a snapshot, which later changes to
        `data` do not reach. A file that changes is read again, and a LazyFrame or a Dataset by
        each query.
        """
        if isinstance(data, str | os.PathLike):
            with self._link.call() as session:
                session.register_file(name, os.fspath(data))
        else:
            self._link.register(name, to_table(data, snapshot=True))
        return self

    def unregister(self, name: str) -> Connection:
        """Does nothing if there is no such table."""
        with self._link.call() as session, contextlib.suppress(InvalidInputException):
            session.unregister(name)
        return self

    def create_function(
        self,
        name: str,
        function: Callable[..., Any],
        parameters: Sequence[object] | None = None,
        returns: object = None,
        *,
        return_type: object = None,
        sees_nulls: bool = False,
    ) -> Connection:
        """Compiles a function with Numba, for SQL to call on either device.

        Args:
            parameters: SQL's types, or Python's; by default, like `returns`, its annotations.
            return_type: DuckDB's name for `returns`.
            sees_nulls: It gets None for a NULL, as does any parameter whose type allows None.
                Otherwise a NULL argument gives NULL without a call.
        """
        from ._functions import compile_function

        code = compile_function(name, function, parameters, returns or return_type, sees_nulls)
        with self._link.call() as session:
            session.register_function(code)
        return self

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
        with self._link.call() as session:
            session.register_aggregate(code)

    def interrupt(self) -> None:
        """Makes the queries that other threads are running now raise `InterruptedError`."""
        with self._link.call() as session:
            session.interrupt()

    def close(self) -> None:
        """Stops what is running, and frees the database and the device's memory."""
        self._link.close()

    def __enter__(self) -> Connection:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return "<kiln.Connection, closed>" if self._link.session is None else "<kiln.Connection>"

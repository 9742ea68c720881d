"""Opening a connection, and the calls of the default one."""

import functools
import threading
import types
from collections.abc import Callable, Mapping
from typing import Any, Concatenate, ParamSpec, TypeVar

from ._connection import Connection
from ._fetching import Description
from ._relation import Path
from ._result import Result
from .errors import exiting, invalid

__all__ = [
    "append",
    "arrow",
    "batches",
    "begin",
    "checkpoint",
    "close",
    "commit",
    "connect",
    "create_function",
    "cursor",
    "default_connection",
    "description",
    "df",
    "duplicate",
    "execute",
    "executemany",
    "fetch_arrow_table",
    "fetch_df",
    "fetch_df_chunk",
    "fetch_record_batch",
    "fetchall",
    "fetchdf",
    "fetchmany",
    "fetchnumpy",
    "fetchone",
    "from_arrow",
    "from_csv_auto",
    "from_df",
    "from_parquet",
    "from_query",
    "install_extension",
    "interrupt",
    "load_extension",
    "matrix",
    "pl",
    "query",
    "query_df",
    "read_csv",
    "read_json",
    "read_parquet",
    "register",
    "rollback",
    "rowcount",
    "set_default_connection",
    "sql",
    "table",
    "tensors",
    "to_arrow_reader",
    "to_arrow_table",
    "unregister",
    "values",
    "view",
]  # fmt: skip

_Arguments = ParamSpec("_Arguments")
_Outcome = TypeVar("_Outcome")

_default: Connection | None = None
_default_lock = threading.Lock()


def connect(
    database: Path | None = None,
    read_only: bool = False,
    config: Mapping[str, Any] | None = None,
    *,
    path: Path | None = None,
    target: str = "auto",
    threads: int | None = None,
    memory_limit: int | str | None = None,
) -> Connection:
    """Opens a new `Connection`, to `database` or `path`; but ":default:" is the default one."""
    if database is not None and path is not None:
        raise invalid("Give either database or path")
    if database == ":default:":
        return default_connection()
    return Connection(
        database or path,
        read_only,
        config,
        target=target,
        threads=threads,
        memory_limit=memory_limit,
    )


def default_connection() -> Connection:
    """The connection of `kiln.sql`, `kiln.execute` and the like. It is opened when first needed."""
    global _default
    with _default_lock:
        if _default is None or (_default._link.session is None and not exiting.is_set()):
            _default = connect()
        return _default


def set_default_connection(connection: Connection) -> None:
    global _default
    _default = connection


def description() -> Description | None:
    return default_connection().description


def rowcount() -> int:
    return default_connection().rowcount


def query_df(df: Any, virtual_table_name: str, sql_query: str) -> Result:
    return default_connection().from_df(df).query(virtual_table_name, sql_query)


def _on_default(
    method: Callable[Concatenate[Connection, _Arguments], _Outcome],
) -> Callable[_Arguments, _Outcome]:
    @functools.wraps(types.MethodType(method, Connection), assigned=())  # For its signature.
    def call(*arguments: _Arguments.args, **named: _Arguments.kwargs) -> _Outcome:
        connection: Any = named.pop("connection", None) or default_connection()
        return method(connection, *arguments, **named)

    call.__name__ = call.__qualname__ = method.__name__
    call.__doc__ = method.__doc__
    return call


append = _on_default(Connection.append)
arrow = _on_default(Connection.arrow)
batches = _on_default(Connection.batches)
begin = _on_default(Connection.begin)
checkpoint = _on_default(Connection.checkpoint)
close = _on_default(Connection.close)
commit = _on_default(Connection.commit)
create_function = _on_default(Connection.create_function)
cursor = _on_default(Connection.cursor)
df = _on_default(Connection.df)
duplicate = _on_default(Connection.duplicate)
execute = _on_default(Connection.execute)
executemany = _on_default(Connection.executemany)
fetch_arrow_table = _on_default(Connection.fetch_arrow_table)
fetch_df = _on_default(Connection.fetch_df)
fetch_df_chunk = _on_default(Connection.fetch_df_chunk)
fetch_record_batch = _on_default(Connection.fetch_record_batch)
fetchall = _on_default(Connection.fetchall)
fetchdf = _on_default(Connection.fetchdf)
fetchmany = _on_default(Connection.fetchmany)
fetchnumpy = _on_default(Connection.fetchnumpy)
fetchone = _on_default(Connection.fetchone)
from_arrow = _on_default(Connection.from_arrow)
from_csv_auto = _on_default(Connection.from_csv_auto)
from_df = _on_default(Connection.from_df)
from_parquet = _on_default(Connection.from_parquet)
from_query = _on_default(Connection.from_query)
install_extension = _on_default(Connection.install_extension)
interrupt = _on_default(Connection.interrupt)
load_extension = _on_default(Connection.load_extension)
matrix = _on_default(Connection.matrix)
pl = _on_default(Connection.pl)
query = _on_default(Connection.query)
read_csv = _on_default(Connection.read_csv)
read_json = _on_default(Connection.read_json)
read_parquet = _on_default(Connection.read_parquet)
register = _on_default(Connection.register)
rollback = _on_default(Connection.rollback)
sql = _on_default(Connection.sql)
table = _on_default(Connection.table)
tensors = _on_default(Connection.tensors)
to_arrow_reader = _on_default(Connection.to_arrow_reader)
to_arrow_table = _on_default(Connection.to_arrow_table)
unregister = _on_default(Connection.unregister)
values = _on_default(Connection.values)
view = _on_default(Connection.view)

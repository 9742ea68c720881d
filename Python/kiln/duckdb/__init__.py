"""Kiln inside stock DuckDB, which hands it the parts of queries that it runs faster.

>>> import kiln.duckdb
>>> connection = kiln.duckdb.connect()  # doctest: +SKIP
"""

from __future__ import annotations

import ctypes
import functools
import os
import shlex
import sys
from typing import Any, TypeVar

from .. import _connection, _default
from ..errors import InputError, UnsupportedError
from . import _build

__all__ = ["connect", "load"]

Connection = TypeVar("Connection")


@functools.cache
def _entry_point() -> Any:
    release = _build.host().__version__
    _build.require_supported(release)
    library = _build.find(release)
    if library is None:
        raise UnsupportedError(
            f"Kiln's extension is not built for DuckDB {release}. To build it, run:\n"
            f"  {shlex.quote(sys.executable)} -m kiln.duckdb build"
        )
    # Python keeps a module's symbols to itself, and the extension needs DuckDB's.
    ctypes.CDLL(sys.modules["_duckdb"].__file__, os.RTLD_GLOBAL | os.RTLD_NOLOAD)
    entry = ctypes.PyDLL(str(library)).kilnLoadIntoDuckDb
    entry.argtypes = [ctypes.py_object, ctypes.c_char_p, ctypes.c_uint64]
    entry.restype = ctypes.c_char_p
    return entry


def load(
    connection: Connection, *, target: str = "auto", memory_limit: int | str | None = None
) -> Connection:
    """Adds Kiln to the database of a `duckdb` connection, and so to all connections to it.

    It returns the connection. If the database already has Kiln, nothing changes.

    Args:
        target: "auto", "cpu", "gpu" or "gpu:N".
        memory_limit: Of Kiln's device, in bytes or like "4GB". By default most of what is free.
    """
    entry = _entry_point()
    if not issubclass(type(connection), _build.host().DuckDBPyConnection):
        raise InputError(f"Expected a connection of duckdb, and got a {type(connection).__name__}")
    if target != "auto" or memory_limit is not None:
        # Later, an error of Kiln's would only leave every query to DuckDB.
        _default.connect(target=target, memory_limit=memory_limit).close()
    failure = entry(connection, target.encode(), _connection._bytes(memory_limit))
    if failure is not None:
        raise InputError(failure.decode(errors="replace"))
    return connection


def connect(
    *args: Any, target: str = "auto", memory_limit: int | str | None = None, **kwargs: Any
) -> Any:
    """`duckdb.connect(*args, **kwargs)`, and then `load`."""
    _entry_point()  # Before a database file is made.
    connection = _build.host().connect(*args, **kwargs)
    try:
        return load(connection, target=target, memory_limit=memory_limit)
    except BaseException:
        connection.close()
        raise

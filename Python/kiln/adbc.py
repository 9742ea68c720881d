"""Kiln through ADBC's driver manager, for tools that take a DB-API or an ADBC connection."""

import os
from pathlib import Path
from typing import Any


def driver_path() -> str:
    """The path of libkiln, which is the driver."""
    package = Path(__file__).absolute().parent
    in_wheel = package / "lib/libkiln.so"
    return str(in_wheel if in_wheel.exists() else package.parents[1] / "lib/libkiln.so")


def connect(
    path: str | os.PathLike[str] | None = None, *, target: str = "auto", autocommit: bool = True
) -> Any:
    """An `adbc_driver_manager.dbapi.Connection` to a new database in memory, or to a file."""
    from adbc_driver_manager import dbapi

    from ._dbapi import Connection

    options = {"path": os.fspath(path or ""), "kiln.target": target}
    connection = dbapi.connect(driver=driver_path(), db_kwargs=options, autocommit=autocommit)
    connection.__class__ = Connection
    return connection

"""SQL on a GPU or the CPU, over files, data frames and tensors.

>>> import kiln
>>> kiln.sql("SELECT sum(i) AS total FROM range(?) t(i)", [5]).fetchall()
[(10,)]
"""

from . import _native, adbc, bench
from ._connection import Connection, connect, default_connection, register, sql
from ._result import Result
from ._tensors import Tensor
from .errors import (
    DeviceError,
    Error,
    ExecutionError,
    InputError,
    InterruptedError,
    OutOfMemoryError,
    TimeoutError,
    UnsupportedError,
)

__version__: str = _native.VERSION

__all__ = [
    "Connection",
    "DeviceError",
    "Error",
    "ExecutionError",
    "InputError",
    "InterruptedError",
    "OutOfMemoryError",
    "Result",
    "Tensor",
    "TimeoutError",
    "UnsupportedError",
    "adbc",
    "bench",
    "connect",
    "default_connection",
    "register",
    "sql",
]

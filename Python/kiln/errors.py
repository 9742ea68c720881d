"""What Kiln raises. A connection stays usable after any of these."""

import builtins


class Error(Exception):
    """The base of all the others."""


class InputError(Error):
    """Bad SQL, a malformed table, a missing or damaged file, or an argument out of range."""

    missing_table: str | None = None
    """The name, if the statement reads a table that does not exist."""


class UnsupportedError(Error):
    """Valid input that Kiln, or this device, has no way to run."""


class ExecutionError(Error):
    """The data made a query fail, as by an overflow or a failed cast."""


class OutOfMemoryError(ExecutionError):
    """The memory limit, or the device's memory, is too small."""


class DeviceError(Error):
    """There is no such device, its driver failed, or the process was forked."""


class InterruptedError(Error):
    """`Connection.interrupt` or `Connection.close` stopped the query."""


class TimeoutError(InterruptedError, builtins.TimeoutError):
    """The query ran past its timeout."""

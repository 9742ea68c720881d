"""What Kiln raises. A connection stays usable after any of these.

An error is of one of Kiln's own kinds, and of the class that DuckDB's package would raise, which
derives from one of PEP 249.
"""

import builtins
import functools
import re
import threading
from typing import Any

__all__ = [
    "BinderException", "CatalogException", "ConnectionException", "ConstraintException",
    "ConversionException", "DataError", "DatabaseError", "DependencyException", "DeviceError",
    "Error", "ExecutionError", "FatalException", "HTTPException", "IOException", "InputError",
    "IntegrityError", "InterfaceError", "InternalError", "InternalException", "InterruptException",
    "InterruptedError", "InvalidInputException", "InvalidTypeException", "NotImplementedException",
    "NotSupportedError", "OperationalError", "OutOfMemoryError", "OutOfMemoryException",
    "OutOfRangeException", "ParserException", "PermissionException", "ProgrammingError",
    "SequenceException", "SerializationException", "SyntaxException", "TimeoutError",
    "TransactionException", "TypeMismatchException", "UnsupportedError", "Warning",
]  # fmt: skip


class Warning(Exception):
    """PEP 249 asks for it. Kiln raises none."""


class Error(Exception):
    """The base of all the others."""


# PEP 249's.


class InterfaceError(Error): ...


class DatabaseError(Error): ...


class DataError(DatabaseError): ...


class IntegrityError(DatabaseError): ...


class InternalError(DatabaseError): ...


class NotSupportedError(DatabaseError): ...


class OperationalError(DatabaseError): ...


class ProgrammingError(DatabaseError): ...


# DuckDB's.


class BinderException(ProgrammingError): ...


class CatalogException(ProgrammingError): ...


class ConnectionException(OperationalError): ...


class ConstraintException(IntegrityError): ...


class ConversionException(DataError): ...


class DependencyException(DatabaseError): ...


class FatalException(DatabaseError): ...


class IOException(OperationalError): ...


class HTTPException(IOException): ...


class InternalException(InternalError): ...


class InterruptException(DatabaseError): ...


class InvalidInputException(ProgrammingError): ...


class InvalidTypeException(ProgrammingError): ...


class NotImplementedException(NotSupportedError): ...


class OutOfMemoryException(OperationalError): ...


class OutOfRangeException(DataError): ...


class ParserException(ProgrammingError): ...


class PermissionException(DatabaseError): ...


class SequenceException(DatabaseError): ...


class SerializationException(OperationalError): ...


class SyntaxException(ProgrammingError): ...


class TransactionException(OperationalError): ...


class TypeMismatchException(DataError): ...


# Kiln's own.


class InputError(DatabaseError):
    """Bad SQL, a malformed table, a missing or damaged file, or an argument out of range."""

    missing_table: str | None = None
    """The name, if the statement reads a table that does not exist."""


class UnsupportedError(NotImplementedException):
    """Valid input that Kiln, or this device, has no way to run."""


class ExecutionError(DatabaseError):
    """The data made a query fail, as by an overflow or a failed cast."""


class OutOfMemoryError(ExecutionError, OutOfMemoryException):
    """The memory limit, or the device's memory, is too small."""


class DeviceError(OperationalError):
    """There is no such device, its driver failed, or the process was forked."""


class InterruptedError(InterruptException):
    """`Connection.interrupt` or `Connection.close` stopped the query."""


class TimeoutError(InterruptedError, builtins.TimeoutError):
    """The query ran past its timeout."""


# DuckDB's C API gives no type for a statement that does not bind, but a message begins with one.
_BY_PREFIX: dict[str, type[Error]] = {
    "Binder": BinderException,
    "Catalog": CatalogException,
    "Connection": ConnectionException,
    "Constraint": ConstraintException,
    "Conversion": ConversionException,
    "Dependency": DependencyException,
    "FATAL": FatalException,
    "HTTP": HTTPException,
    "IO": IOException,
    "Invalid Input": InvalidInputException,
    "Invalid type": InvalidTypeException,
    "Mismatch Type": TypeMismatchException,
    "Not implemented": NotImplementedException,
    "Out of Range": OutOfRangeException,
    "Parser": ParserException,
    "Permission": PermissionException,
    "Sequence": SequenceException,
    "Serialization": SerializationException,
    "Syntax": SyntaxException,
    "TransactionContext": TransactionException,
}
# Kiln's kernels and readers report in words of their own.
_BY_WORDS: dict[str, type[Error]] = {
    r"Could not (convert|cast)": ConversionException,
    r"Overflow|cannot take|out of range": OutOfRangeException,
    r"^No (such )?file": IOException,
}


@functools.cache
def _both(own: Any, duckdbs: Any) -> type[Error]:
    def reduce(self: Error) -> tuple[Any, ...]:
        return _make, (own, duckdbs, *self.args), self.__dict__

    return type(duckdbs.__name__, (duckdbs, own), {"__module__": __name__, "__reduce__": reduce})


def _make(own: Any, duckdbs: Any, message: str) -> Error:
    return _both(own, duckdbs)(message)


exiting = threading.Event()
"""Set once the interpreter closes the connections."""


def _unless_exiting(error: Error) -> BaseException:
    """A daemon thread whose connection is closed at exit ends without a traceback."""
    return SystemExit() if exiting.is_set() and threading.current_thread().daemon else error


def _from_engine(kind: str, message: str) -> BaseException:
    own: type[Error] = globals()[kind]
    if own not in (InputError, ExecutionError):
        return _unless_exiting(own(message))
    first_line = message.partition("\n")[0]
    by_words = (of for words, of in _BY_WORDS.items() if re.search(words, first_line))
    by_prefix = _BY_PREFIX.get(first_line.partition(" Error: ")[0])
    return _unless_exiting(_make(own, by_prefix or next(by_words, InvalidInputException), message))


def invalid(message: str, duckdbs: type[Error] = InvalidInputException) -> Error:
    """The `InputError` for a wrong argument."""
    return _make(InputError, duckdbs, message)

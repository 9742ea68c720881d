"""Python's values for the rarer types. Native/Values.cpp makes the others, and calls these."""

import datetime
import uuid
import zoneinfo
from collections.abc import Callable
from typing import Any, NoReturn

from .errors import ConversionException, ExecutionError, _make

_MOST_OFFSET_SECONDS = 16 * 3600 - 1


def _zoned_time(raw: bytes) -> datetime.time:
    micros, offset = divmod(int.from_bytes(raw, "little"), 1 << 24)
    zone = datetime.timezone(datetime.timedelta(seconds=_MOST_OFFSET_SECONDS - offset))
    moment = datetime.datetime.min + datetime.timedelta(microseconds=micros)
    if moment.day != 1:
        raise ValueError("a time of day must be before 24:00")
    return moment.time().replace(tzinfo=zone)


def _bignum(raw: bytes) -> str:
    """Three bytes hold the sign and the length. A negative number has every bit inverted."""
    digits = int.from_bytes(raw[3:], "big")
    return str(digits if raw[0] & 0x80 else digits + 1 - 256 ** len(raw[3:]))


# By a word in the metadata of Arrow's extension type. A BIT begins with its padding.
_MAKERS: dict[str, Callable[[bytes], Any]] = {
    "arrow.uuid": lambda raw: uuid.UUID(bytes=raw),
    "uhugeint": lambda raw: int.from_bytes(raw, "little"),
    "time_tz": _zoned_time,
    "bignum": _bignum,
    "bit": lambda raw: "".join(f"{byte:08b}" for byte in raw[1:])[raw[0] :],
}


def maker_for(extension: str) -> Callable[[bytes], Any] | None:
    return next((make for word, make in _MAKERS.items() if word in extension), None)


def zone(name: str) -> datetime.tzinfo:
    try:
        return zoneinfo.ZoneInfo(name)
    except (KeyError, ValueError):  # DuckDB also knows such names as "PST".
        return datetime.timezone.utc


def fine_moment(nanoseconds: int) -> Any:
    """pandas' subclass of datetime is the one that holds nanoseconds."""
    try:
        import pandas
    except ImportError:
        raise ValueError("it has nanoseconds") from None
    return pandas.Timestamp(nanoseconds)


def refuse(library: str, column: str, sql_type: str, reason: object) -> NoReturn:
    message = f"{library} has no value for the {sql_type} in the column {column}: {reason}"
    raise _make(
        ExecutionError, ConversionException, f"{message}. Cast it to VARCHAR, or use arrow()"
    )

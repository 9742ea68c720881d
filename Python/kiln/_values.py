"""A result's Arrow columns as the values that Python, pandas and Polars have for their types."""

import contextlib
import datetime
import uuid
import zoneinfo
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow
from pyarrow import types

from ._arrow import holds, is_extension, map_leaves
from .errors import ExecutionError

_FAILURES = (OverflowError, ValueError, NotImplementedError)
_DAY_MICROS = 86_400_000_000
_MOST_OFFSET_SECONDS = 16 * 3600 - 1


def _zoned_time(raw: bytes) -> str:
    micros, offset = divmod(int.from_bytes(raw, "little"), 1 << 24)
    zone = datetime.timezone(datetime.timedelta(seconds=_MOST_OFFSET_SECONDS - offset))
    moment = datetime.datetime.min + datetime.timedelta(microseconds=micros)
    if moment.day != 1:
        raise ValueError("a time of day must be before 24:00")
    return moment.time().replace(tzinfo=zone).isoformat()


def _bignum(raw: bytes) -> str:
    """Three bytes hold the sign and the length. A negative number has every bit inverted."""
    digits = int.from_bytes(raw[3:], "big")
    return str(digits if raw[0] & 0x80 else digits + 1 - 256 ** len(raw[3:]))


# The text of the types that DuckDB gives to Arrow in its own layout. A BIT begins with its padding.
_SPELLINGS: dict[str, Callable[[bytes], str]] = {
    "uhugeint": lambda raw: str(int.from_bytes(raw, "little")),
    "time_tz": _zoned_time,
    "bignum": _bignum,
    "bit": lambda raw: "".join(f"{byte:08b}" for byte in raw[1:])[raw[0] :],
}
_PYTHON_TYPES: dict[str, Callable[[Any], Any]] = {
    "HUGEINT": int,
    "UHUGEINT": int,
    "TIME WITH TIME ZONE": datetime.time.fromisoformat,
}
# What Arrow's own conversions get right. Most columns are of these, and skip every other test.
_SIMPLE = frozenset(("BOOLEAN", "INTEGER", "BIGINT", "DOUBLE", "VARCHAR", "DATE", "TIMESTAMP"))


def is_long_interval(arrow_type: Any, sql_type: str) -> bool:
    """Such a column counts microseconds, since its nanoseconds would overflow."""
    return sql_type == "INTERVAL" and types.is_fixed_size_binary(arrow_type)


def _durations(intervals: Any, ticks_per_micro: int) -> Any:
    """A month is 30 days, as it is when SQL compares intervals."""
    from pyarrow import compute

    def part(kind: Any, position: int) -> Any:
        count = 16 // kind.byte_width
        end = intervals.offset + len(intervals)
        words = pyarrow.Array.from_buffers(kind, end * count, [None, intervals.buffers()[1]])
        rows = pyarrow.FixedSizeListArray.from_arrays(words, count).slice(intervals.offset)
        values = compute.list_element(rows, position).cast(pyarrow.int64())
        return compute.if_else(intervals.is_valid(), values, None)

    days = compute.add(compute.multiply(part(pyarrow.int32(), 0), 30), part(pyarrow.int32(), 1))
    micros = compute.divide(part(pyarrow.int64(), 1), ticks_per_micro)
    total = compute.add_checked(compute.multiply_checked(days, _DAY_MICROS), micros)
    return total.cast(pyarrow.duration("us"))


def _spelled(array: Any, spell: Callable[[bytes], str]) -> Any:
    texts = [None if raw is None else spell(raw) for raw in array.storage.to_pylist()]
    return pyarrow.array(texts, pyarrow.string())


def _plain(array: Any) -> Any:
    kind = array.type
    if types.is_interval(kind):
        return _durations(array, ticks_per_micro=1000)
    if types.is_time(kind):
        array.validate(full=True)  # Refuses 24:00, which would become midnight or a NULL.
    if types.is_timestamp(kind) and kind.tz not in (None, "UTC"):
        try:
            zoneinfo.ZoneInfo(kind.tz)
        except (KeyError, ValueError):  # DuckDB also knows such names as "PST".
            return array.cast(pyarrow.timestamp(kind.unit, "UTC"))
    if is_extension(kind) and kind.extension_name != "arrow.uuid":
        spell = _SPELLINGS.get(getattr(kind, "type_name", ""))
        return array.storage if spell is None else _spelled(array, spell)
    return array


def _for_python(array: Any) -> Any:
    """The cast refuses nanoseconds, which `as_py` would drop."""
    array = _plain(array)
    return array.cast(pyarrow.time64("us")) if array.type == pyarrow.time64("ns") else array


def _for_polars(array: Any) -> Any:
    array = _plain(array)
    if is_extension(array.type):
        return _spelled(array, lambda raw: str(uuid.UUID(bytes=raw)))
    return array


class Column:
    """One column of a result."""

    def __init__(self, name: str, sql_type: str, chunks: Any) -> None:
        self._name = name
        self._sql_type = sql_type
        self._chunks = chunks

    def _no_value(self, library: str, reason: object) -> ExecutionError:
        return ExecutionError(
            f"{library} has no value for the {self._sql_type} in the column {self._name}: {reason}."
            " Cast it to VARCHAR, or use arrow()"
        )

    def _converted(self, chunk: Any, convert: Callable[[Any], Any]) -> Any:
        if self._sql_type in _SIMPLE:
            return chunk
        if is_long_interval(chunk.type, self._sql_type):
            return _durations(chunk, ticks_per_micro=1)
        return map_leaves(chunk, convert)

    def _for_frame(self, convert: Callable[[Any], Any]) -> Any:
        """A sum of integers is a HUGEINT, which most libraries lack; where it fits, an int64."""
        if self._sql_type in _SIMPLE:
            return self._chunks
        chunks = self._chunks.chunks or [pyarrow.nulls(0, self._chunks.type)]
        column = pyarrow.chunked_array([self._converted(chunk, convert) for chunk in chunks])
        if self._sql_type in ("HUGEINT", "UHUGEINT"):
            with contextlib.suppress(pyarrow.ArrowInvalid):
                return column.cast(pyarrow.int64())
        return column

    def runs(self, rows: int) -> Iterator[list[Any]]:
        """Python's values, so many at a time."""
        make = _PYTHON_TYPES.get(self._sql_type)
        try:
            for chunk in self._chunks.chunks:
                array = self._converted(chunk, _for_python)
                for first in range(0, len(array), rows):
                    items = (array if len(array) <= rows else array.slice(first, rows)).to_pylist()
                    yield items if make is None else [None if x is None else make(x) for x in items]
        except _FAILURES as error:
            raise self._no_value("Python", error) from error

    def at(self, row: int) -> Any:
        """One row's value, to be shown."""
        try:
            alone = pyarrow.concat_arrays(self._chunks.slice(row, 1).chunks)
            return self._converted(alone, _for_python)[0].as_py()
        except _FAILURES as error:
            raise self._no_value("Python", error) from error

    def pandas(self) -> Any:
        import pandas

        def needs_objects(kind: Any) -> bool:
            """pyarrow fails on these, or drops a nested time's zone or unit."""
            is_nested_time = column.type.num_fields > 0 and types.is_temporal(kind)
            return is_extension(kind) or types.is_union(kind) or is_nested_time

        try:
            column = self._for_frame(_for_python)
            is_spelled = self._sql_type in _PYTHON_TYPES and types.is_string(column.type)
            if is_spelled or holds(column.type, needs_objects):
                return pandas.Series([x for run in self.runs(65536) for x in run], dtype=object)
            if column.null_count > 0 and types.is_integer(column.type):
                name = str(column.type).replace("uint", "UInt").replace("int", "Int")
                return column.to_pandas(types_mapper=lambda _: pandas.api.types.pandas_dtype(name))
            return column.to_pandas(date_as_object=False, integer_object_nulls=True)
        except _FAILURES as error:
            raise self._no_value("pandas", error) from error

    def for_polars(self) -> Any:
        if holds(self._chunks.type, types.is_union):
            raise self._no_value("Polars", "it has no unions")
        try:
            return self._for_frame(_for_polars)
        except _FAILURES as error:
            raise self._no_value("Polars", error) from error


def to_polars(columns: list[Column], names: list[str]) -> Any:
    import polars

    arrays = [column.for_polars() for column in columns]
    frame = polars.DataFrame(pyarrow.Table.from_arrays(arrays, names))
    for position, array in enumerate(arrays):
        if types.is_dictionary(array.type) and len(array) > 0:
            labels = polars.Enum(array.chunk(0).dictionary.to_pylist())
            frame = frame.replace_column(position, frame.to_series(position).cast(labels))
    return frame

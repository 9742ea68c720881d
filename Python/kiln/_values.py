"""A result's rows as the columns of Arrow, NumPy, pandas and Polars.

Each library has two forms: an exact one, and the one that DuckDB's package gives.
"""

import contextlib
import datetime
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow
from pyarrow import types

from . import _native, _scalars
from ._arrow import Capsule, holds, is_extension, is_text, map_leaves
from .errors import ExecutionError

_FAILURES = (OverflowError, ValueError, NotImplementedError)
_DAY_MICROS = 86_400_000_000
# What Arrow's own conversions get right. Most columns are of these, and skip every other test.
_SIMPLE = frozenset(("BOOLEAN", "INTEGER", "BIGINT", "DOUBLE", "VARCHAR", "DATE", "TIMESTAMP"))


def _is_long_interval(arrow_type: Any, sql_type: str) -> bool:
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


def _spelled(array: Any) -> Any:
    """An extension type as text, if its bytes are not text already."""
    if not is_extension(array.type):
        return array
    make = _scalars.maker_for(getattr(array.type, "type_name", array.type.extension_name))
    if make is None:
        return array.storage
    texts = [None if raw is None else str(make(raw)) for raw in array.storage.to_pylist()]
    return pyarrow.array(texts, pyarrow.string())


def _plain(array: Any) -> Any:
    kind = array.type
    if types.is_interval(kind):
        return _durations(array, ticks_per_micro=1000)
    if types.is_time(kind):
        array.validate(full=True)  # Refuses 24:00, which would become midnight or a NULL.
    if types.is_timestamp(kind) and kind.tz and _scalars.zone(kind.tz) is datetime.timezone.utc:
        return array.cast(pyarrow.timestamp(kind.unit, "UTC"))
    return _spelled(array)


def _mapped(column: Any, convert: Callable[[Any], Any]) -> Any:
    chunks = column.chunks or [pyarrow.nulls(0, column.type)]
    return pyarrow.chunked_array([map_leaves(chunk, convert) for chunk in chunks])


class Column:
    """One column of a result."""

    def __init__(self, rows: _native.Rows, position: int, chunks: Any, sql_type: str) -> None:
        self._rows = rows
        self._position = position
        self.chunks = chunks
        self.sql_type = sql_type

    @contextlib.contextmanager
    def converting(self, library: str) -> Iterator[None]:
        try:
            yield
        except _FAILURES as error:
            _scalars.refuse(library, self._rows.names[self._position], self.sql_type, error)

    def objects(self) -> list[Any]:
        """Python's values."""
        return self._rows.values(self._position, False)

    def plain(self) -> Any:
        """In the types that NumPy, pandas and Polars have. An extension type becomes text."""
        if self.sql_type in _SIMPLE:
            return self.chunks
        if _is_long_interval(self.chunks.type, self.sql_type):
            return _mapped(self.chunks, lambda chunk: _durations(chunk, ticks_per_micro=1))
        return _mapped(self.chunks, _plain)

    def narrow(self) -> Any:
        """A sum of integers is a HUGEINT, which most libraries lack; where it fits, an int64."""
        column = self.plain()
        if self.sql_type in ("HUGEINT", "UHUGEINT"):
            with contextlib.suppress(pyarrow.ArrowInvalid):
                return column.cast(pyarrow.int64())
        return column

    def exact_pandas(self) -> Any:
        import pandas

        kind = self.chunks.type

        def needs_objects(inner: Any) -> bool:
            """pyarrow fails on these, or drops a nested time's zone or unit."""
            if is_extension(inner):
                return not is_text(inner.storage_type)
            is_nested_time = kind.num_fields > 0 and types.is_temporal(inner)
            return bool(types.is_union(inner) or types.is_map(inner) or is_nested_time)

        if holds(kind, needs_objects) or kind == pyarrow.time64("ns"):
            return pandas.Series(self.objects(), dtype=object)
        with self.converting("pandas"):
            column = self.narrow()
            if column.null_count > 0 and types.is_integer(column.type):
                name = str(column.type).replace("uint", "UInt").replace("int", "Int")
                return column.to_pandas(types_mapper=lambda _: pandas.api.types.pandas_dtype(name))
            return column.to_pandas(date_as_object=False, integer_object_nulls=True)

    def for_polars(self, exact: bool) -> Any:
        with self.converting("Polars"):
            if holds(self.chunks.type, types.is_union):
                raise ValueError("it has no unions")
            return self.narrow() if exact else self.plain()


def _table(rows: _native.Rows) -> Any:
    return pyarrow.RecordBatchReader.from_stream(Capsule(rows.stream())).read_all()


def columns_of(rows: _native.Rows) -> list[Column]:
    chunks = _table(rows).columns
    return list(map(Column, itertools.repeat(rows), itertools.count(), chunks, rows.types))


def unique_names(names: list[str]) -> list[str]:
    """As SQL renames the columns of a subquery: a, a_1, a_2."""
    counts: dict[str, int] = {}
    unique = []
    for name in names:
        chosen = name
        while chosen.lower() in counts:
            counts[name.lower()] += 1
            chosen = f"{name}_{counts[name.lower()]}"
        counts[chosen.lower()] = 0
        unique.append(chosen)
    return unique


def to_arrow(rows: _native.Rows, *, exact: bool) -> Any:
    """DuckDB's form has text in place of the extension types."""
    table = _table(rows)
    for position, (field, sql_type) in enumerate(zip(table.schema, rows.types, strict=True)):
        if _is_long_interval(field.type, sql_type):
            raise ExecutionError(
                f"An INTERVAL in the column {field.name} has over 292 years in hours, which"
                " Arrow's intervals cannot hold; use fetchall(), pandas() or polars()"
            )
        if not exact and sql_type not in _SIMPLE and holds(field.type, is_extension):
            table = table.set_column(position, field.name, _mapped(table[position], _spelled))
    return table


def to_exact_pandas(rows: _native.Rows) -> Any:
    import pandas

    columns = [column.exact_pandas() for column in columns_of(rows)]
    return pandas.DataFrame(dict(enumerate(columns))).set_axis(rows.names, axis="columns")


def to_polars(rows: _native.Rows, *, exact: bool) -> Any:
    import polars

    arrays = [column.for_polars(exact) for column in columns_of(rows)]
    frame = polars.DataFrame(pyarrow.Table.from_arrays(arrays, unique_names(rows.names)))
    for position, array in enumerate(arrays):
        if exact and types.is_dictionary(array.type) and len(array) > 0:
            labels = polars.Enum(array.chunk(0).dictionary.to_pylist())
            frame = frame.replace_column(position, frame.to_series(position).cast(labels))
    return frame

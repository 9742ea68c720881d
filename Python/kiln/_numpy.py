"""A result's columns as DuckDB's package gives them to NumPy and pandas. Decimals become floats."""

from collections.abc import Iterable
from typing import Any

import numpy
import pyarrow
from pyarrow import types

from . import _native
from ._arrow import is_extension, is_list, is_text
from ._values import Column, columns_of, unique_names


def _words(chunks: Any, dtype: Any) -> Any:
    """A copy of an array's values of a fixed width. Those of its NULLs are any."""
    size = numpy.dtype(dtype).itemsize
    views = [numpy.frombuffer(x.buffers()[1], dtype, len(x), x.offset * size) for x in chunks if x]
    return numpy.concatenate(views) if views else numpy.empty(0, dtype)


def _floats(decimals: Any) -> Any:
    """Dividing gives 0.3 for 0.3, where Arrow's cast may be off in the last place."""
    wide = decimals.cast(pyarrow.decimal128(decimals.type.precision, decimals.type.scale))
    low, high = _words(wide.chunks, numpy.dtype((numpy.int64, 2))).T
    values = low.astype(numpy.float64)
    if (is_wide := high != low >> 63).any():
        values[is_wide] = high[is_wide] * 2.0**64 + low[is_wide].view(numpy.uint64)
    values /= 10.0**decimals.type.scale
    return values


def _is_number(kind: Any) -> bool:
    """Whether NumPy has a type for it."""
    is_plain = types.is_primitive(kind) and not (types.is_time(kind) or types.is_null(kind))
    return bool(is_plain or types.is_decimal(kind))


def _numbers(column: Any) -> Any:
    kind = column.type
    if types.is_decimal(kind):
        return _floats(column)
    if types.is_boolean(kind):
        return _words(column.cast(pyarrow.uint8()).chunks, numpy.bool_)
    if types.is_date(kind):
        return _words(column.cast(pyarrow.timestamp("us")).chunks, "M8[us]")
    if types.is_timestamp(kind) or types.is_duration(kind):
        return _words(column.chunks, f"{'M' if types.is_timestamp(kind) else 'm'}8[{kind.unit}]")
    return _words(column.chunks, "float32" if types.is_float32(kind) else str(kind))


def _objects(values: Iterable[Any], count: int) -> Any:
    return numpy.fromiter(values, object, count)


def _nulls(column: Any) -> Any:
    return _numbers(column.is_null())


def _masked(values: Any, mask: Any) -> Any:
    return numpy.ma.masked_array(values, mask) if mask.any() else values


def _lists(column: Column) -> Any:
    """Each list is an array."""
    from pyarrow import compute

    lists = column.plain()
    items = compute.list_flatten(lists)
    if _is_number(items.type):
        values = _numbers(items)
    else:
        values = _objects((x for row in column.objects() for x in row or ()), len(items))
    lengths = _numbers(compute.list_value_length(lists))
    ends = numpy.where(_nulls(lists), 0, lengths).cumsum().tolist()
    spans = map(slice, [0, *ends], ends)
    if items.null_count == 0:
        return _objects((values[span] for span in spans), len(ends))
    mask = _nulls(items)
    return _objects((_masked(values[span], mask[span]) for span in spans), len(ends))


def _values(column: Column) -> Any:
    kind = column.chunks.type
    if is_list(kind):
        return _lists(column)
    if not is_extension(kind) and (_is_number(kind) or column.sql_type == "INTERVAL"):
        return _numbers(column.plain())
    values = column.objects()
    if column.sql_type == "BLOB":
        values = [x if x is None else bytearray(x) for x in values]
    return _objects(values, len(values))


def to_numpy(rows: _native.Rows) -> dict[str, Any]:
    def convert(column: Column) -> Any:
        with column.converting("NumPy"):
            values = _values(column)
        return _masked(values, _nulls(column.chunks)) if column.chunks.null_count else values

    return dict(zip(unique_names(rows.names), map(convert, columns_of(rows)), strict=True))


def _for_pandas(column: Column, date_as_object: bool) -> Any:
    import pandas

    kind = column.chunks.type
    has_text = is_text(getattr(kind, "storage_type", kind))
    if has_text and column.chunks.null_count == len(column.chunks):
        return numpy.full(len(column.chunks), None)
    if has_text or types.is_dictionary(kind):
        return column.plain().to_pandas().array
    if date_as_object and types.is_date(kind):
        return _objects(column.objects(), len(column.chunks))
    values = _values(column)
    if column.chunks.null_count > 0:
        mask = _nulls(column.chunks)
        if values.dtype.kind == "b":
            return pandas.arrays.BooleanArray(values, mask)
        if values.dtype.kind in "iu":
            return pandas.arrays.IntegerArray(values, mask)
        values[mask] = {"O": pandas.NA, "f": numpy.nan}.get(values.dtype.kind, "NaT")
    if types.is_timestamp(kind) and kind.tz:
        return pandas.DatetimeIndex(values, tz="UTC").tz_convert(column.plain().type.tz).array
    return values


def to_pandas(rows: _native.Rows, date_as_object: bool) -> Any:
    import pandas

    def convert(column: Column) -> Any:
        with column.converting("pandas"):
            return _for_pandas(column, date_as_object)

    columns = zip(unique_names(rows.names), map(convert, columns_of(rows)), strict=True)
    return pandas.DataFrame(dict(columns), copy=False)

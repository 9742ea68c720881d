"""Data frames, dicts, tensors and Arrow's streams as Arrow tables."""

import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import pyarrow
from pyarrow import types

from ._arrow import holds, is_text
from ._columns import FAILURES, to_column
from ._tables import is_instance
from ._tensors import is_tensor, matrix_columns
from .errors import InputError, invalid


def _refused(name: str, rows: int, reason: object) -> tuple[Any, Any]:
    """A column that fails the queries that use it, and only those, with this reason."""
    marks = {"ARROW:extension:name": "kiln.refused", "ARROW:extension:metadata": str(reason)}
    column = pyarrow.nulls(rows, pyarrow.float16())
    return pyarrow.field(name, column.type, metadata=marks), column


def _table(columns: Iterable[tuple[Any, Any]]) -> Any:
    pairs = list(columns)
    schema = pyarrow.schema([field for field, _ in pairs])
    return pyarrow.Table.from_arrays([column for _, column in pairs], schema=schema)


def _from_frame(columns: Iterable[tuple[object, Any]]) -> Any:
    def convert(name: str, values: Any) -> tuple[Any, Any]:
        try:
            column = to_column(values)
        except FAILURES as error:
            return _refused(name, len(values), error)
        return pyarrow.field(name, column.type), column

    return _table(convert(str(name), values) for name, values in columns)


def _from_dict(columns: Mapping[Any, Any]) -> Any:
    arrays = []
    for name, values in columns.items():
        try:
            arrays.append(to_column(values))
        except FAILURES as error:
            raise invalid(f"The values of {name} do not make a column: {error}") from error
        if len(arrays[-1]) != len(arrays[0]):
            raise invalid(f"The column {name} has {len(arrays[-1])} rows, not {len(arrays[0])}")
    return pyarrow.table(arrays, names=[str(name) for name in columns])


def _loses_order(chunk: Any) -> bool:
    """Only text can have an order of its own in SQL."""
    kind = chunk.type
    if not (types.is_dictionary(kind) and kind.ordered):
        return False
    if not (types.is_primitive(kind.value_type) or types.is_decimal(kind.value_type)):
        return False
    entries = chunk.dictionary.drop_null()
    return not entries.equals(entries.sort())


def _copy(chunk: Any) -> Any:
    """pyarrow and Polars use NumPy's memory for numbers, without saying so, but never for text."""
    kind = chunk.type
    if is_text(kind) or types.is_binary(kind) or types.is_large_binary(kind):
        return chunk
    # Concatenating leaves out what a slice hides. It shares a dictionary's entries, though, and
    # cannot take every kind of run.
    if holds(kind, types.is_run_end_encoded):
        return pickle.loads(pickle.dumps(chunk))
    copy = pyarrow.concat_arrays([chunk])
    if holds(kind, lambda each: types.is_dictionary(each) and not is_text(each.value_type)):
        return pickle.loads(pickle.dumps(copy))
    return copy


def _copy_batch(batch: Any) -> Any:
    return pyarrow.RecordBatch.from_arrays(list(map(_copy, batch.columns)), schema=batch.schema)


def _read(data: Any, snapshot: bool) -> Any:
    try:
        if not hasattr(data, "__arrow_c_stream__"):
            data = pyarrow.record_batch(data)
        reader = pyarrow.RecordBatchReader.from_stream(data)
        batches = map(_copy_batch, reader) if snapshot else reader
        return pyarrow.Table.from_batches(batches, reader.schema)
    except (*FAILURES, OSError) as error:
        raise invalid(f"The Arrow data cannot be read as a table: {error}") from error


def from_stream(data: Any, spool: Callable[[object], Any]) -> Any:
    """What `spool` makes of a stream, or its reader if its types depend on all of its values."""
    failures: list[BaseException] = []

    def copies(reader: Any) -> Iterator[Any]:
        try:
            yield from map(_copy_batch, reader)  # A producer may fill the same buffers again.
        except BaseException as error:
            failures.append(error)
            raise

    try:
        reader = (
            pyarrow.RecordBatchReader.from_stream(data)
            if not isinstance(data, pyarrow.RecordBatchReader)
            else data
        )
        if any(types.is_dictionary(field.type) and field.type.ordered for field in reader.schema):
            return reader
        stream = pyarrow.RecordBatchReader.from_batches(reader.schema, copies(reader))
        return spool(stream.__arrow_c_stream__())
    except (*FAILURES, OSError, InputError) as error:
        cause = failures[0] if failures else error
        if not isinstance(cause, Exception):  # Such as Ctrl-C.
            raise cause from None
        raise invalid(f"The Arrow data cannot be read as a table: {cause}") from cause


def to_arrow_table(data: Any, snapshot: bool) -> Any:
    """With `snapshot`, later changes to `data` do not reach the table."""
    if is_instance(data, "pandas", "DataFrame"):
        levels = [
            (name, data.index.get_level_values(level))
            for level, name in enumerate(data.index.names)
            if name is not None and name not in data.columns
        ]
        data = _from_frame([*levels, *data.items()])
    elif is_instance(data, "polars", "DataFrame"):
        data = _from_frame((series.name, series) for series in data.get_columns())
    elif is_tensor(data):
        data = _from_dict(matrix_columns(data))
    elif isinstance(data, Mapping):
        data = _from_dict(data)

    table = _read(data, snapshot)
    for position, field in enumerate(table.schema):
        if types.is_dictionary(field.type) and any(map(_loses_order, table[position].chunks)):
            reason = "its categories are not text, and not in their natural order; make them text"
            table = table.set_column(position, *_refused(field.name, len(table), reason))
    return table

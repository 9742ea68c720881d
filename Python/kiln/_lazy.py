"""Tables of which a query reads only its columns: LazyFrames, Datasets and slow data frames."""

import functools
import sys
from collections.abc import Callable
from typing import Any

import pyarrow

from . import _native
from ._arrow import holds
from ._columns import FAILURES, to_column
from ._frames import to_arrow_table
from ._tables import is_instance
from .errors import invalid


def _on_demand(model: Any, read: Callable[[list[int]], Any]) -> _native.Table:
    """The batch `model` has the types, and `read` gives a reader of the columns at some places."""

    def stream(positions: list[int]) -> object:
        reader = read(positions)
        if reader.schema.types != model.select(positions).schema.types:
            raise invalid("The types of a LazyFrame or a Dataset have changed; register it again")
        return reader.__arrow_c_stream__()

    rows = pyarrow.RecordBatchReader.from_batches(model.schema, [model])
    return _native.Table.on_demand(_native.Table.from_stream(rows.__arrow_c_stream__()), stream)


def _from_dataset(dataset: Any) -> Any:
    schema = dataset.schema
    if any(holds(each, lambda kind: getattr(kind, "ordered", False)) for each in schema.types):
        return dataset.to_table()  # Only its batches have the labels of an ENUM.
    empty = pyarrow.RecordBatch.from_pylist([], schema)

    def read(positions: list[int]) -> Any:
        field = sys.modules["pyarrow.dataset"].field
        names = [schema.names[position] for position in positions]
        return dataset.scanner(columns={name: field(name) for name in names}).to_reader()

    return _on_demand(empty, read)


def _from_polars(frame: Any) -> Any:
    polars = sys.modules["polars"]
    schema = frame.collect_schema()
    if any(
        kind.base_type().__name__ in ("Object", "Int128", "UInt128") for kind in schema.values()
    ):
        return frame.collect()  # Their values decide their types.
    empty = polars.DataFrame(schema=schema)

    def read(positions: list[int]) -> Any:
        return pyarrow.RecordBatchReader.from_stream(frame.select(polars.nth(positions)).collect())

    return _on_demand(next(iter(pyarrow.RecordBatchReader.from_stream(empty))), read)


def with_lazy_text(frame: Any) -> Any:
    """A table, if a pandas data frame has text in Python's objects, which is slow to convert.

    One str tells that a column is text, or else is refused.
    """

    def is_slow(column: Any) -> bool:
        return column.dtype == object and any(type(x) is str for x in column.iloc[:100])

    slow = [position for position, (_, column) in enumerate(frame.items()) if is_slow(column)]
    if not slow:
        return frame
    quick = frame.copy(deep=False)
    for position in slow:
        quick.isetitem(position, False)
    table = to_arrow_table(quick, snapshot=False)
    levels = table.num_columns - frame.shape[1]  # Of the index, which come first.
    for position in (levels + each for each in slow):
        nothing = pyarrow.nulls(len(table), pyarrow.string())
        table = table.set_column(position, table.field(position).name, nothing)

    @functools.cache
    def column(position: int) -> Any:
        if position - levels not in slow:
            return table[position]
        try:
            return to_column(frame.iloc[:, position - levels])
        except FAILURES as error:
            name = table.field(position).name
            raise invalid(f"The values of {name} do not make a column: {error}") from error

    def read(positions: list[int]) -> Any:
        schema = table.select(positions).schema
        return pyarrow.Table.from_arrays(list(map(column, positions)), schema=schema).to_reader()

    return _on_demand(table.slice(0, 1).to_batches()[0], read)


def from_lazy(data: Any) -> Any:
    """A table, or else all rows in a form that `to_table` takes."""
    is_polars = is_instance(data, "polars", "LazyFrame")
    failures = sys.modules["polars"].exceptions.PolarsError if is_polars else OSError
    try:
        if is_instance(data, "pyarrow.dataset", "Scanner"):
            return data.to_reader()  # It has chosen its columns.
        return _from_polars(data) if is_polars else _from_dataset(data)
    except (*FAILURES, OSError, failures) as error:
        raise invalid(f"The {type(data).__name__} cannot be read: {error}") from error

"""A statement's rows, and their conversions."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from . import _native
from ._display import Preview
from .errors import Error, ExecutionError

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow


class _Capsule:
    def __init__(self, stream: object) -> None:
        self._stream = stream

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._stream


class Result:
    """All the rows of a statement, in host memory. It may outlive its connection."""

    def __init__(self, rows: _native.Rows) -> None:
        self._rows = rows
        self._table: pyarrow.Table | Error | None = None
        self._lock = threading.Lock()

    @property
    def columns(self) -> list[str]:
        """The names of the columns; none if the statement returns no rows."""
        return list(self.arrow().column_names)

    @property
    def types(self) -> list[str]:
        """The SQL type of each column."""
        return self._rows.types

    @property
    def rows_changed(self) -> int | None:
        """How many rows the statement wrote or deleted, where that has a meaning."""
        return None if self._rows.rows_changed < 0 else self._rows.rows_changed

    @property
    def native(self) -> bool:
        """Whether Kiln's kernels computed it, and not DuckDB."""
        return self._rows.native

    @property
    def fallback_reason(self) -> str | None:
        """Why DuckDB had to run the query."""
        return self._rows.fallback_reason or None

    @property
    def notice(self) -> str | None:
        """Says so if a query that was too large for the GPU ran on the CPU."""
        return self._rows.notice or None

    @property
    def load_ms(self) -> float:
        """The time spent reading columns and copying them to the device."""
        return self._rows.load_ms

    @property
    def compile_ms(self) -> float:
        """The time spent planning and compiling."""
        return self._rows.compile_ms

    def arrow(self) -> pyarrow.Table:
        """The rows as an Arrow table, without a copy. A HUGEINT is a decimal128(38, 0)."""
        import pyarrow

        with self._lock:
            if self._table is None:
                try:
                    stream = _Capsule(self._rows.take_stream())
                    self._table = pyarrow.RecordBatchReader.from_stream(stream).read_all()
                except Error as error:
                    self._table = error
        if isinstance(self._table, Error):
            raise self._table
        return self._table

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.arrow().__arrow_c_stream__(requested_schema)

    def _with_narrow_sums(self) -> pyarrow.Table:
        """A sum of integers is a HUGEINT, which most libraries lack; where it fits, an int64."""
        import pyarrow

        table = self.arrow()
        for position, sql_type in enumerate(self.types):
            if sql_type == "HUGEINT":
                with contextlib.suppress(pyarrow.ArrowInvalid):
                    narrow = table.column(position).cast(pyarrow.int64())
                    table = table.set_column(position, table.column_names[position], narrow)
        return table

    def pandas(self) -> pandas.DataFrame:
        """A pandas data frame. Integers with a NULL get a nullable type, and so stay exact."""
        import pandas
        import pyarrow

        def convert(column: Any) -> Any:
            if column.null_count > 0 and pyarrow.types.is_integer(column.type):
                name = str(column.type).replace("uint", "UInt").replace("int", "Int")
                return column.to_pandas(types_mapper=lambda _: pandas.api.types.pandas_dtype(name))
            return column.to_pandas(date_as_object=False)

        table = self._with_narrow_sums()
        frame = pandas.DataFrame(dict(enumerate(map(convert, table.columns))))
        return frame.set_axis(table.column_names, axis="columns")

    def polars(self) -> polars.DataFrame:
        """A Polars data frame."""
        import polars

        return polars.DataFrame(self._with_narrow_sums())

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        def values(column: Any, name: str, sql_type: str) -> list[Any]:
            try:
                items: list[Any] = column.to_pylist()
            except (OverflowError, ValueError) as error:
                message = f"Python has no value for a {sql_type} in the column {name}: {error}"
                raise ExecutionError(f"{message}. Cast it to VARCHAR, or use arrow()") from error
            if sql_type == "HUGEINT":
                return [None if item is None else int(item) for item in items]
            return items

        for batch in self.arrow().to_batches(max_chunksize=4096):
            yield from zip(*map(values, batch.columns, batch.schema.names, self.types), strict=True)

    def fetchall(self) -> list[tuple[Any, ...]]:
        """Every row, as a tuple of Python's values."""
        return list(self)

    def fetchone(self) -> tuple[Any, ...] | None:
        """The first row, if there is one. A result has no cursor, so this never moves on."""
        return next(iter(self), None)

    def __len__(self) -> int:
        return int(self.arrow().num_rows)

    def __repr__(self) -> str:
        if not self.types:
            changed = self.rows_changed
            return "<kiln.Result: done>" if changed is None else f"<kiln.Result: {changed} changed>"
        return Preview.of(self.arrow(), self.types).text()

    def _repr_html_(self) -> str | None:
        return Preview.of(self.arrow(), self.types).html() if self.types else None

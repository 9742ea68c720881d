"""A statement's rows, and their conversions."""

from __future__ import annotations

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

    from ._values import Column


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
        return list(self._taken().column_names)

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
    def delegated(self) -> list[str]:
        """The expressions of a native query that DuckDB worked out."""
        return self._rows.delegated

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

    def _taken(self) -> pyarrow.Table:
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

    def _columns(self, rows: pyarrow.Table) -> list[Column]:
        from ._values import Column

        return list(map(Column, rows.column_names, self.types, rows.columns))

    def arrow(self) -> pyarrow.Table:
        """The rows as an Arrow table, without a copy. A HUGEINT is a decimal128(38, 0)."""
        from ._values import is_long_interval

        table = self._taken()
        for field, sql_type in zip(table.schema, self.types, strict=True):
            if is_long_interval(field.type, sql_type):
                raise ExecutionError(
                    f"An INTERVAL in the column {field.name} has over 292 years in hours, which"
                    " Arrow's intervals cannot hold; use fetchall(), pandas() or polars()"
                )
        return table

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.arrow().__arrow_c_stream__(requested_schema)

    def pandas(self) -> pandas.DataFrame:
        """A pandas data frame. Integers with a NULL get a nullable type, and so stay exact."""
        import pandas

        columns = [column.pandas() for column in self._columns(self._taken())]
        return pandas.DataFrame(dict(enumerate(columns))).set_axis(self.columns, axis="columns")

    def polars(self) -> polars.DataFrame:
        """A Polars data frame."""
        from ._values import to_polars

        return to_polars(self._columns(self._taken()), self.columns)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        runs = [column.runs(4096) for column in self._columns(self._taken())]
        for run in zip(*runs, strict=True):
            yield from zip(*run, strict=True)

    def fetchall(self) -> list[tuple[Any, ...]]:
        """Every row, as a tuple of Python's values."""
        return list(self)

    def fetchone(self) -> tuple[Any, ...] | None:
        """The first row, if there is one. A result has no cursor, so this never moves on."""
        return next(iter(self), None)

    def __len__(self) -> int:
        return int(self._taken().num_rows)

    def _preview(self) -> Preview:
        table = self._taken()
        return Preview.of(table, self.types, [column.at for column in self._columns(table)])

    def __repr__(self) -> str:
        if not self.types:
            changed = self.rows_changed
            return "<kiln.Result: done>" if changed is None else f"<kiln.Result: {changed} changed>"
        return self._preview().text()

    def _repr_html_(self) -> str | None:
        return self._preview().html() if self.types else None

"""The calls with which DuckDB's package reads rows, from a connection and a relation alike."""

from __future__ import annotations

import abc
import operator
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from . import _native
from .errors import invalid
from .sqltypes import SqlType

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

ALL = -1
Row = tuple[Any, ...]
Description = list[tuple[str, SqlType, None, None, None, None, None]]

_VECTOR_ROWS = 2048


def describe(names: list[str], types: list[str]) -> Description:
    pairs = zip(names, map(SqlType, types), strict=True)
    return [(name, sql_type, None, None, None, None, None) for name, sql_type in pairs]


def row_count(count: int, what: str, least: int = 1) -> int:
    if not hasattr(count, "__index__") or count < least:
        raise invalid(f"{what} must be a whole number from {least} on, not {count!r}")
    return min(operator.index(count), 2**62)


def take(rows: _native.Rows, count: int) -> _native.Rows:
    taken = rows.peek(count)
    rows.skip(taken.size)
    return taken


class Fetching(abc.ABC):
    arraysize = 1
    """How many rows `fetchmany` gives by default."""

    @abc.abstractmethod
    def _cursor(self) -> _native.Rows:
        """The rows from where the last call stopped."""

    @abc.abstractmethod
    def _whole(self) -> _native.Rows:
        """The rows of a call that reads them all. They are the caller's alone."""

    @abc.abstractmethod
    def fetchall(self) -> list[Row]:
        """The rows that have not been fetched, as tuples of Python's values."""

    def fetchone(self) -> Row | None:
        """The next row; None after the last."""
        rows = self._cursor().tuples(1)
        return rows[0] if rows else None

    def fetchmany(self, size: int | None = None) -> list[Row]:
        """The next rows; fewer than `size` only at the end."""
        count = row_count(self.arraysize if size is None else size, "size", least=0)
        return self._cursor().tuples(count)

    def df(self, *, date_as_object: bool = False) -> pandas.DataFrame:
        """A pandas data frame, in DuckDB's types: a DECIMAL or a HUGEINT becomes a float."""
        from ._numpy import to_pandas

        return to_pandas(self._whole().peek(ALL), date_as_object)

    fetchdf = fetch_df = to_df = df

    def fetch_df_chunk(
        self, vectors_per_chunk: int = 1, *, date_as_object: bool = False
    ) -> pandas.DataFrame:
        """`df` of the next rows, 2,048 for each vector."""
        from ._numpy import to_pandas

        count = row_count(vectors_per_chunk * _VECTOR_ROWS, "vectors_per_chunk")
        return to_pandas(take(self._cursor(), count), date_as_object)

    def fetchnumpy(self) -> dict[str, Any]:
        """A NumPy array for each column; a masked one if it has a NULL."""
        from ._numpy import to_numpy

        return to_numpy(self._whole().peek(ALL))

    def pl(self, rows_per_batch: int = 1_000_000, *, lazy: bool = False) -> polars.DataFrame:
        """A Polars data frame, in DuckDB's types. With `lazy`, a LazyFrame over it."""
        from ._values import to_polars

        frame = to_polars(self._whole().peek(ALL), exact=False)
        return frame.lazy() if lazy else frame

    def to_arrow_table(self, batch_size: int = 1_000_000) -> pyarrow.Table:
        """An Arrow table, in DuckDB's types: a UUID or JSON is text."""
        from ._values import to_arrow

        table = to_arrow(self._whole().peek(ALL), exact=False)
        batches = table.to_batches(row_count(batch_size, "batch_size"))
        return table.from_batches(batches, table.schema)

    def to_arrow_reader(self, batch_size: int = 1_000_000) -> pyarrow.RecordBatchReader:
        """The same in batches of that many rows, which may be computed as they are read."""
        import pyarrow

        from ._values import to_arrow

        count, rows = row_count(batch_size, "batch_size"), self._whole()

        def batches() -> Iterator[Any]:
            while (batch := take(rows, count)).size > 0:
                yield from to_arrow(batch, exact=False).combine_chunks().to_batches()

        schema = to_arrow(rows.peek(0), exact=False).schema
        return pyarrow.RecordBatchReader.from_batches(schema, batches())

    fetch_arrow_reader = to_arrow_reader

    def fetch_arrow_table(self, rows_per_batch: int = 1_000_000) -> pyarrow.Table:
        return self.to_arrow_table(rows_per_batch)

    def fetch_record_batch(self, rows_per_batch: int = 1_000_000) -> pyarrow.RecordBatchReader:
        return self.to_arrow_reader(rows_per_batch)

    def torch(self) -> dict[str, Any]:
        """A PyTorch tensor on the host for each column. `Connection.tensors` stays on a GPU."""
        import torch

        columns = self.fetchnumpy()
        for name, values in columns.items():
            if hasattr(values, "mask") or values.dtype.kind not in "biuf":
                raise invalid(f"A tensor cannot hold the column {name}: it needs numbers, no NULL")
        return {name: torch.from_numpy(values) for name, values in columns.items()}

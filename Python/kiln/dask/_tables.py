"""A registered table: where its shares come from, and what is known about them."""

import os
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.dataset as ds
from dask.base import is_dask_collection
from dask.task_spec import List, TaskRef
from distributed import Client, Future

from ..errors import InputError
from ._parquet import ParquetTable
from ._tasks import Call, Graph, gather
from ._worker import Share


@dataclass(frozen=True)
class MemoryRows:
    table: pa.Table

    @property
    def rows(self) -> int:
        return int(self.table.num_rows)

    def read(self, columns: list[str]) -> pa.RecordBatchReader:
        return self.table.select(columns).to_reader()


def _frame_to_arrow(frame: Any) -> pa.Table:
    has_names = any(name is not None for name in frame.index.names)
    return pa.Table.from_pandas(frame, preserve_index=has_names).replace_schema_metadata()


def _outline(table: pa.Table) -> tuple[pa.Schema, int]:
    return table.schema, table.num_rows


def _share_of_slices(
    name: str, schema: pa.Schema, slices: list[tuple[pa.Table, int, int]]
) -> Share:
    tables = [table[begin:end].cast(schema) for table, begin, end in slices]
    return Share(name, MemoryRows(pa.concat_tables(tables or [schema.empty_table()])))


class _Partitions:
    """Arrow tables that are the results of tasks, which Dask runs again if they are lost."""

    def __init__(self, client: Client, futures: list[Future], call: Call) -> None:
        self._futures = futures
        outlines = gather(client, client.map(_outline, futures), call, set())
        self._sizes = [rows for _, rows in outlines]
        self.rows: int = sum(self._sizes)
        schemas = [schema for schema, rows in outlines if rows] or [outlines[0][0]]
        try:
            self.schema: pa.Schema = pa.unify_schemas(schemas, promote_options="permissive")
        except pa.ArrowException as error:
            raise InputError(f"The data frame's partitions differ in type: {error}") from None

    def slices(self, begin: int, end: int) -> List:
        slices = []
        for future, size in zip(self._futures, self._sizes, strict=True):
            if max(begin, 0) < min(end, size):
                slices.append(List(TaskRef(future.key), max(begin, 0), end))
            begin, end = begin - size, end - size
        return List(*slices)


def _open(client: Client, data: Any, call: Call) -> ParquetTable | _Partitions:
    if isinstance(data, str | os.PathLike):
        return ParquetTable(os.fspath(data))
    if isinstance(data, ds.FileSystemDataset):
        return ParquetTable(data)
    if is_dask_collection(data) and hasattr(data, "columns"):
        frames = client.compute(data.to_delayed())
        return _Partitions(client, client.map(_frame_to_arrow, frames, pure=False), call)
    if hasattr(data, "index") and hasattr(data, "iloc") and hasattr(data, "columns"):
        data = _frame_to_arrow(data)
    if hasattr(data, "__arrow_c_stream__"):
        return _Partitions(client, [client.submit(pa.table, pa.table(data), pure=False)], call)
    raise InputError(
        f"Cannot register a {type(data).__name__}: give a path of Parquet files, a Dask data frame,"
        " or anything with __arrow_c_stream__"
    )


class Table:
    def __init__(self, client: Client, name: str, data: Any, shares: int, call: Call) -> None:
        self.name = name
        self._client = client
        self._source = _open(client, data, call)
        self.schema: pa.Schema = self._source.schema
        self.rows = self._source.rows
        if isinstance(self._source, ParquetTable):
            self._edges, self.key, self.bounds = self._source.cut(shares)
        else:
            self._edges = [self.rows * share // shares for share in range(shares + 1)]
            self.key, self.bounds = "", []
        # For each column that a query has read, the summary of each share.
        self.summaries: dict[str, list[str]] = {}
        self._placed: dict[tuple[int, int, str], Future] = {}

    def changed_source(self) -> Any:
        """What to register in place of this, or None if it is up to date."""
        source = self._source
        return source.source if isinstance(source, ParquetTable) and source.has_changed() else None

    def on(self, worker: str, share: int | None) -> Future:
        """A `Share` on that worker: one share's rows, or for None all."""
        begin, end = (0, self.rows) if share is None else self._edges[share : share + 2]
        if (begin, end, worker) not in self._placed:
            graph = Graph(self._client)
            task = graph.add("share", worker, *self._recipe(begin, end))
            self._placed[begin, end, worker] = graph.submit([task])[0]
        return self._placed[begin, end, worker]

    def _recipe(self, begin: int, end: int) -> tuple[Any, ...]:
        if isinstance(self._source, ParquetTable):
            return Share, self.name, self._source.rows_between(begin, end)
        return _share_of_slices, self.name, self.schema, self._source.slices(begin, end)

    def keep_only(self, workers: list[str]) -> None:
        """Drops what the workers, by share, have no more use for."""
        useful = {(*self._edges[share : share + 2], x) for share, x in enumerate(workers)}
        useful |= {(0, self.rows, worker) for worker in workers}
        if isinstance(self._source, _Partitions):
            # A partition that is computed again may have its rows in another order.
            useful, self.summaries = set(), {}
        self._placed = {key: share for key, share in self._placed.items() if key in useful}

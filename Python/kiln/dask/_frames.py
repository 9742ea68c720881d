"""Tables whose partitions are Arrow data on the workers."""

import contextlib
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
from dask.task_spec import List, TaskRef
from distributed import Client, Future

from .._frames import _refused
from .._native import ClusterStop, ClusterTable, ClusterWorker
from .._tables import to_arrow
from ..errors import InputError
from ._tasks import Call, gather
from ._worker import Retry


@dataclass(frozen=True)
class _Partition:
    rows: pa.Table
    # One that Dask computes again may have other rows, or another order.
    version: str = field(default_factory=lambda: uuid.uuid4().hex)

    def __sizeof__(self) -> int:
        return int(self.rows.nbytes)


@dataclass(frozen=True)
class FrameRows:
    schema: pa.Schema
    batches: list[pa.RecordBatch]
    rows: int

    def load(
        self, device: ClusterWorker, table: ClusterTable, columns: set[str], stop: ClusterStop
    ) -> None:
        for column in map(self.schema.field, columns):
            marks = column.metadata or {}
            if marks.get(b"ARROW:extension:name") == b"kiln.refused":
                reason = marks[b"ARROW:extension:metadata"].decode()
                raise InputError(f"SQL cannot read the column {column.name}: {reason}")
        stream = pa.RecordBatchReader.from_batches(self.schema, self.batches)
        device.load(table, columns, stream, stop)


def _encode(schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> pa.Buffer:
    """A copy that, unlike a pickle, has only the rows of a slice."""
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, schema) as writer:
        for batch in batches:
            writer.write_batch(batch)
    return sink.getvalue()


def _decode(data: pa.Buffer) -> pa.Table:
    return pa.ipc.open_stream(data).read_all()


def _to_table(data: Any) -> pa.Table:
    rows = to_arrow(data)
    try:
        return rows if isinstance(rows, pa.Table) else pa.table(rows)
    except (pa.ArrowException, TypeError, ValueError) as error:
        raise InputError(f"A cluster takes only tables in host memory: {error}") from None


def _partition(data: Any) -> _Partition:
    return _Partition(_to_table(data))


def _outline(partition: _Partition) -> tuple[str, int, pa.Buffer]:
    """Its version and size, and batches of no rows that have the labels of ordered categories."""
    table = partition.rows
    has_labels = any(pa.types.is_dictionary(x) and x.ordered for x in table.schema.types)
    labels = [batch[:0] for batch in table.to_batches()] if has_labels else []
    return partition.version, table.num_rows, _encode(table.schema, labels)


def _common_field(fields: tuple[pa.Field, ...]) -> pa.Field:
    """One that holds the values of all, or else one that fails the queries that use it."""
    for refused in fields:
        if refused.type == pa.float16():  # How `to_arrow` marks such a column.
            return refused
    with contextlib.suppress(pa.ArrowException):
        alone = [pa.schema([x]) for x in fields]
        common = pa.unify_schemas(alone, promote_options="permissive").field(0)
        rounds = pa.types.is_floating(common.type) and any(
            pa.types.is_decimal(x.type) for x in fields
        )
        if not rounds:
            return common
    kinds = " and ".join(sorted({str(x.type) for x in fields}))
    return _refused(fields[0].name, 0, f"its partitions differ in type: {kinds}")[0]


def _common_schema(schemas: list[pa.Schema]) -> pa.Schema:
    if any(schema.names != schemas[0].names for schema in schemas):
        raise InputError("The data frame's partitions differ in their columns")
    return pa.schema(map(_common_field, zip(*schemas, strict=True)))


def _conform(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    columns = []
    for values, wanted in zip(batch.columns, schema, strict=True):
        try:
            unreadable = wanted.type == pa.float16()
            columns.append(
                pa.nulls(len(batch), wanted.type) if unreadable else values.cast(wanted.type)
            )
        except pa.ArrowException as error:
            raise InputError(
                f"The data frame's partitions differ in the type of {wanted.name}: {error}"
            ) from None
    return pa.RecordBatch.from_arrays(columns, schema=schema)


def _rows_of_slices(
    no_rows: pa.Buffer, slices: list[tuple[_Partition, str, int, int]]
) -> FrameRows:
    if any(partition.version != version for partition, version, _, _ in slices):
        raise Retry("a data frame was computed again")
    labels = pa.ipc.open_stream(no_rows)
    schema = labels.schema
    batches = [
        *labels,
        *(x for part, _, begin, end in slices for x in part.rows[begin:end].to_batches()),
    ]
    return FrameRows(schema, [_conform(x, schema) for x in batches], sum(map(len, batches)))


def snapshot(client: Client, data: Any) -> Callable[[], list[Future]]:
    """Submits a copy that the client keeps, which outlasts both edits of `data` and a restart."""
    table = _to_table(data)
    copy = _encode(table.schema, table.to_batches())
    return lambda: [client.submit(_decode, copy, pure=False)]


class Frame:
    """Partitions that are the results of tasks, as they were when this was made."""

    def __init__(
        self,
        client: Client,
        compute: Callable[[], list[Future]],
        call: Call,
        futures: list[Future] | None = None,
    ) -> None:
        """`compute` submits the tasks that make the partitions; `futures` are those at hand."""
        self._client, self._compute = client, compute
        self._futures = futures or client.map(_partition, compute(), pure=False)
        self.suspect = False
        """Whether a partition may have been computed again, or cancelled."""

        outlines = gather(client, client.map(_outline, self._futures, pure=False), call)
        self._parts = [(version, rows) for version, rows, _ in outlines]
        self.rows: int = sum(rows for _, rows in self._parts)
        filled = [data for _, rows, data in outlines if rows] or [outlines[0][2]]
        readers = [pa.ipc.open_stream(data) for data in filled]
        schema = _common_schema([reader.schema for reader in readers])
        self._no_rows = _encode(schema, (_conform(x, schema) for reader in readers for x in reader))

    def no_rows(self) -> pa.RecordBatchReader:
        return pa.ipc.open_stream(self._no_rows)

    def rename(self, names: list[str]) -> bool:
        """Says whether the columns had other names."""
        old = self.no_rows()
        schema = pa.schema(x.with_name(name) for x, name in zip(old.schema, names, strict=True))
        self._no_rows = _encode(schema, (_conform(x, schema) for x in old))
        return names != list(old.schema.names)

    def successor(self, call: Call) -> "Frame | None":
        """The partitions as they are now, if any is not what it was."""
        intact = not any(x.status in ("cancelled", "error") for x in self._futures)
        if intact and not self.suspect:
            return None
        other = Frame(self._client, self._compute, call, self._futures if intact else None)
        if other._parts != self._parts:
            return other
        self.suspect = False
        return None

    def recipe(self, begin: int, end: int) -> tuple[Any, ...]:
        """A function and its arguments that give these rows."""
        slices = []
        for future, (version, size) in zip(self._futures, self._parts, strict=True):
            if max(begin, 0) < min(end, size):
                slices.append(List(TaskRef(future.key), version, max(begin, 0), end))
            begin, end = begin - size, end - size
        return _rows_of_slices, self._no_rows, List(*slices)

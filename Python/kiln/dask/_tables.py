"""A registered table: where its shares come from, and what is known about them."""

import functools
import os
import uuid
from collections.abc import Callable
from typing import Any

import dask
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.fs
from dask.base import is_dask_collection
from dask.task_spec import Task
from distributed import Client, Future

from .._native import ClusterPlanner, ClusterTable
from ..errors import InputError
from ._frames import Frame, snapshot
from ._parquet import ParquetRows, ParquetTable
from ._tasks import Call, Cancelled, wait
from ._worker import Runtime, Share, Worker, pinned

Source = ParquetTable | Frame


def _open_path(path: str) -> ParquetTable:
    if "://" in path:
        return ParquetTable(*pyarrow.fs.FileSystem.from_uri(path))
    return ParquetTable(pyarrow.fs.LocalFileSystem(), os.path.abspath(os.path.expanduser(path)))


def _read_fragment(fragment: ds.Fragment, schema: pa.Schema) -> pa.Table:
    return fragment.to_table(schema=schema)


def _open_dataset(client: Client, dataset: ds.FileSystemDataset, call: Call) -> Source:
    """Its files, unless it says something about them that they do not say themselves."""
    if not isinstance(dataset.format, ds.ParquetFileFormat):
        raise InputError("A dataset on a cluster must be of Parquet files")
    try:
        fragments = list(dataset.get_fragments())
    except ValueError:
        raise InputError("A dataset on a cluster cannot have a filter: put it in the SQL") from None
    if not fragments:
        return Frame(client, snapshot(client, dataset.schema.empty_table()), call)

    keys = dataset.partitioning
    found = list(fragments[0].physical_schema)
    if isinstance(keys, ds.HivePartitioning) and all(x is not None for x in keys.dictionaries):
        found += keys.schema
    if all(column in found for column in dataset.schema):
        is_local = isinstance(dataset.filesystem, pyarrow.fs.LocalFileSystem)
        paths = [os.path.abspath(x) if is_local else x for x in dataset.files]
        files = ParquetTable(dataset.filesystem, paths)
        if (
            sorted(files.names) == sorted(dataset.schema.names)
            and files.rows == dataset.count_rows()
        ):
            return files
    return Frame(
        client,
        lambda: client.map(_read_fragment, fragments, schema=dataset.schema, pure=False),
        call,
    )


def _open_files(client: Client, data: str | ds.FileSystemDataset, call: Call) -> Source:
    try:
        return _open_path(data) if isinstance(data, str) else _open_dataset(client, data, call)
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"Cannot read {data} as Parquet: {error}") from None


def opener(client: Client, data: Any) -> Callable[[Call], Source]:
    """What opens `data`, as often as that takes. A stream is read here, once."""
    if isinstance(data, os.PathLike):
        data = os.fspath(data)
    if isinstance(data, str | ds.FileSystemDataset):
        return functools.partial(_open_files, client, data)
    if is_dask_collection(data) and hasattr(data, "columns"):
        return functools.partial(
            Frame, client, functools.partial(client.compute, data.to_delayed())
        )
    return functools.partial(Frame, client, snapshot(client, data))


class Table:
    def __init__(
        self,
        client: Client,
        name: str,
        source: Source,
        shares: int,
        call: Call,
        local: Callable[[], Runtime],
    ) -> None:
        def load(rows: ParquetRows, column: str) -> ClusterTable:
            return call.aside(lambda stop: Share(name, rows).load(local().device, {column}, stop))

        self.name = name
        self.source = source
        self.rows = source.rows
        self._client = client
        cut = source.cut(shares, load) if isinstance(source, ParquetTable) else None
        even = [self.rows * share // shares for share in range(shares + 1)]
        self._edges, self.key, self.bounds = cut or (even, "", [])
        # For each column that a query has read, the summary of each share.
        self.summaries: dict[str, list[str]] = {}
        self._placed: dict[tuple[int, int, Worker], Future] = {}

    def declare(self, planner: ClusterPlanner) -> None:
        if isinstance(self.source, ParquetTable):
            planner.set_files(self.name, self.source.files)
        else:
            # Plans name columns as the table does, so it takes SQL's names, which never repeat.
            if self.source.rename(planner.set_table(self.name, self.source.no_rows())):
                planner.set_table(self.name, self.source.no_rows())

    def successor(self, call: Call) -> Source | None:
        """What to register in place of this, or None if it is up to date."""
        source = self.source
        return source.successor() if isinstance(source, ParquetTable) else source.successor(call)

    def on(self, worker: Worker, share: int | None) -> Future:
        """A `Share` on that worker: one share's rows, or for None all."""
        begin, end = (0, self.rows) if share is None else self._edges[share : share + 2]
        placed = self._placed.get((begin, end, worker))
        if placed is None or placed.status in ("cancelled", "error"):
            if isinstance(self.source, ParquetTable):
                rows = self.source.rows_between(begin, end)
            else:
                rows = Task(None, *self.source.recipe(begin, end))
            key = f"kiln-share-{uuid.uuid4().hex}"
            graph = {key: Task(key, pinned, worker, Share, self.name, rows)}
            with dask.annotate(workers=worker.address):
                [placed] = self._client.get(graph, [key], sync=False)
            self._placed[begin, end, worker] = placed
        return placed

    def keep_only(self, workers: list[Worker]) -> None:
        """Drops what the workers, by share, have no more use for."""
        useful = {(*self._edges[share : share + 2], x) for share, x in enumerate(workers)}
        useful |= {(0, self.rows, worker) for worker in workers}
        self._placed = {key: share for key, share in self._placed.items() if key in useful}

    def distrust(self) -> None:
        """Says that Dask may have lost or moved some of what it held."""
        if isinstance(self.source, Frame):
            self.source.suspect = True
        holders = self._client.who_has([x for x in self._placed.values() if x.status == "finished"])
        self._placed = {
            (begin, end, worker): share
            for (begin, end, worker), share in self._placed.items()
            if worker.address in (holders.get(share.key) or [worker.address])
        }


class Placement:
    """Keeps the shares that one request names, since another thread may drop their table."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._shares: list[tuple[Worker, Future]] = []

    def __enter__(self) -> "Placement":
        return self

    def __exit__(self, *_: object) -> None:
        self._shares.clear()  # A traceback may keep this until a garbage collection.

    def key(self, table: Table, worker: Worker, share: int | None) -> str:
        """Under which the worker has what `Table.on` says, after `wait`."""
        self._shares.append((worker, table.on(worker, share)))
        return str(self._shares[-1][1].key)

    def wait(self, call: Call) -> None:
        async def all_made() -> None:
            for index in range(len(self._shares)):
                if error := await self._shares[index][1].exception(asynchronous=True):
                    raise error
            if any(share.cancelled() for _, share in self._shares):
                raise Cancelled("Dask cancelled a task")

        if workers := {worker for worker, share in self._shares if share.status != "finished"}:
            wait(self._client, all_made(), call, workers, for_tasks=True)

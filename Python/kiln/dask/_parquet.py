"""Cuts Parquet files into shares. Kiln's SQL front end finds and types them."""

import bisect
import contextlib
import glob
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import pyarrow.fs

from .._native import (
    ClusterFiles,
    ClusterPlanner,
    ClusterScan,
    ClusterStop,
    ClusterTable,
    ClusterWorker,
)
from ..errors import InputError
from ._remote import Mirror, Stamp, listing, stamps

# A cut by key is given up if it makes a share this much larger than the average.
_WORST_IMBALANCE = 1.25


@dataclass(frozen=True)
class ParquetRows:
    """A run of rows: `rows` of them, after the first `skipped` of some files."""

    filesystem: pyarrow.fs.FileSystem
    files: list[Stamp]
    columns: list[tuple[str, str]]
    options: tuple[str, bool]
    skipped: int
    rows: int

    def load(
        self, device: ClusterWorker, table: ClusterTable, columns: set[str], stop: ClusterStop
    ) -> None:
        self._require_unchanged()
        with self._local_paths(columns) as paths:
            scan = ClusterScan(paths, self.columns, *self.options)
            device.read(table, columns, scan, self.skipped, stop)
        self._require_unchanged()

    @contextlib.contextmanager
    def _local_paths(self, columns: set[str]) -> Iterator[list[str]]:
        if isinstance(self.filesystem, pyarrow.fs.LocalFileSystem):
            yield [file.path for file in self.files]
            return
        with Mirror(self.filesystem, self.files) as mirror:
            mirror.fetch(columns, self.skipped, self.skipped + self.rows)
            yield list(mirror.files)

    def _require_unchanged(self) -> None:
        found = stamps(self.filesystem, [file.path for file in self.files])
        for file, seen in zip(self.files, found, strict=True):
            if file != seen:
                raise InputError(
                    f"A worker does not see {file.path} with the size and time that the client"
                    " saw. Put it on a file system that all of them share"
                )


class ParquetTable:
    """The files that a path or a list stands for, as they were when this was made."""

    def __init__(self, filesystem: pyarrow.fs.FileSystem, source: str | list[str]) -> None:
        self._filesystem, self._source = filesystem, source
        self._listing: list[Stamp] | None = None
        if isinstance(filesystem, pyarrow.fs.LocalFileSystem):
            if (
                isinstance(source, str)
                and not glob.has_magic(source)
                and not os.path.exists(source)
            ):
                raise InputError(f"There is no Parquet file at {source}")
            self.files = ClusterFiles(source)
            scan = self.files.scan()
            self._stamps = stamps(filesystem, scan.files)
        else:
            self._listing = listing(filesystem, source)
            if not self._listing:
                raise InputError(f"There is no Parquet file at {source}")
            with Mirror(filesystem, self._listing) as mirror:
                self.files = ClusterFiles(
                    mirror.path_of(source) if isinstance(source, str) else list(mirror.files)
                )
            scan = self.files.scan()
            self._stamps = [mirror.files[path] for path in scan.files]
        self._columns, self._options = scan.columns, (scan.options, scan.union_by_name)
        self.names = [name for name, _ in self._columns]
        groups = self.files.group_rows()
        self._file_starts = [0, *itertools.accumulate(map(sum, groups))]
        self._group_starts = [0, *itertools.accumulate(filter(None, itertools.chain(*groups)))]
        self.rows = self._file_starts[-1]

    def has_changed(self) -> bool:
        """Whether any of its files has. New files beside them do not count."""
        if self._listing is None:
            return not self.files.files_are_unchanged()
        return not set(self._stamps) <= set(listing(self._filesystem, self._source))

    def successor(self) -> "ParquetTable | None":
        """What the source stands for now, if that is something else."""
        if self._listing is None:
            if self.files.is_current():
                return None
        elif self._listing == listing(self._filesystem, self._source):
            return None
        other = ParquetTable(self._filesystem, self._source)
        is_sure = self._listing is not None or self.files.files_are_current()
        if not is_sure or other.rows_between(0, other.rows) != self.rows_between(0, self.rows):
            return other
        self.files, self._listing = other.files, other._listing  # Only something beside them did.
        return None

    def rows_between(self, begin: int, end: int) -> ParquetRows:
        first = bisect.bisect_right(self._file_starts, begin) - 1
        files = self._stamps[first : bisect.bisect_left(self._file_starts, end)]
        skipped = begin - self._file_starts[first]
        return ParquetRows(
            self._filesystem, files, self._columns, self._options, skipped, end - begin
        )

    def cut(
        self, shares: int, load: Callable[[ParquetRows, str], ClusterTable]
    ) -> tuple[list[int], str, list[int]] | None:
        """If the table is sorted by an integer: the rows at which shares begin and end, that
        column, and the values at which it is cut. `load` reads a column in this process."""
        for position, name in enumerate(self.names if shares > 1 else []):
            values = self.files.group_bounds(position)
            if not values or values != sorted(values):
                continue
            bounds = ClusterPlanner.bounds(values[0], values[-1], shares)
            edges = [0, *self._rows_at(name, values, bounds, load), self.rows]
            sizes = [end - begin for begin, end in itertools.pairwise(edges)]
            if min(sizes) >= 0 and max(sizes) <= _WORST_IMBALANCE * self.rows / shares:
                return edges, name, bounds
        return None

    def _rows_at(
        self,
        name: str,
        values: Sequence[int],
        bounds: list[int],
        load: Callable[[ParquetRows, str], ClusterTable],
    ) -> Iterator[int]:
        """The first row that reaches each bound, if the column is sorted. The planner checks."""
        # `values` has two for each row group, so an odd place is within one.
        for place, within in itertools.groupby(bounds, lambda x: bisect.bisect_left(values, x)):
            begin = self._group_starts[place // 2]
            if place % 2 == 0:
                yield from (begin for _ in within)
            else:
                group = load(self.rows_between(begin, self._group_starts[place // 2 + 1]), name)
                yield from (begin + group.rows_below(name, bound) for bound in within)

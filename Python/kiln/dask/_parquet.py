"""Cuts a Parquet dataset into shares, from its footers."""

import bisect
import glob
import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.fs

from .._native import ClusterPlanner
from ..errors import InputError

# A cut by key is given up if it makes a share this much larger than the average.
_WORST_IMBALANCE = 1.25


@dataclass(frozen=True)
class Stamp:
    path: str
    size: int | None
    modified: int | None


@dataclass(frozen=True)
class ParquetRows:
    """A run of rows: `rows` of them, after the first `skipped` of some row groups."""

    schema: pa.Schema
    groups: list[tuple[ds.ParquetFileFragment, int]]
    stamps: list[Stamp]
    skipped: int
    rows: int

    def read(self, columns: list[str]) -> pa.RecordBatchReader:
        if not self.groups:
            return self.schema.empty_table().select(columns).to_reader()
        first = self.groups[0][0]
        if _stamps(first.filesystem, [stamp.path for stamp in self.stamps]) != self.stamps:
            raise InputError(f"{first.path} or a file beside it changed: register the table again")
        # A fragment with several row groups does not keep their order.
        parts = [file.subset(row_group_ids=[group]) for file, group in self.groups]
        dataset = ds.FileSystemDataset(parts, self.schema, first.format, first.filesystem)
        scanner = dataset.scanner(columns)
        return pa.RecordBatchReader.from_batches(scanner.projected_schema, self._trim(scanner))

    def _trim(self, scanner: ds.Scanner) -> Iterator[pa.RecordBatch]:
        first = -self.skipped
        for batch in scanner.to_batches():
            begin, end = max(0, -first), min(batch.num_rows, self.rows - first)
            if begin < end:
                yield batch.slice(begin, end - begin)
            first += batch.num_rows


def _stamps(filesystem: pyarrow.fs.FileSystem, paths: list[str]) -> list[Stamp]:
    return [Stamp(x.path, x.size, x.mtime_ns) for x in filesystem.get_file_info(paths)]


@dataclass(frozen=True)
class _RowGroup:
    file: ds.ParquetFileFragment
    id: int
    rows: int
    statistics: dict[str, Any]


def _local_files(path: str) -> list[str]:
    if os.path.isdir(path):
        found = glob.glob(os.path.join(glob.escape(path), "**", "*"), recursive=True)
        return sorted(file for file in found if file.lower().endswith((".parquet", ".parq")))
    return [path] if os.path.exists(path) else sorted(glob.glob(path, recursive=True))


class ParquetTable:
    """The files that a path stands for, as they were when this was made."""

    def __init__(self, source: str | ds.FileSystemDataset) -> None:
        if isinstance(source, str) and "://" not in source:
            source = os.path.abspath(os.path.expanduser(source))
        self.source = source
        self._is_local = isinstance(source, str) and "://" not in source
        self._version = self._current_version()
        try:
            self._dataset = self._open()
            self._groups = [
                _RowGroup(file, group.id, group.num_rows, group.statistics or {})
                for file in self._dataset.get_fragments()
                for group in file.row_groups
                if group.num_rows
            ]
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"Cannot read {source} as Parquet: {error}") from None
        self._stamps = {x.path: x for x in _stamps(self._dataset.filesystem, self._dataset.files)}
        self._starts = [0, *itertools.accumulate(group.rows for group in self._groups)]
        self.schema: pa.Schema = self._dataset.schema
        self.rows = self._starts[-1]

    def _open(self) -> ds.FileSystemDataset:
        if not isinstance(self.source, str):
            if not isinstance(self.source.format, ds.ParquetFileFormat):
                raise InputError("A dataset on a cluster must be of Parquet files")
            return self.source
        if not self._is_local:
            return ds.dataset(self.source, partitioning="hive")
        if not self._version:
            raise InputError(f"There is no Parquet file at {self.source}")
        return ds.dataset([stamp.path for stamp in self._version], partitioning="hive")

    def _current_version(self) -> list[Stamp]:
        if not self._is_local:
            return []
        return _stamps(pyarrow.fs.LocalFileSystem(), _local_files(self.source))

    def has_changed(self) -> bool:
        """Only local files are watched."""
        return self._version != self._current_version()

    def rows_between(self, begin: int, end: int) -> ParquetRows:
        first = bisect.bisect_right(self._starts, begin) - 1
        groups = self._groups[first : bisect.bisect_left(self._starts, end)] if begin < end else []
        return ParquetRows(
            self.schema,
            [(group.file, group.id) for group in groups],
            [self._stamps[path] for path in sorted({group.file.path for group in groups})],
            begin - self._starts[first],
            end - begin,
        )

    def cut(self, shares: int) -> tuple[list[int], str, list[int]]:
        """The rows at which shares begin and end; and the column and the values at which they
        were cut, if the table is sorted by an integer."""
        for field in self.schema:
            ranges = self._ascending_ranges(field) if shares > 1 else []
            if not ranges:
                continue
            bounds = ClusterPlanner.bounds(ranges[0][0], ranges[-1][1], shares)
            edges = [0, *(self._row_of(field.name, ranges, x) for x in bounds), self.rows]
            largest = max(end - begin for begin, end in itertools.pairwise(edges))
            if largest <= _WORST_IMBALANCE * self.rows / shares:
                return edges, field.name, bounds
        return [self.rows * share // shares for share in range(shares + 1)], "", []

    def _ascending_ranges(self, field: pa.Field) -> list[tuple[int, int]]:
        """The least and greatest value of each row group, if those never go down."""
        if not pa.types.is_signed_integer(field.type):
            return []
        known = [group.statistics.get(field.name, {}) for group in self._groups]
        values = [entry.get(end) for entry in known for end in ("min", "max")]
        if None in values or values != sorted(values):
            return []
        return list(zip(values[::2], values[1::2], strict=True))

    def _row_of(self, name: str, ranges: Sequence[tuple[int, int]], bound: int) -> int:
        """The first row with at least this value, if the column is sorted. The planner checks."""
        index = bisect.bisect_left(ranges, bound, key=lambda range_: range_[1])
        if index == len(ranges) or ranges[index][0] >= bound:
            return self._starts[index]
        group = self._groups[index]
        values = group.file.subset(row_group_ids=[group.id]).to_table(columns=[name])[0]
        return self._starts[index] + int(pc.sum(pc.less(values, bound)).as_py() or 0)

"""Brings files from any of pyarrow's file systems to Kiln's reader, which takes only local ones."""

import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import pyarrow.fs
import pyarrow.parquet

from ..errors import InputError

_MAGIC = b"PAR1"
_TRAILER_BYTES = 8  # The footer's length, and the magic.


@dataclass(frozen=True)
class Stamp:
    """What all machines agree on about one version of a file."""

    path: str
    size: int
    modified: int | None


def stamps(filesystem: pyarrow.fs.FileSystem, paths: list[str]) -> list[Stamp]:
    return [Stamp(x.path, x.size, x.mtime_ns) for x in filesystem.get_file_info(paths)]


def listing(filesystem: pyarrow.fs.FileSystem, source: str | list[str]) -> list[Stamp]:
    """The files of a list, one file, or all under a folder."""
    try:
        found = filesystem.get_file_info([source] if isinstance(source, str) else source)
        if isinstance(source, str) and not found[0].is_file:
            under = pyarrow.fs.FileSelector(source, allow_not_found=True, recursive=True)
            found = sorted(filesystem.get_file_info(under), key=lambda x: x.path)
        elif missing := [x.path for x in found if not x.is_file]:
            raise InputError(f"There is no Parquet file at {missing[0]}")
    except OSError as error:
        raise InputError(f"Cannot list {source}: {error}") from None
    return [Stamp(x.path, x.size, x.mtime_ns) for x in found if x.is_file]


class Mirror:
    """Sparse copies, in a private folder, that hold the footers and whatever is fetched."""

    def __init__(self, filesystem: pyarrow.fs.FileSystem, files: list[Stamp]) -> None:
        self._filesystem = filesystem
        self._folder = tempfile.TemporaryDirectory(prefix="kiln-")
        self.files = {self.path_of(file.path): file for file in files}
        with ThreadPoolExecutor() as threads:
            list(threads.map(self._copy_footer, self.files))

    def __enter__(self) -> "Mirror":
        return self

    def __exit__(self, *_: object) -> None:
        self._folder.cleanup()

    def path_of(self, remote: str) -> str:
        if ".." in PurePosixPath(remote).parts:
            raise InputError(f"The path {remote} has '..' in it: write it without")
        return os.path.join(self._folder.name, remote.lstrip("/"))

    def fetch(self, columns: set[str], begin: int, end: int) -> None:
        """Copies these columns of the row groups that hold some of the rows [begin, end)."""
        # A name that repeats in a file has a suffix in SQL.
        wanted = tuple(f"{name}.".lower() for x in columns for name in (x, x.rpartition("_")[0]))
        pieces, first = [], 0
        for path in self.files:
            footer = pyarrow.parquet.read_metadata(path)
            for group in map(footer.row_group, range(footer.num_row_groups)):
                if max(first, begin) < min(first + group.num_rows, end):
                    for chunk in map(group.column, range(group.num_columns)):
                        leaf = chunk.path_in_schema.lower() + "."
                        if leaf.startswith(wanted):
                            start = chunk.dictionary_page_offset or chunk.data_page_offset
                            pieces.append((path, start, chunk.total_compressed_size))
                first += group.num_rows
        with ThreadPoolExecutor() as threads:
            list(threads.map(lambda piece: len(self._copy(*piece)), pieces))

    def _copy_footer(self, path: str) -> None:
        size = self.files[path].size
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).touch()
        os.truncate(path, size)
        if size < _TRAILER_BYTES:
            return
        trailer = self._copy(path, size - _TRAILER_BYTES, _TRAILER_BYTES)
        if trailer.endswith(_MAGIC):
            length = min(int.from_bytes(trailer[:4], "little"), size - _TRAILER_BYTES)
            self._copy(path, size - _TRAILER_BYTES - length, length)
            with open(path, "r+b") as copy:
                copy.write(_MAGIC)

    def _copy(self, path: str, offset: int, length: int) -> bytes:
        with self._filesystem.open_input_file(self.files[path].path) as remote:
            data: bytes = remote.read_at(length, offset)
        with open(path, "r+b") as copy:
            copy.seek(offset)
            copy.write(data)
        return data

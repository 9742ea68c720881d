"""Reads and edits, in place, what the loader reads in a 64-bit little-endian ELF file."""

import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

NEEDED, SONAME, RPATH, RUNPATH = 1, 14, 15, 29

_DYNAMIC, _DYNAMIC_SYMBOLS, _VERSIONS_DEFINED, _VERSIONS_NEEDED = 6, 11, 0x6FFFFFFD, 0x6FFFFFFE
_SYMBOL_BYTES = 24
_WEAK, _UNIQUE = 2, 10


class _Section(NamedTuple):
    kind: int
    offset: int
    size: int
    strings: int  # The section that holds its names.
    entries: int


def is_elf(file: Path) -> bool:
    with file.open("rb") as stream:
        return stream.read(4) == b"\x7fELF"


def _name_hash(name: str) -> int:
    value = 0
    for byte in name.encode():
        value = (value << 4) + byte
        value = (value ^ ((value & 0xF0000000) >> 24)) & 0x0FFFFFFF
    return value


class Elf:
    def __init__(self, file: Path) -> None:
        self.data = bytearray(file.read_bytes())
        table, entry_bytes, count = self._read("Q10xHH", 0x28)
        self._sections = [
            _Section(*self._read("4xI16xQQII", table + i * entry_bytes)) for i in range(count)
        ]

    def _read(self, layout: str, offset: int) -> tuple[int, ...]:
        return struct.unpack_from("<" + layout, self.data, offset)

    def _of_kind(self, kind: int) -> Iterator[tuple[_Section, int]]:
        """Each such section, and where its names start."""
        for section in self._sections:
            if section.kind == kind:
                yield section, self._sections[section.strings].offset

    def _text(self, offset: int) -> str:
        return self.data[offset : self.data.index(0, offset)].decode()

    def _overwrite(self, offset: int, text: str) -> None:
        """Leaves the tail of a longer text as it is, since another name may share it."""
        new = text.encode()
        if len(new) > len(self._text(offset).encode()):
            raise ValueError(f"{text} is longer than {self._text(offset)}")
        self.data[offset : offset + len(new) + 1] = new + b"\0"

    def _dynamic(self, *tags: int) -> Iterator[int]:
        for section, names in self._of_kind(_DYNAMIC):
            for offset in range(section.offset, section.offset + section.size, 16):
                tag, value = self._read("qQ", offset)
                if tag in tags:
                    yield names + value

    def _versions(self) -> Iterator[tuple[int, int | None]]:
        """Where each name in the tables of versions is, and its hash if it has one."""
        for section, names in self._of_kind(_VERSIONS_DEFINED):
            offset = section.offset
            for _ in range(section.entries):
                first, step = self._read("12xII", offset)
                yield names + self._read("I", offset + first)[0], offset + 8
                offset += step
        for section, names in self._of_kind(_VERSIONS_NEEDED):
            offset = section.offset
            for _ in range(section.entries):
                count, library, first, step = self._read("2xHIII", offset)
                yield names + library, None
                version = offset + first
                for _ in range(count):
                    name, version_step = self._read("8xII", version)
                    yield names + name, version
                    version += version_step
                offset += step

    def entries(self, *tags: int) -> list[str]:
        return [self._text(offset) for offset in self._dynamic(*tags)]

    def change_entries(self, change: Callable[[str], str], *tags: int) -> None:
        for offset in self._dynamic(*tags):
            self._overwrite(offset, change(self._text(offset)))

    def change_versions(self, change: Callable[[str], str]) -> None:
        """Renames symbol versions, and the libraries that they are asked of."""
        for name, name_hash in self._versions():
            self._overwrite(name, change(self._text(name)))
            if name_hash is not None:
                struct.pack_into("<I", self.data, name_hash, _name_hash(self._text(name)))

    def weaken_unique_symbols(self) -> None:
        """The loader binds a unique symbol once for the whole process, whatever its version."""
        for section, _ in self._of_kind(_DYNAMIC_SYMBOLS):
            for info in range(section.offset + 4, section.offset + section.size, _SYMBOL_BYTES):
                if self.data[info] >> 4 == _UNIQUE:
                    self.data[info] = _WEAK << 4 | self.data[info] & 0xF

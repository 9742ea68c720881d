"""Reads and edits, in place, what the loader reads in a 64-bit little-endian ELF file."""

import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

NEEDED, SONAME, RPATH, RUNPATH = 1, 14, 15, 29
HIDDEN, PROTECTED = 2, 3

_DYNAMIC, _DYNAMIC_SYMBOLS, _VERSIONS_DEFINED, _VERSIONS_NEEDED = 6, 11, 0x6FFFFFFD, 0x6FFFFFFE
_VERSIONS_OF_SYMBOLS, _NO_VERSION = 0x6FFFFFFF, 1
_BIND_NOW, _RELATIVE_COUNT = 24, 0x6FFFFFF9
_SYMBOL_BYTES = 24
_UNDEFINED, _ABSOLUTE = 0, 0xFFF1
_OBJECT, _FUNCTION = 1, 2


class _Section(NamedTuple):
    kind: int
    offset: int
    size: int
    strings: int  # The section that holds its names.
    entries: int


@dataclass
class Name:
    """A use of the file's table of strings. `Elf.save` writes a changed `text`."""

    field: int
    text: str


def is_elf(file: Path) -> bool:
    with file.open("rb") as stream:
        return stream.read(4) == b"\x7fELF"


def with_same_hash(name: str) -> str:
    """Another name of the same length and GNU hash, so that a file's hash table stays right.

    That hash multiplies by 33 for each letter, so one more in a letter is 33 less in the next.
    """
    for i in range(1, len(name)):
        if name[i] > "A" and name[i] != "a":  # The result is printable, and has no @.
            return (
                name[: i - 1] + chr(ord(name[i - 1]) + 1) + chr(ord(name[i]) - 33) + name[i + 1 :]
            )
    raise ValueError(f"The symbol {name} is too short to rename")


class Elf:
    def __init__(self, file: Path) -> None:
        self.file = file
        self._data = bytearray(file.read_bytes())
        table, entry_bytes, count = self._read("Q10xHH", 0x28)
        self._sections = [
            _Section(*self._read("4xI16xQQII", table + i * entry_bytes)) for i in range(count)
        ]
        [dynamic] = self._of_kind(_DYNAMIC)
        self._strings = self._sections[dynamic.strings]
        self._names: list[Name] = []
        self._tags = {
            offset: self._read("q", offset)[0]
            for offset in range(dynamic.offset, dynamic.offset + dynamic.size, 16)
        }
        self._entries = [
            (tag, self._name(offset + 8))
            for offset, tag in self._tags.items()
            if tag in (NEEDED, SONAME, RPATH, RUNPATH)
        ]
        self.defined: list[Name] = []
        self.undefined: list[Name] = []
        self._read_symbols()
        self._read_versions()

    def _read(self, layout: str, offset: int) -> tuple[int, ...]:
        return struct.unpack_from("<" + layout, self._data, offset)

    def _of_kind(self, kind: int) -> Iterator[_Section]:
        return (section for section in self._sections if section.kind == kind)

    def _name(self, field: int) -> Name:
        start = self._strings.offset + self._read("I", field)[0]
        self._names.append(Name(field, self._data[start : self._data.index(0, start)].decode()))
        return self._names[-1]

    def _read_symbols(self) -> None:
        [symbols] = self._of_kind(_DYNAMIC_SYMBOLS)
        for offset in range(symbols.offset, symbols.offset + symbols.size, _SYMBOL_BYTES):
            name, [section] = self._name(offset), self._read("6xH", offset)
            if name.text and section != _ABSOLUTE:  # Those are the names of versions.
                (self.undefined if section == _UNDEFINED else self.defined).append(name)

    def _chain(self, offset: int, count: int, link: int) -> Iterator[int]:
        """Records that each give, at `link`, the distance to the next."""
        for _ in range(count):
            yield offset
            offset += self._read("I", offset + link)[0]

    def _read_versions(self) -> None:
        for section in self._of_kind(_VERSIONS_DEFINED):
            for version in self._chain(section.offset, section.entries, 16):
                count, first = self._read("6xH4xI", version)
                for name in self._chain(version + first, count, 4):
                    self._name(name)
        for section in self._of_kind(_VERSIONS_NEEDED):
            for library in self._chain(section.offset, section.entries, 12):
                self._entries.append((NEEDED, self._name(library + 4)))
                count, first = self._read("2xH4xI", library)
                for version in self._chain(library + first, count, 12):
                    self._name(version + 8)

    def entries(self, *tags: int) -> list[Name]:
        """NEEDED also gives the libraries that versions are asked of."""
        return [name for tag, name in self._entries if tag in tags]

    def set_visibility(self, symbol: Name, visibility: int) -> None:
        self._data[symbol.field + 5] = visibility
        kind = self._data[symbol.field + 4] & 0xF
        # GNU ld warns of each that shares a name with another, but not its kind and size.
        if visibility == HIDDEN and kind in (_OBJECT, _FUNCTION):
            self._data[symbol.field + 4] -= kind
            struct.pack_into("<Q", self._data, symbol.field + 16, 0)

    def drop_version(self, symbol: Name) -> None:
        [symbols], [versions] = self._of_kind(_DYNAMIC_SYMBOLS), self._of_kind(_VERSIONS_OF_SYMBOLS)
        index = (symbol.field - symbols.offset) // _SYMBOL_BYTES
        struct.pack_into("<H", self._data, versions.offset + 2 * index, _NO_VERSION)

    def bind_now(self) -> None:
        """Has the loader bind all symbols at once. The entry replaces one that is only a hint."""
        [offset] = (offset for offset, tag in self._tags.items() if tag == _RELATIVE_COUNT)
        struct.pack_into("<qQ", self._data, offset, _BIND_NOW, 0)

    def save(self) -> None:
        """Packs the strings anew. As a linker does, it lets a name be the tail of a longer one."""
        table, starts, last = bytearray(1), {"": 0}, ""
        texts = {name.text for name in self._names if name.text}
        for text in sorted(texts, key=lambda text: text[::-1], reverse=True):
            if not last.endswith(text):
                table += text.encode() + b"\0"
                last = text
            starts[text] = len(table) - len(text.encode()) - 1
        start, size = self._strings.offset, self._strings.size
        if len(table) > size:
            raise ValueError(f"The new names of {self.file} need {len(table) - size} more bytes")
        self._data[start : start + size] = table.ljust(size, b"\0")
        for name in self._names:
            struct.pack_into("<I", self._data, name.field, starts[name.text])
        self.file.write_bytes(self._data)

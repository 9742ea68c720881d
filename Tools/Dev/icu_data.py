"""Blanks the parts of ICU's data that nothing reads, so that they take no room in an archive.

DuckDB uses ICU for collations, calendars and time zones, and Kiln for time zones and to convert a
CSV file's encoding. To ICU a blank item is a missing one.
"""

import itertools
import re
import struct
from pathlib import Path

# Word breaking, transliteration, and how each language spells names and numbers.
_UNUSED = re.compile(rb"[^/]+/(brkitr|translit|curr|lang|rbnf|region|unit|zone)/.*")
# Of the large converters, those for the encodings that ICU can detect, and the tables they extend.
_LARGE_BYTES = 16384
_DETECTABLE = re.compile(rb"[^/]+/(gb18030|euc-jp|ibm-943_|ibm-970_|ibm-1373_|windows-950-).*")
_HEADER = re.compile(rb"(..)\xda\x27.{8}CmnD", re.DOTALL)


def blank_unused(library: Path) -> None:
    data = bytearray(library.read_bytes())
    header = _HEADER.search(data)
    if header is None:
        return
    table = header.start() + int.from_bytes(header[1], "little")
    [count] = struct.unpack_from("<I", data, table)
    items = [struct.unpack_from("<II", data, table + 4 + 8 * i) for i in range(count)]
    for (name, start), (_, end) in itertools.pairwise(items):
        item = data[table + name : data.index(0, table + name)]
        is_large_converter = item.endswith(b".cnv") and end - start > _LARGE_BYTES
        if _UNUSED.fullmatch(item) or (is_large_converter and not _DETECTABLE.fullmatch(item)):
            data[table + start : table + end] = bytes(end - start)
    library.write_bytes(data)

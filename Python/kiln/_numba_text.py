"""UTF-8 to Numba's `str` and back, for code that Numba compiles."""

from __future__ import annotations

from typing import Any

import numba
from numba.cpython.unicode import (
    _codepoint_to_kind,
    _empty_string,
    _get_code_point,
    _set_code_point,
)

from ._bitcode import ROOM_BYTES, WANTED_BYTES


def _decode(text: Any, size: int) -> Any:
    length = 0
    highest = 0
    for at in range(size):
        length += text[at] >> 6 != 2
        highest = max(highest, text[at])
    # Numba relies on each string having the narrowest form that holds it.
    widest = 0xFF if highest < 0xC4 else 0xFFFF if highest < 0xF0 else 0x10FFFF
    result = _empty_string(_codepoint_to_kind(widest), length, highest < 0x80)
    at = 0
    for position in range(length):
        point = numba.int64(text[at])
        more = 0 if point < 0x80 else 1 if point < 0xE0 else 2 if point < 0xF0 else 3
        point &= 0x3F >> more if more else 0x7F
        for following in range(at + 1, at + 1 + more):
            point = point << 6 | text[following] & 0x3F
        _set_code_point(result, position, numba.uint32(point))
        at += 1 + more
    return result


def _encode(text: Any, room: Any, sizes: Any) -> int:
    """Writes it at the start of the room, whose end is in use, or asks for more."""
    needed = sizes[WANTED_BYTES] + 4 * len(text)
    if needed >= 2**31:
        raise MemoryError
    if needed > sizes[ROOM_BYTES]:
        sizes[WANTED_BYTES] = needed
        return 0
    at = 0
    for position in range(len(text)):
        point = numba.int64(_get_code_point(text, position))
        more = 0 if point < 0x80 else 1 if point < 0x800 else 2 if point < 0x10000 else 3
        room[at] = (0xFF80 >> more if more else 0) | point >> 6 * more
        for index in range(1, more + 1):
            room[at + index] = 0x80 | point >> 6 * (more - index) & 0x3F
        at += 1 + more
    return at


decode = numba.njit(_decode)
encode = numba.njit(_encode)

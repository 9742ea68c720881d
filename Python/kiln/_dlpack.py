"""Kiln's memory as a tensor that any library can take."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from . import _native

CPU = 1
CUDA = 2


@dataclass(frozen=True)
class Element:
    """A tensor's type, with DLPack's code for its kind, and the type that SQL casts to for it."""

    name: str
    code: int
    bits: int
    sql_type: str
    narrowing: _native.Narrowing = _native.Narrowing.NONE

    @property
    def is_float(self) -> bool:
        return "float" in self.name


_WHOLE = {8: "TINYINT", 16: "SMALLINT", 32: "INTEGER", 64: "BIGINT"}
ELEMENTS = {
    element.name: element
    for element in (
        Element("float16", 2, 16, "FLOAT", _native.Narrowing.FLOAT16),
        Element("bfloat16", 4, 16, "FLOAT", _native.Narrowing.BFLOAT16),
        Element("float32", 2, 32, "FLOAT"),
        Element("float64", 2, 64, "DOUBLE"),
        *(Element(f"int{bits}", 0, bits, name) for bits, name in _WHOLE.items()),
        *(Element(f"uint{bits}", 1, bits, f"U{name}") for bits, name in _WHOLE.items()),
        Element("bool", 6, 8, "BOOLEAN"),
    )
}


@dataclass(frozen=True, eq=False, repr=False)
class Tensor:
    """Values on a device, row after row, for `torch.from_dlpack` and the like."""

    shape: tuple[int, ...]
    _element: Element
    _memory: _native.Memory
    _offset: int = 0

    @property
    def dtype(self) -> str:
        return self._element.name

    def __len__(self) -> int:
        return self.shape[0]

    def _bytes(self, rows: int) -> int:
        return rows * math.prod(self.shape[1:]) * self._element.bits // 8

    def _rows(self, first: int, count: int) -> Tensor:
        shape = (min(count, len(self) - first), *self.shape[1:])
        return Tensor(shape, self._element, self._memory, self._offset + self._bytes(first))

    def __dlpack_device__(self) -> tuple[int, int]:
        return (CPU, 0) if self._memory.gpu < 0 else (CUDA, self._memory.gpu)

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        """The values are complete, so `stream` need not wait. Another device gets a copy."""
        kind, index = dl_device or self.__dlpack_device__()
        moves = (kind, index) != self.__dlpack_device__()
        if kind not in (CPU, CUDA) or (moves and copy is False):
            raise BufferError(f"The tensor is on {self._place()}, and cannot be shared with that")
        memory, offset = self._memory, self._offset
        if copy or moves:
            memory = memory.copy(offset, self._bytes(len(self)), index if kind == CUDA else -1)
            offset = 0
        array = memory.array(offset, self.shape, self._element.code, self._element.bits)
        return array.__dlpack__(max_version=max_version)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        import numpy

        if self._memory.gpu < 0:
            return (numpy.array if copy else numpy.asarray)(numpy.from_dlpack(self), dtype)
        return numpy.asarray(numpy.from_dlpack(self, device="cpu", copy=copy), dtype)

    def _place(self) -> str:
        return "the host" if self._memory.gpu < 0 else f"GPU {self._memory.gpu}"

    def __repr__(self) -> str:
        return f"<kiln.Tensor of {self.dtype}, shape {self.shape}, on {self._place()}>"

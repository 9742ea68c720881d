"""Tensors in and out, through DLPack."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from . import _native
from ._native import Executor
from ._result import Result
from .errors import InputError, UnsupportedError

_DLPACK_CPU = 1
_WHOLE = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT")
_TENSOR_TYPES = {
    **{name: name for name in (*_WHOLE, *(f"U{name}" for name in _WHOLE), "FLOAT", "DOUBLE")},
    "BOOLEAN": "UTINYINT",
    "HUGEINT": "BIGINT",
    "DECIMAL": "DOUBLE",
}


class Tensor(Protocol):
    """One column, for `torch.from_dlpack`, `cupy.from_dlpack` and the like."""

    def __dlpack__(self, **options: Any) -> object: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...


def is_tensor(data: object) -> bool:
    return hasattr(type(data), "__dlpack__") and not hasattr(type(data), "__arrow_c_array__")


def to_numpy(tensor: Any) -> Any:
    """Columns are encoded on the host. The tensor's own library copies, in its streams' order."""
    import numpy

    if isinstance(tensor, numpy.ndarray):
        return tensor
    try:
        if tensor.__dlpack_device__()[0] == _DLPACK_CPU:
            return numpy.from_dlpack(tensor)
        for method in ("cpu", "get"):  # PyTorch and CuPy, whose DLPack could not always copy.
            if hasattr(tensor, method):
                return numpy.from_dlpack(getattr(tensor, method)())
        return numpy.from_dlpack(tensor, device="cpu")
    except (BufferError, RuntimeError, TypeError) as error:
        raise InputError(f"The tensor cannot be read: {error}") from error


def matrix_columns(tensor: Any) -> dict[str, Any]:
    array = to_numpy(tensor)
    if array.ndim not in (1, 2):
        raise InputError(f"A tensor needs 1 or 2 dimensions to be a table, not {array.ndim}")
    columns = [array] if array.ndim == 1 else array.T
    return {f"column{position}": column for position, column in enumerate(columns)}


def _as_tensor_types(relation: str, columns: Sequence[tuple[str, str]]) -> str:
    """A query for `relation`, which has these names and types, in types that tensors have."""
    casts = []
    for position, (name, sql_type) in enumerate(columns):
        if any(name == earlier for earlier, _ in columns[:position]):
            raise InputError(f"Two columns are named {name}; give one another name with AS")
        target = _TENSOR_TYPES.get(sql_type.partition("(")[0])
        if target is None or sql_type.endswith("]"):
            raise UnsupportedError(f"The column {name} is a {sql_type}, which no tensor can hold")
        casts.append(f"c{position}::{target}")
    aliases = ", ".join(f"c{position}" for position in range(len(columns)))
    return f"SELECT {', '.join(casts)} FROM {relation} AS tensors({aliases})"


def query_tensors(
    session: _native.Session,
    query: str,
    parameters: list[_native.Parameter],
    tables: Mapping[str, _native.Table],
    seconds: float,
) -> dict[str, Tensor]:
    def on_host(sql: str) -> Result:
        return Result(session.execute(sql, parameters, tables, Executor.DUCKDB, seconds, False))

    columns = [(row[0], row[1]) for row in on_host(f"DESCRIBE {query}")]
    cast = _as_tensor_types(f"({query}\n)", columns)
    try:
        rows = session.execute(cast, parameters, tables, Executor.NATIVE, seconds, True)
    except UnsupportedError:  # DuckDB computes the rows, and Kiln puts them on the device.
        computed = {"kiln_rows": _native.Table.from_stream(on_host(cast).__arrow_c_stream__())}
        rows = session.execute("FROM kiln_rows", [], computed, Executor.NATIVE, seconds, True)
    names = [name for name, _ in columns]
    are_flags = [sql_type == "BOOLEAN" for _, sql_type in columns]
    return dict(zip(names, _native.take_tensors(rows, names, are_flags), strict=True))

"""Tensors in and out, through DLPack."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from . import _native
from ._native import Executor
from ._result import Result
from .errors import InputError, UnsupportedError

_DLPACK_CPU = 1
_DLPACK_CUDA = 2
_DEFAULT_STREAM = 1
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
    """The tensor's own library copies, in its streams' order."""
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


def _contiguous(tensor: Any) -> Any:
    if tensor.__cuda_array_interface__.get("strides") is None:
        return tensor
    return tensor.contiguous() if hasattr(tensor, "contiguous") else tensor.copy()


def _gpu_column(tensor: Any) -> Any:
    """An Arrow array that only points at the GPU's memory."""
    import numpy
    import pyarrow

    tensor = _contiguous(tensor)
    tensor.__dlpack__(stream=_DEFAULT_STREAM)  # That stream now waits for the tensor's values.
    layout = tensor.__cuda_array_interface__
    (rows,), kind = layout["shape"], numpy.dtype(layout["typestr"])
    if kind.kind not in "biuf" or kind.name == "float16":
        raise TypeError("Its values must be converted")
    values = pyarrow.foreign_buffer(layout["data"][0], rows * kind.itemsize, tensor)
    arrow_type = pyarrow.bool8() if kind.kind == "b" else pyarrow.from_numpy_dtype(kind)
    return pyarrow.Array.from_buffers(arrow_type, rows, [None, values], null_count=0)


def table_on_gpu(data: Any) -> _native.Table | None:
    """For a tensor, or a dict of them, on one GPU. What is amiss is for the host's way to say."""
    tensors = list(data.values()) if isinstance(data, Mapping) else [data]
    if not tensors or not all(map(is_tensor, tensors)):
        return None
    try:
        ((kind, gpu),) = {tuple(tensor.__dlpack_device__()) for tensor in tensors}
        if kind != _DLPACK_CUDA:
            return None
        if not isinstance(data, Mapping):
            columns = [data] if data.ndim == 1 else _contiguous(data.T)
            data = {f"column{position}": column for position, column in enumerate(columns)}
        import pyarrow

        arrays = [_gpu_column(tensor) for tensor in data.values()]
        batch = pyarrow.RecordBatch.from_arrays(arrays, [str(name) for name in data])
    except (AttributeError, BufferError, KeyError, RuntimeError, TypeError, ValueError):
        return None
    schema, array = batch.__arrow_c_array__()
    return _native.Table.from_gpu_batch(schema, array, gpu)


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

"""Other libraries' tensors as columns, through DLPack."""

from collections.abc import Mapping
from typing import Any

from . import _native
from ._dlpack import CPU, CUDA
from .errors import invalid

_DEFAULT_STREAM = 1


def is_tensor(data: object) -> bool:
    return hasattr(type(data), "__dlpack__") and not hasattr(type(data), "__arrow_c_array__")


def to_numpy(tensor: Any) -> Any:
    """The tensor's own library copies, in its streams' order."""
    import numpy

    if isinstance(tensor, numpy.ndarray):
        return tensor
    if getattr(tensor, "requires_grad", False):
        tensor = tensor.detach()
    if str(getattr(tensor, "dtype", "")) == "torch.bfloat16":  # NumPy has no such type.
        tensor = tensor.float()
    try:
        if tensor.__dlpack_device__()[0] == CPU:
            return numpy.from_dlpack(tensor)
        for method in ("cpu", "get"):  # PyTorch and CuPy, whose DLPack could not always copy.
            if hasattr(tensor, method):
                return numpy.from_dlpack(getattr(tensor, method)())
        return numpy.from_dlpack(tensor, device="cpu")
    except (BufferError, RuntimeError, TypeError) as error:
        raise invalid(f"The tensor cannot be read: {error}") from error


def matrix_columns(tensor: Any) -> dict[str, Any]:
    array = to_numpy(tensor)
    if array.ndim not in (1, 2):
        raise invalid(f"A tensor needs 1 or 2 dimensions to be a table, not {array.ndim}")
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
        if kind != CUDA:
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

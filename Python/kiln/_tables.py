"""Other libraries' objects as tables."""

import sys
from collections.abc import Mapping
from typing import Any

from . import _native
from ._tensors import is_tensor, matrix_columns, to_numpy
from .errors import InputError

_PROTOCOLS = (
    "__arrow_c_stream__",
    "__arrow_c_array__",
    "__arrow_c_device_stream__",
    "__arrow_c_device_array__",
    "__dlpack__",
)


def _is_pandas_frame(data: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(data, pandas.DataFrame)


def _from_pandas(frame: Any) -> Any:
    """An Arrow table of the columns, and of the index where that has a name."""
    import pyarrow

    def convert(values: Any) -> Any:
        try:
            return pyarrow.array(values, from_pandas=True)
        except (pyarrow.ArrowException, TypeError, OverflowError):
            # SQL cannot read this type either, so only a query that uses the column fails.
            return pyarrow.nulls(len(frame), pyarrow.float16())

    levels = [
        (name, frame.index.get_level_values(level))
        for level, name in enumerate(frame.index.names)
        if name is not None and name not in frame.columns
    ]
    columns = [*levels, *frame.items()]
    return pyarrow.table(
        [convert(values) for _, values in columns], names=[str(name) for name, _ in columns]
    )


def _from_columns(columns: Mapping[str, Any]) -> Any:
    import pyarrow

    arrays = []
    for name, values in columns.items():
        try:
            if is_tensor(values):
                values = to_numpy(values)
            arrays.append(
                values if isinstance(values, pyarrow.ChunkedArray) else pyarrow.array(values)
            )
        except (pyarrow.ArrowException, TypeError, OverflowError, InputError) as error:
            raise InputError(f"The values of {name} do not make a column: {error}") from error
        if len(arrays[-1]) != len(arrays[0]):
            raise InputError(f"The column {name} has {len(arrays[-1])} rows, not {len(arrays[0])}")
    return pyarrow.table(arrays, names=[str(name) for name in columns])


def can_be_table(data: object) -> bool:
    return isinstance(data, Mapping) or any(hasattr(type(data), name) for name in _PROTOCOLS)


def to_table(data: Any) -> _native.Table:
    if not can_be_table(data):
        raise InputError(
            f"An object of type {type(data).__name__} cannot be a table. Give a path, a data frame,"
            " anything with Arrow's PyCapsule interface, a tensor, or a dict of columns"
        )
    if _is_pandas_frame(data):
        data = _from_pandas(data)
    elif is_tensor(data):
        data = _from_columns(matrix_columns(data))
    elif isinstance(data, Mapping):
        data = _from_columns(data)

    # The host's interfaces refuse what lies on a GPU.
    if hasattr(data, "__arrow_c_device_stream__"):
        return _native.Table.from_device_stream(data.__arrow_c_device_stream__())
    if hasattr(data, "__arrow_c_stream__") and getattr(data, "is_cpu", True) is not False:
        return _native.Table.from_stream(data.__arrow_c_stream__())
    if hasattr(data, "__arrow_c_device_array__"):
        return _native.Table.from_device_array(*data.__arrow_c_device_array__())

    import pyarrow

    try:
        return to_table(pyarrow.record_batch(data))
    except (pyarrow.ArrowException, TypeError, ValueError) as error:
        raise InputError(f"The Arrow data is not a table: {error}") from error

"""Other libraries' objects as tables."""

import sys
from collections.abc import Mapping
from typing import Any

from . import _native
from ._tensors import table_on_gpu
from .errors import invalid

_MANY_ROWS = 10_000
_HOST_PROTOCOLS = ("__arrow_c_stream__", "__arrow_c_array__")
_DEVICE_PROTOCOLS = ("__arrow_c_device_stream__", "__arrow_c_device_array__")


def _has(data: object, *protocols: str) -> bool:
    return any(hasattr(type(data), name) for name in protocols)


def is_instance(value: object, module: str, *classes: str) -> bool:
    """Imports nothing, since a library that is not loaded has no instances."""
    library = sys.modules.get(module)
    return library is not None and any(isinstance(value, getattr(library, x)) for x in classes)


def _is_lazy(data: object) -> bool:
    return is_instance(data, "polars", "LazyFrame") or is_instance(
        data, "pyarrow.dataset", "Dataset", "Scanner"
    )


def can_be_table(data: object) -> bool:
    protocols = (*_HOST_PROTOCOLS, *_DEVICE_PROTOCOLS, "__dlpack__")
    return isinstance(data, Mapping) or _has(data, *protocols) or _is_lazy(data)


def to_arrow(data: Any, *, snapshot: bool = False) -> Any:
    """What `to_table` hands to Kiln: an object with Arrow's PyCapsule interface.

    With `snapshot`, whatever could be changed later is copied.
    """
    if not can_be_table(data) or _is_lazy(data):
        raise invalid(
            f"An object of type {type(data).__name__} cannot be a table. Give a path, a data frame,"
            " anything with Arrow's PyCapsule interface, a tensor, or a dict of columns"
        )
    # The host's interfaces refuse what lies on a GPU, which Kiln copies by itself.
    is_on_host = _has(data, *_HOST_PROTOCOLS) and getattr(data, "is_cpu", None) is True
    if _has(data, *_DEVICE_PROTOCOLS) and not is_on_host:
        return data

    from ._frames import to_arrow_table  # It imports pyarrow, which takes long.

    return to_arrow_table(data, snapshot)


def to_table(data: Any, *, snapshot: bool = False) -> _native.Table:
    if _has(data, "_as_table"):  # A relation of Kiln's.
        data = data._as_table()
    elif _is_lazy(data):
        from ._lazy import from_lazy

        data = from_lazy(data)
    elif not snapshot and is_instance(data, "pandas", "DataFrame") and len(data) >= _MANY_ROWS:
        from ._lazy import with_lazy_text

        data = with_lazy_text(data)
    if isinstance(data, _native.Table):
        return data
    if (table := table_on_gpu(data)) is not None:
        return table
    if _has(data, "__arrow_c_stream__") and not _has(data, "__len__", *_DEVICE_PROTOCOLS):
        from ._frames import from_stream

        data = from_stream(data, _native.Table.spool)
        if isinstance(data, _native.Table):
            return data
    data = to_arrow(data, snapshot=snapshot)
    if _has(data, "__arrow_c_device_stream__"):
        return _native.Table.from_device_stream(data.__arrow_c_device_stream__())
    if _has(data, "__arrow_c_device_array__"):
        return _native.Table.from_device_array(*data.__arrow_c_device_array__())
    return _native.Table.from_stream(data.__arrow_c_stream__())

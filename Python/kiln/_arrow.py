"""Questions about Arrow's types, and walks through its nested arrays."""

from collections.abc import Callable
from typing import Any

import pyarrow
from pyarrow import types


class Capsule:
    """A stream's capsule, in the form that libraries take."""

    def __init__(self, stream: object) -> None:
        self._stream = stream

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._stream


def holds(arrow_type: Any, test: Callable[[Any], bool]) -> bool:
    """Whether the type, or one that is nested in it, passes the test."""
    inner = (arrow_type.field(i).type for i in range(arrow_type.num_fields))
    return test(arrow_type) or any(holds(each, test) for each in inner)


def is_extension(arrow_type: Any) -> bool:
    return isinstance(arrow_type, pyarrow.BaseExtensionType)


def is_text(arrow_type: Any) -> bool:
    return arrow_type in (pyarrow.string(), pyarrow.large_string(), pyarrow.string_view())


def is_list(arrow_type: Any) -> bool:
    return hasattr(arrow_type, "value_field") and not types.is_map(arrow_type)


def map_leaves(array: Any, convert: Callable[[Any], Any]) -> Any:
    """An array of a result, with `convert` applied to each array of plain values in it."""
    kind = array.type
    if kind.num_fields == 0:
        return convert(array)
    if array.offset > 0:  # The constructors below take no slices.
        array = pyarrow.concat_arrays([array])
    if types.is_map(kind):
        before = [array.keys, array.items]
    elif types.is_struct(kind) or types.is_union(kind):
        before = [array.field(i) for i in range(kind.num_fields)]
    else:
        before = [array.values]
    after = [map_leaves(child, convert) for child in before]
    if all(new is old for new, old in zip(after, before, strict=True)):
        return array

    names = [kind.field(i).name for i in range(kind.num_fields)]
    if types.is_union(kind):
        return pyarrow.UnionArray.from_sparse(array.type_codes, after, names)
    mask = array.is_null()
    if types.is_struct(kind):
        return pyarrow.StructArray.from_arrays(after, names, mask=mask)
    if types.is_fixed_size_list(kind):
        return pyarrow.FixedSizeListArray.from_arrays(
            after[0][: len(array) * kind.list_size], kind.list_size, mask=mask
        )
    return type(array).from_arrays(array.offsets, *after, mask=mask)

"""Python's, NumPy's and pandas' values as Arrow arrays: as they are, or not at all.

pyarrow lets a column's first value choose its type and bends the others to it, so the values are
looked at here first. Whatever has no exact form raises one of `FAILURES`.
"""

import contextlib
import datetime
import decimal
import itertools
import numbers
import sys
import uuid
from collections.abc import Mapping, Sequence, Set
from typing import Any

import pyarrow

from ._arrow import is_text
from ._tables import is_instance
from ._tensors import is_tensor, to_numpy
from .errors import InputError

FAILURES = (pyarrow.ArrowException, TypeError, ValueError, OverflowError, InputError)

# The first that matches counts: a bool is an int, a datetime a date, and an interval a tuple.
_KINDS: list[tuple[Any, str]] = [
    (bool, "bool"),
    (numbers.Integral, "int"),
    (float, "float"),
    (decimal.Decimal, "Decimal"),
    (str, "str"),
    (bytes | bytearray | memoryview, "bytes"),
    (datetime.datetime, "datetime"),
    (datetime.date, "date"),
    (datetime.time, "time"),
    (datetime.timedelta, "timedelta"),
    (uuid.UUID, "UUID"),
    (pyarrow.MonthDayNano, "MonthDayNano"),
    (list | tuple | Set, "list"),
    (Mapping, "dict"),
]
_NUMPY_KINDS = {
    "bool": "bool",
    "bool_": "bool",
    "float16": "float",
    "float32": "float",
    "ndarray": "list",
    "timedelta64": "timedelta64",
}
_MISSING = ("NoneType", "NAType", "NaTType")
_PLAIN = ("bool", "float", "Decimal", "str", "bytes", "date", "UUID", "MonthDayNano")
# For the units that Arrow lacks, one that it has and that holds the same values.
_FINER_UNITS = {
    **{f"datetime64[{unit}]": "M8[D]" for unit in "YMW"},
    **{f"datetime64[{unit}]": "M8[s]" for unit in "hm"},
    **{f"timedelta64[{unit}]": "m8[s]" for unit in "WDhm"},
    "float16": "float32",
}


def _kind_of(of: type) -> str:
    if of.__module__ == "numpy" and of.__name__ in _NUMPY_KINDS:
        return _NUMPY_KINDS[of.__name__]
    return next((kind for base, kind in _KINDS if issubclass(of, base)), of.__name__)


def _integers(values: Sequence[Any]) -> Any:
    try:
        return pyarrow.array(values)
    except FAILURES:
        whole = [None if value is None else int(value) for value in values]
    low, high = (pick(x for x in whole if x is not None) for pick in (min, max))
    if max(-low, high) >= 10**38:
        raise ValueError("it has an integer of more than 38 digits")
    fits = low >= 0 and high < 2**64
    return pyarrow.array(whole, pyarrow.uint64() if fits else pyarrow.decimal128(38, 0))


def _moments(values: Sequence[Any]) -> Any:
    """A date among datetimes is its midnight, as in SQL."""
    moments = [
        x
        if x is None or isinstance(x, datetime.datetime)
        else datetime.datetime(*x.timetuple()[:3])
        for x in values
    ]
    zoned = {x.utcoffset() is not None for x in moments if x is not None}
    if len(zoned) > 1:
        raise ValueError("some of its datetimes have a time zone and others have none")
    unit = "ns" if any(getattr(x, "nanosecond", 0) for x in moments) else "us"
    return pyarrow.array(moments, pyarrow.timestamp(unit, "UTC" if True in zoned else None))


def _offsets(values: Sequence[Any]) -> Any:
    sizes = (0 if value is None else len(value) for value in values)
    return pyarrow.array(itertools.accumulate(sizes, initial=0), pyarrow.int32())


def _nested(values: Sequence[Any], kind: str, nan_is_null: bool) -> Any:
    def child(items: Any) -> Any:
        array = _from_objects(list(items), nan_is_null)
        return array.combine_chunks() if isinstance(array, pyarrow.ChunkedArray) else array

    present = [value for value in values if value is not None]
    mask = pyarrow.array([value is None for value in values])
    if kind == "list":
        dtype, *others = {getattr(value, "dtype", None) for value in present}
        if not others and dtype is not None and dtype.kind in "biuf" and present[0].ndim == 1:
            return pyarrow.array(values, from_pandas=nan_is_null)
        items = child(itertools.chain.from_iterable(present))
        return pyarrow.ListArray.from_arrays(_offsets(values), items, mask=mask)

    names = list(dict.fromkeys(itertools.chain.from_iterable(present)))
    # A struct needs a member, and SQL ignores the case of their names.
    if names and len({name.lower() for name in names if isinstance(name, str)}) == len(names):
        members = [child(None if x is None else x.get(name) for x in values) for name in names]
        return pyarrow.StructArray.from_arrays(members, names, mask=mask)
    keys = child(itertools.chain.from_iterable(present)) if names else pyarrow.array([], "string")
    if keys.null_count > 0:
        raise ValueError("a dict in it has a missing value as a key")
    items = child(item for value in present for item in value.values())
    return pyarrow.MapArray.from_arrays(_offsets(values), keys, items, mask=mask)


def _from_objects(values: Sequence[Any], nan_is_null: bool) -> Any:
    types = set(map(type, values))
    if any(issubclass(of, pyarrow.Scalar) for of in types):
        plain = [x.as_py() if isinstance(x, pyarrow.Scalar) else x for x in values]
        return _from_objects(plain, nan_is_null)
    if nan_is_null and str in types and types <= {str, float, type(None)}:
        with contextlib.suppress(pyarrow.ArrowTypeError):  # Quicker, if each float is a NaN.
            return pyarrow.array(values, pyarrow.string(), from_pandas=True)
    missing = {of for of in types if of.__name__ in _MISSING}
    nans = {of for of in types if nan_is_null and _kind_of(of) in ("float", "Decimal")}
    if nans or missing - {type(None)}:
        values = [None if type(x) in missing or (type(x) in nans and x != x) else x for x in values]
        types = set(map(type, values))

    match sorted({_kind_of(of) for of in types - missing - {type(None)}}):
        case []:
            return pyarrow.nulls(len(values), pyarrow.float64() if nans else pyarrow.null())
        case [kind] if kind in _PLAIN:
            return pyarrow.array(values)
        case ["int"]:
            return _integers(values)
        case ["float" | "Decimal" as kind, "int"]:  # pyarrow refuses an int that it would round.
            exact = int if kind == "float" else lambda x: decimal.Decimal(int(x))
            return pyarrow.array(
                [exact(x) if isinstance(x, numbers.Integral) else x for x in values]
            )
        case ["datetime"] | ["date", "datetime"]:
            return _moments(values)
        case ["time"]:
            if any(value is not None and value.tzinfo is not None for value in values):
                raise ValueError("its times of day have a time zone; give them as text")
            return pyarrow.array(values)
        case ["timedelta"]:
            finer = any(getattr(value, "nanoseconds", 0) for value in values)
            return pyarrow.array(values, pyarrow.duration("ns" if finer else "us"))
        case ["datetime64" | "timedelta64" as kind]:
            return _from_numpy(sys.modules["numpy"].array(values, kind), nan_is_null)
        case ["Period"]:
            return pyarrow.array([None if value is None else str(value) for value in values])
        case ["list" | "dict" as kind]:
            return _nested(values, kind, nan_is_null)
        case [kind]:
            raise ValueError(f"SQL has no type for its values of type {kind}")
        case kinds:
            raise ValueError(f"it mixes values of the types {', '.join(kinds)}")


def _from_numpy(array: Any, nan_is_null: bool) -> Any:
    if array.ndim == 2 and array.shape[1] > 0:
        items = _from_numpy(array.reshape(-1), nan_is_null)
        return pyarrow.FixedSizeListArray.from_arrays(items, array.shape[1])
    if array.ndim != 1:
        raise ValueError(f"its shape is {array.shape}, and not (rows,) or (rows, items)")
    if array.dtype.kind in "OUS":  # pyarrow ends a string of a fixed width at its first zero.
        items = array.tolist()
        if items or array.dtype.kind != "U":
            return _from_objects(items, nan_is_null)
    if array.dtype.name in _FINER_UNITS or not array.dtype.isnative:
        array = array.astype(_FINER_UNITS.get(array.dtype.name, array.dtype.name))
    return pyarrow.array(array, from_pandas=nan_is_null)


def _from_categorical(values: Any) -> Any:
    """Text whose categories have an order of their own is marked as ordered, to be an ENUM."""
    categories = values.categories
    if len(categories) == 0:
        return pyarrow.nulls(len(values), pyarrow.string())
    is_bands = is_instance(categories, "pandas", "IntervalIndex")
    entries = pyarrow.array(map(str, categories)) if is_bands else _from_pandas(categories)
    if isinstance(entries, pyarrow.ChunkedArray):
        entries = entries.combine_chunks()
    is_unsorted_text = is_text(entries.type) and not categories.is_monotonic_increasing
    ordered = values.ordered or is_bands or is_unsorted_text
    codes = pyarrow.array(values.codes, mask=values.codes < 0)
    return pyarrow.DictionaryArray.from_arrays(codes, entries, ordered=bool(ordered))


def _from_pandas(values: Any) -> Any:
    pandas, numpy = sys.modules["pandas"], sys.modules["numpy"]
    if isinstance(values.dtype, pandas.CategoricalDtype | pandas.IntervalDtype):
        return _from_categorical(pandas.Categorical(values))
    if isinstance(values.dtype, numpy.dtype | pandas.PeriodDtype | pandas.SparseDtype):
        return _from_numpy(numpy.asarray(values), nan_is_null=True)
    return pyarrow.array(values, from_pandas=True)


def _from_polars(series: Any) -> Any:
    if series.dtype != sys.modules["polars"].Object:  # Its Arrow form is the objects' addresses.
        try:
            return pyarrow.chunked_array(series)
        except pyarrow.ArrowInvalid:  # Arrow has no integers of 128 bits.
            pass
    return _from_objects(series.to_list(), nan_is_null=False)


def to_column(values: Any) -> Any:
    """An Arrow array, perhaps a chunked one, which may share the memory of `values`."""
    if isinstance(values, pyarrow.Array | pyarrow.ChunkedArray):
        return values
    if is_instance(values, "pandas", "Series", "Index") or is_instance(
        values, "pandas.api.extensions", "ExtensionArray"
    ):
        return _from_pandas(values)
    if is_instance(values, "polars", "Series"):
        return _from_polars(values)
    if is_tensor(values):
        return _from_numpy(to_numpy(values), nan_is_null=False)
    if hasattr(values, "__arrow_c_array__") or hasattr(values, "__arrow_array__"):
        return pyarrow.array(values)
    if isinstance(values, Mapping):
        raise ValueError("it is a dict, and not a list; for a data frame, use to_dict('list')")
    if isinstance(values, str | bytes | set | frozenset):
        raise ValueError(f"it is a {type(values).__name__}, and not a list")
    return _from_objects(list(values), nan_is_null=False)

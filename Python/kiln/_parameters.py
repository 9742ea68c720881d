"""Python's values as SQL's: a text, and the type to cast it to."""

import datetime
import decimal
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

from . import _native
from ._sql import quoted
from .errors import invalid

Parameters = Sequence[Any] | Mapping[str, Any] | None

_INTEGER_BITS = {"INTEGER": 32, "BIGINT": 64, "HUGEINT": 128}
_MOST_DIGITS = 38
_ANY = "INT4"  # Stands for the type of the elements of a list that has only NULLs.


def _plain(value: Any) -> Any:
    """The Python value that a scalar of NumPy, pandas, Arrow or PyTorch stands for."""
    if isinstance(value, str | int | float | bytes | memoryview | None):
        return value
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if hasattr(value, "as_py"):
        return value.as_py()
    if getattr(getattr(value, "dtype", None), "kind", None) in ("M", "m") and value.ndim == 0:
        import pyarrow  # NumPy itself would turn nanoseconds into an int.

        return pyarrow.array(value.reshape(1), from_pandas=True)[0].as_py()
    return value.tolist() if hasattr(value, "tolist") else value


def _integer_type(value: int) -> str:
    for name, bits in _INTEGER_BITS.items():
        if -(1 << (bits - 1)) <= value < 1 << (bits - 1):
            return name
    raise invalid(f"The parameter {value} does not fit in a HUGEINT")


def _decimal_type(values: Sequence[decimal.Decimal]) -> str:
    if not all(value.is_finite() for value in values):
        return "DOUBLE"
    scale = max(0, *(-int(value.as_tuple().exponent) for value in values))
    whole = max(1 if scale == 0 else 0, *(value.adjusted() + 1 for value in values))
    if whole + scale > _MOST_DIGITS:
        raise invalid(f"The parameter {values[0]} has more than {_MOST_DIGITS} digits")
    return f"DECIMAL({whole + scale},{scale})"


def _item(text: str | None, sql_type: str) -> str:
    """A value within the text of a nested one."""
    if text is None or sql_type.endswith("[]") or sql_type.startswith(("STRUCT", "MAP")):
        return text or "NULL"
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def _items(values: Sequence[Any]) -> tuple[list[str], str]:
    """Their texts, and the type that holds them all."""
    items = [_plain(value) for value in values]
    spelled = [_spell(item) for item in items]
    present = [item for item in items if item is not None]
    types = {sql_type for text, sql_type in spelled if text is not None}
    types = {name for name in types if not name.startswith(_ANY)} or types
    if len(types) <= 1:
        common = types.pop() if types else _ANY
    elif types <= _INTEGER_BITS.keys():
        common = max(types, key=_INTEGER_BITS.__getitem__)
    elif all(isinstance(item, int | decimal.Decimal) for item in present):
        common = _decimal_type([decimal.Decimal(item) for item in present])
    elif types <= {*_INTEGER_BITS, "DOUBLE"}:
        common = "DOUBLE"
    else:
        raise invalid(f"A list parameter mixes the types {', '.join(sorted(types))}")

    return [_item(text, common) for text, _ in spelled], common


def _dict(values: Mapping[Any, Any]) -> tuple[str, str]:
    """As in DuckDB, the lists `key` and `value` make a MAP, and all else a STRUCT."""
    if values.keys() == {"key", "value"} and all(isinstance(x, list) for x in values.values()):
        (keys, key_type), (items, item_type) = _items(values["key"]), _items(values["value"])
        if len(keys) == len(items):
            entries = ", ".join(map("{}={}".format, keys, items))
            return "{" + entries + "}", f"MAP({key_type}, {item_type})"
    if not values:
        return "{}", f"MAP({_ANY}, {_ANY})"
    members = {str(name): _spell(_plain(value)) for name, value in values.items()}
    texts = (f"{_item(name, '')}: {_item(*member)}" for name, member in members.items())
    types = (f"{quoted(name)} {sql_type or _ANY}" for name, (_, sql_type) in members.items())
    return "{" + ", ".join(texts) + "}", f"STRUCT({', '.join(types)})"


def _spell(value: Any) -> tuple[str | None, str]:
    match value:
        case None:
            return None, ""
        case bool():
            return str(value), "BOOLEAN"
        case int():
            return str(int(value)), _integer_type(value)
        case float():
            return repr(float(value)), "DOUBLE"
        case str():
            return value, "VARCHAR"
        case decimal.Decimal():
            return format(value, "f"), _decimal_type([value])
        case datetime.datetime() if value.utcoffset() is not None:
            return value.astimezone(datetime.timezone.utc).isoformat(" "), "TIMESTAMPTZ"
        case datetime.datetime():
            finer = getattr(value, "nanosecond", 0) != 0
            return value.isoformat(" "), "TIMESTAMP_NS" if finer else "TIMESTAMP"
        case datetime.date():
            return value.isoformat(), "DATE"
        case datetime.time():
            return value.isoformat(), "TIME" if value.utcoffset() is None else "TIMETZ"
        case datetime.timedelta():
            parts = f"{value.days} days {value.seconds} seconds {value.microseconds} microseconds"
            return parts, "INTERVAL"
        case bytes() | bytearray() | memoryview():
            return "".join(f"\\x{byte:02X}" for byte in bytes(value)), "BLOB"
        case uuid.UUID():
            return str(value), "UUID"
        case list() | tuple():
            items, common = _items(value)
            return f"[{', '.join(items)}]", f"{common}[]"
        case Mapping():
            return _dict(value)
    raise invalid(f"A parameter cannot be of type {type(value).__name__}")


def _parameter(value: Any, name: str) -> _native.Parameter:
    text, sql_type = _spell(_plain(value))
    return _native.Parameter(text, sql_type, name)


def to_parameters(values: Parameters) -> list[_native.Parameter]:
    if values is None:
        return []
    if isinstance(values, Mapping):
        return [_parameter(value, str(name)) for name, value in values.items()]
    if isinstance(values, str | bytes) or not hasattr(values, "__iter__"):
        raise invalid(f"Parameters go in a list or a dict: write [{values!r}]")
    return [_parameter(value, "") for value in values]

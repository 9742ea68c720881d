"""Python functions as code for Kiln's kernels, compiled by Numba. See docs/user-code.md.

Each is wrapped twice: by generated Python, which converts values and is compiled with it, and by
`_bitcode`, which gives that the form of a C function.
"""

from __future__ import annotations

import contextlib
import inspect
import re
import typing
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from . import _native
from .errors import InputError, UnsupportedError

try:
    import numba
    import numpy
    from numba import types
    from numba.core.errors import NumbaError
except ImportError as missing:
    raise UnsupportedError(
        "Python functions need Numba: pip install 'kiln-sql[numba]'"
    ) from missing

from . import _bitcode, _numba_text

_Function = Callable[..., Any]

_TYPES = {
    "BOOLEAN": types.boolean,
    "TINYINT": types.int8,
    "SMALLINT": types.int16,
    "INTEGER": types.int32,
    "BIGINT": types.int64,
    "UTINYINT": types.uint8,
    "USMALLINT": types.uint16,
    "UINTEGER": types.uint32,
    "UBIGINT": types.uint64,
    "FLOAT": types.float32,
    "DOUBLE": types.float64,
    "VARCHAR": types.unicode_type,
}
_SPELLINGS: dict[object, str] = {
    bool: "BOOLEAN",
    int: "BIGINT",
    float: "DOUBLE",
    str: "VARCHAR",
    "INT": "INTEGER",
    "TEXT": "VARCHAR",
}
_BYTES = types.CPointer(types.uint8)


def _sql_type(given: object) -> str:
    """Of a name or an annotation, which may allow None."""
    choices = [choice for choice in typing.get_args(given) if choice is not type(None)]
    if len(choices) == 1 and _allows_none(given):
        given = choices[0]
    spelled = given.upper() if isinstance(given, str) else given
    name = _SPELLINGS.get(spelled, spelled) if isinstance(spelled, str | type) else None
    if name not in _TYPES:
        raise InputError(f"A Python function's types are {', '.join(_TYPES)}; not {given!r}")
    return str(name)


def _allows_none(annotation: object) -> bool:
    return type(None) in typing.get_args(annotation)


def _plain(function: _Function) -> _Function:
    plain: _Function = getattr(function, "py_func", function)
    if not inspect.isfunction(plain):
        raise InputError(f"Numba compiles Python's own functions, not {function!r}")
    return plain


def _annotations(function: _Function, names: Sequence[str], argument: str) -> list[object]:
    hints = typing.get_type_hints(_plain(function))
    if lacking := [name for name in names if name not in hints]:
        raise InputError(f"Give `{argument}`, or annotate {lacking[0]} in {function.__name__}")
    return [hints[name] for name in names]


def _parameters(function: _Function, given: Sequence[object] | None, skip: int = 0) -> list[object]:
    if isinstance(given, str):
        raise InputError(f"`parameters` is a list of types, such as [{given!r}]")
    names = list(inspect.signature(_plain(function)).parameters)[skip:]
    return _annotations(function, names, "parameters") if given is None else list(given)


def _result(function: _Function, given: object) -> str:
    return _sql_type(_annotations(function, ["return"], "returns")[0] if given is None else given)


@contextlib.contextmanager
def _compiling(name: str) -> Iterator[None]:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
        raise InputError(f"A function's name has ASCII letters, digits and _, unlike {name!r}")
    if numba.config.DISABLE_JIT:
        raise UnsupportedError("Python functions need Numba, but NUMBA_DISABLE_JIT is set")
    try:
        yield
    except (NumbaError, TypeError) as error:
        raise InputError(f"Numba cannot compile {name}: {error}") from error


class _Wrapper:
    """Python source that calls the user's `function`, and takes what a C function would."""

    def __init__(self, function: _Function, may_fail: bool = True) -> None:
        """One that may not fail divides by zero as NumPy does."""
        self.function = numba.njit(_plain(function), error_model="python" if may_fail else "numpy")
        self.parameters: dict[str, Any] = {}
        self.lines: list[str] = []

    def take(self, numba_type: Any) -> str:
        name = f"p{len(self.parameters)}"
        self.parameters[name] = numba_type
        return name

    def take_value(self, sql_type: str) -> str:
        if sql_type != "VARCHAR":
            return self.take(_TYPES[sql_type])
        return f"decode({self.take(_BYTES)}, {self.take(types.int32)})"

    def give(self, call: str, sql_type: str, indent: str = "") -> None:
        """Returns the outcome of `call`."""
        kind = _TYPES[sql_type]
        value = "present(result)"
        if isinstance(kind, types.Integer):
            value = f"narrow({value}, {kind.minval}, {min(kind.maxval, 2**63 - 1)})"
        elif sql_type == "VARCHAR":
            value = f"encode({value}, room, sizes)"
        lines = [f"result = {call}", "if result is None: return null(flags)", f"return {value}"]
        self.lines += [indent + line for line in lines]

    def compile(self, symbol: str, sql_type: str | None) -> _bitcode.Routine:
        """Without a type it returns nothing, and has no `kiln_call`."""
        result = types.void if sql_type is None else _TYPES[sql_type]
        result = types.int32 if sql_type == "VARCHAR" else result
        of_call = {"room": _BYTES, "sizes": types.CPointer(types.int32), "flags": _BYTES}
        parameters = self.parameters | (of_call if sql_type else {})
        scope = {"function": self.function, "__name__": __name__, **_HELPERS}
        scope["present"] = _unwrapper(symbol, sql_type) if sql_type else None
        exec("\n    ".join([f"def wrapper({', '.join(parameters)}):", *self.lines]), scope)
        signature = result(*parameters.values())
        compiled = numba.njit(signature, no_cpython_wrapper=True, no_cfunc_wrapper=True)(
            scope["wrapper"]
        )
        return _bitcode.Routine(symbol, compiled, list(self.parameters.values()), result)


def _unwrapper(symbol: str, sql_type: str) -> Any:
    """For compiled code: a result that is known not to be None, if its type suits SQL's."""

    def present(_: Any, result: Any) -> Any:
        if result == types.none:
            kind = _TYPES[sql_type]
            return kind(result), lambda context, *_: context.get_constant_null(kind)
        given = types.unliteral(result.type if isinstance(result, types.Optional) else result)
        if not _holds(_TYPES[sql_type], given):
            raise InputError(f"{symbol} returns {given}, which is no {sql_type}")
        return given(given), lambda _context, _builder, _signature, args: args[0]

    return numba.extending.intrinsic(present)


def _holds(wanted: Any, given: Any) -> bool:
    """Whether a value keeps its meaning, but for its range or precision."""
    kinds = (types.Boolean, types.Integer, types.Float)
    own = [i for i, kind in enumerate(kinds) if isinstance(wanted, kind)]
    return isinstance(given, kinds[: own[0] + 1]) if own else bool(given == wanted)


def _null(flags: Any) -> bool:
    flags[_bitcode.IS_NULL] = 1
    return False


def _narrow(value: Any, least: int, greatest: int) -> Any:
    if value < least or (greatest < 2**63 - 1 and value > greatest):
        raise OverflowError
    return value


_HELPERS = {
    "decode": _numba_text.decode,
    "encode": _numba_text.encode,
    "null": numba.njit(_null),
    "narrow": numba.njit(_narrow),
    "view": numba.carray,
    "numpy": numpy,
}


def compile_function(
    name: str,
    function: _Function,
    parameters: Sequence[object] | None,
    returns: object,
    sees_nulls: bool,
) -> _native.Function:
    given = _parameters(function, parameters)
    sql_types, result = [_sql_type(each) for each in given], _result(function, returns)
    optional = [sees_nulls or _allows_none(each) for each in given]
    with _compiling(name):
        wrapper = _Wrapper(function)
        # Numba has no methods for a str that may be None, so each way has a call of its own.
        ways: list[tuple[list[str], list[str]]] = [([], [])]
        for sql_type, takes_none in zip(sql_types, optional, strict=True):
            value = wrapper.take_value(sql_type)
            is_null = wrapper.take(types.boolean) if any(optional) else "False"
            choices = [("True", f"(None if {is_null} else {value})" if takes_none else value)]
            if not takes_none:
                wrapper.lines.append(f"if {is_null}: return null(flags)")
            elif sql_type == "VARCHAR":
                choices = [(is_null, "None"), ("True", value)]
            ways = [([*ts, t], [*vs, v]) for ts, vs in ways for t, v in choices]
        for tests, values in ways:
            wrapper.lines.append(f"if {' and '.join(['True', *tests])}:")
            wrapper.give(f"function({', '.join(values)})", result, "    ")
        routine = wrapper.compile(name, result)
    code = _bitcode.link([routine], has_room="VARCHAR" in [*sql_types, result])
    return _native.Function(name, code, sql_types, result, any(optional))


class _State:
    """An aggregate's state: a number, or a tuple of them. Each has 8 bytes."""

    def __init__(self, initial: object) -> None:
        self.is_tuple = isinstance(initial, tuple)
        self.initial = initial if isinstance(initial, tuple) else (initial,)
        if not all(type(each) in (int, float) for each in self.initial):
            raise InputError(f"A state is an int, a float or a tuple of them, not {initial!r}")
        self.types = [types.int64 if type(each) is int else types.float64 for each in self.initial]

    def take(self, wrapper: _Wrapper) -> list[str]:
        """Its fields in memory."""
        address = wrapper.take(types.voidptr)
        count = len(self.types)
        return [f"view({address}, {count}, numpy.{kind})[{i}]" for i, kind in enumerate(self.types)]

    def value(self, fields: Sequence[object]) -> str:
        return f"({', '.join(map(str, fields))}{',' if self.is_tuple else ''})"

    def step(
        self, wrapper: _Wrapper, symbol: str, fields: list[str], *others: str
    ) -> _bitcode.Routine:
        """Has the function replace the state."""
        wrapper.lines.append(f"{self.value(fields)} = function({', '.join(others)})")
        routine = wrapper.compile(symbol, None)
        result = wrapper.function.nopython_signatures[0].return_type
        given = map(types.unliteral, result if self.is_tuple else [result])
        for own, initial, new in zip(self.types, self.initial, given, strict=True):
            if not _holds(own, new):
                raise InputError(f"{symbol} returns {new} for a field that starts as {initial!r}")
        return routine


def compile_aggregate(
    name: str,
    steps: tuple[_Function, _Function, _Function, _Function],
    parameters: Sequence[object] | None,
    returns: object,
) -> _native.Aggregate:
    init, update, merge, finish = steps
    sql_types = [_sql_type(each) for each in _parameters(update, parameters, skip=1)]
    result = _result(finish, returns)
    if "VARCHAR" in sql_types:
        raise UnsupportedError("An aggregate in Python cannot take text")
    state = _State(_plain(init)())
    with _compiling(name):
        first, row, other = (_Wrapper(step, may_fail=False) for step in (init, update, merge))
        routines = [state.step(first, f"{name}_init", state.take(first))]
        fields = state.take(row)
        routines.append(
            state.step(
                row, f"{name}_update", fields, state.value(fields), *map(row.take_value, sql_types)
            )
        )
        fields = state.take(other)
        routines.append(
            state.step(
                other, f"{name}_merge", fields, state.value(fields), state.value(state.take(other))
            )
        )
        last = _Wrapper(finish)
        last.give(f"function({state.value(state.take(last))})", result)
        routines.append(last.compile(f"{name}_finish", result))
    code = _bitcode.link(routines, has_room=result == "VARCHAR")
    return _native.Aggregate(name, code, sql_types, result, 8 * len(state.types))

"""`executemany`, which gives a plain INSERT many rows at a time."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from . import _native
from ._link import Link, statements_of
from ._parameters import to_parameters
from ._sql import NAMES, QUALIFIED_NAME
from .errors import ExecutionError, InputError, TransactionException, invalid

_MOST_VALUES = 1000
_FEWEST_ROWS = 8
_MARK = r"\s*(?:\?|\$[^\W\d]\w*)\s*"
_PLAIN_INSERT = re.compile(
    rf"(\s*insert\s+into\s+{QUALIFIED_NAME}\s*(?:\({NAMES}\))?\s*\bvalues)"
    rf"\s*\(({_MARK}(?:,{_MARK})*)\)\s*",
    re.IGNORECASE,
)
# A row of such a table may need an earlier one to be there when its statement begins.
_SELF_REFERENCES = "FROM duckdb_constraints() WHERE lower(referenced_table) = lower(table_name)"


def _in_order(values: Any, marks: list[str]) -> list[_native.Parameter]:
    """The values of one row. Where they do not fit the marks, the row alone will say how."""
    if isinstance(values, Mapping) and values.keys() == {mark[1:] for mark in marks}:
        return to_parameters([values[mark[1:]] for mark in marks])
    if not isinstance(values, Mapping) and set(marks) == {"?"}:
        parameters = to_parameters(values)
        if len(parameters) == len(marks):
            return parameters
    raise invalid("The values do not fit the parameters")


def _each(link: Link, statement: str, sets: Iterable[Any]) -> Iterator[_native.Rows]:
    return (link.execute(statement, to_parameters(values)) for values in sets)


def _together(link: Link, insert: re.Match[str], sets: Iterator[Any]) -> Iterator[_native.Rows]:
    marks = [mark.strip() for mark in insert[2].split(",")]
    row = f"({', '.join('?' * len(marks))})"
    while group := list(itertools.islice(sets, max(_MOST_VALUES // len(marks), 1))):
        try:
            parameters = [x for values in group for x in _in_order(values, marks)]
            yield link.execute(
                insert[1] + ", ".join([row] * len(group)),
                parameters,
                executor=_native.Executor.DUCKDB,
            )
        except (InputError, ExecutionError) as error:
            try:  # The rows before the one that fails are to stay, unless a transaction is over.
                yield from _each(link, insert[0], group)
            except TransactionException:
                raise error from None


def execute_many(link: Link, script: str, sets: Iterable[Any] | None) -> tuple[Any, int]:
    """The last outcome, if any, and how many rows changed in all, or -1."""
    if not isinstance(sets, Iterable) or isinstance(sets, str | bytes | Mapping):
        raise invalid("executemany takes a list of lists of parameters, one for each run")
    *earlier, statement = statements_of(script)
    for each in earlier:
        link.execute(each)
    # A row that is an iterator could not be read again after a failure.
    rest = (list(values) if isinstance(values, Iterator) else values for values in sets)
    first = list(itertools.islice(rest, _FEWEST_ROWS))
    insert = _PLAIN_INSERT.fullmatch(statement) if len(first) == _FEWEST_ROWS else None
    if insert and link.execute(_SELF_REFERENCES, executor=_native.Executor.DUCKDB).size == 0:
        outcomes = _together(link, insert, itertools.chain(first, rest))
    else:
        outcomes = _each(link, statement, itertools.chain(first, rest))
    last, changed = None, 0
    for last in outcomes:
        changed += max(last.rows_changed, 0)
    return last, -1 if last is not None and last.rows_changed < 0 else changed

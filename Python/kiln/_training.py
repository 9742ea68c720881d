"""A query's rows as tensors on its device: by column, as one matrix, and in minibatches."""

from __future__ import annotations

import random
import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from . import _native
from ._dlpack import ELEMENTS, Element, Tensor
from ._fetching import row_count
from ._link import Link, Tables, seconds_of, statements_of
from ._native import Delivery, Executor
from ._parameters import Parameters, to_parameters
from ._relation import new_name
from ._sql import quoted
from .errors import UnsupportedError, invalid

Nulls = Literal["error", "nan"]

_OWN_ELEMENTS = {
    **{each.sql_type: each for each in ELEMENTS.values() if each.bits != 16 or not each.is_float},
    "HUGEINT": ELEMENTS["int64"],
    "DECIMAL": ELEMENTS["float64"],
}
_NUMBERS = re.compile(r"(\w+)(?:\([\d,]+\))?(\[\d*\])?")


def element_of(dtype: Any) -> Element:
    """Of a name, or of a type of NumPy's, PyTorch's or JAX's."""
    name = str(getattr(dtype, "__name__", dtype)).rpartition(".")[2]
    if name not in ELEMENTS:
        raise invalid(f"Unknown dtype {dtype!r}: use one of {', '.join(ELEMENTS)}")
    return ELEMENTS[name]


class _Column:
    def __init__(self, name: str, sql_type: str) -> None:
        parts = _NUMBERS.fullmatch(sql_type)
        if parts is None or parts[1] not in _OWN_ELEMENTS:
            raise UnsupportedError(f"The column {name} is a {sql_type}, which no tensor can hold")
        self.name = name
        self.element = _OWN_ELEMENTS[parts[1]]
        self.brackets = parts[2] or ""

    def cast(self, position: int) -> str:
        """A boolean is a bit in Arrow, and a byte in a tensor."""
        types = [self.element.sql_type, *(["UTINYINT"] if self.element.name == "bool" else [])]
        casts = "".join(f"::{sql_type}{self.brackets}" for sql_type in types)
        return f"c{position}{casts} AS {quoted(self.name)}"


class TensorQuery:
    """Give its `columns` their types, `run` it, and then make tensors of them."""

    def __init__(
        self, link: Link, query: str, params: Parameters, nulls: Nulls, timeout: float | None
    ) -> None:
        if nulls not in ("error", "nan"):
            raise invalid(f'nulls must be "error" or "nan", not {nulls!r}')
        statements = statements_of(query)
        if len(statements) != 1:
            raise invalid(f"Tensors come from one query, not {len(statements)} statements")
        self._link, self._query, self._null_is_nan = link, statements[0], nulls == "nan"
        self._parameters, self._seconds = to_parameters(params), seconds_of(timeout)

        def describe(session: _native.Session, text: str, tables: Tables) -> Any:
            self._query, self._tables = text.removeprefix("DESCRIBE "), tables
            how = (Executor.DUCKDB, self._seconds, Delivery.WHOLE, link.progress)
            return session.execute(text, self._parameters, tables, *how)

        # A stream among the variables can be read only once, so the run keeps what this finds.
        rows = link.with_variables(describe, f"DESCRIBE {self._query}")
        self.columns = [_Column(row[0], row[1]) for row in rows.tuples(-1)]

    def position_of(self, name: str) -> int:
        names = [column.name for column in self.columns]
        if name not in names:
            raise invalid(f"The query has no column {name}, but {', '.join(names)}")
        if names.count(name) > 1:
            raise invalid(f"Two columns are named {name}; give one another name with AS")
        return names.index(name)

    def run(self) -> None:
        casts = ", ".join(column.cast(position) for position, column in enumerate(self.columns))
        aliases = ", ".join(f"c{position}" for position in range(len(self.columns)))
        query = f"SELECT {casts} FROM ({self._query}\n) AS tensors({aliases})"

        def execute(text: str, parameters: Any, tables: Tables, delivery: Delivery) -> Any:
            executor = Executor.NATIVE if delivery is Delivery.ON_DEVICE else Executor.DUCKDB
            return self._link.execute(text, parameters, tables, executor, self._seconds, delivery)

        self.rows: _native.DeviceRows
        try:
            self.rows = execute(query, self._parameters, self._tables, Delivery.ON_DEVICE)
        except UnsupportedError:  # DuckDB computes the rows, and Kiln puts them on the device.
            name, rows = new_name(), execute(query, self._parameters, self._tables, Delivery.WHOLE)
            self.rows = execute(f"FROM {name}", [], {name: rows.table()}, Delivery.ON_DEVICE)

    def matrix(
        self, positions: Sequence[int], seed: int | None = None, *, may_share: bool = True
    ) -> Tensor:
        element = self.columns[positions[0]].element
        null_is_nan = self._null_is_nan and element.is_float
        memory, *shape = self._link.maker.make(
            self.rows, positions, element.narrowing, null_is_nan, seed, may_share
        )
        return Tensor(tuple(shape), element, memory)

    def column(self, position: int, seed: int | None = None, *, may_share: bool = True) -> Tensor:
        """Of two dimensions only if it holds arrays or lists."""
        matrix = self.matrix([position], seed, may_share=may_share)
        shape = matrix.shape if self.columns[position].brackets else matrix.shape[:1]
        return Tensor(shape, matrix._element, matrix._memory)

    def convert(self, positions: Sequence[int], dtype: Any) -> None:
        element = element_of(dtype)
        if self._null_is_nan and not element.is_float:
            raise invalid(f'nulls="nan" needs a type of float, since {element.name} has no NaN')
        for position in positions:
            self.columns[position].element = element


def query_tensors(query: TensorQuery, dtype: Any) -> dict[str, Tensor]:
    positions = [query.position_of(column.name) for column in query.columns]
    if dtype is not None:
        query.convert(positions, dtype)
    query.run()
    return {query.columns[position].name: query.column(position) for position in positions}


def query_matrix(query: TensorQuery, dtype: Any) -> Tensor:
    positions = range(len(query.columns))
    query.convert(positions, dtype)
    query.run()
    return query.matrix(positions)


class Batches:
    """A query's rows in minibatches, on its device. Each loop over it is one epoch.

    It keeps the result, so the query runs once, and the connection may close.
    """

    def __init__(
        self,
        query: TensorQuery,
        size: int,
        labels: str | Sequence[str],
        dtype: Any,
        shuffle: bool,
        seed: int | None,
        drop_last: bool,
    ) -> None:
        self._size = row_count(size, "size")
        self._labels = list(map(query.position_of, [labels] if isinstance(labels, str) else labels))
        self._features = [i for i in range(len(query.columns)) if i not in self._labels]
        if not self._features:
            raise invalid("The query has no column besides its labels")
        query.convert(self._features, dtype)
        query.run()
        self._query = query
        self._orders = random.Random(seed) if shuffle else None
        self._end = len(query.rows) - (len(query.rows) % self._size if drop_last else 0)
        self._first: list[Tensor] | None = self._epoch()  # So that a bad value fails now.

    def _epoch(self) -> list[Tensor]:
        """The training may write to these, so none shares the result's memory."""
        seed = None if self._orders is None else self._orders.getrandbits(64)
        labels = [self._query.column(i, seed, may_share=False) for i in self._labels]
        return [self._query.matrix(self._features, seed, may_share=False), *labels]

    def __len__(self) -> int:
        return len(range(0, self._end, self._size))

    def __iter__(self) -> Iterator[Any]:
        """Gives each batch's matrix; with labels, a tuple of it and of them."""
        tensors, self._first = self._first or self._epoch(), None
        for first in range(0, self._end, self._size):
            batch = tuple(tensor._rows(first, self._size) for tensor in tensors)
            yield batch if self._labels else batch[0]

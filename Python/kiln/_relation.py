"""Queries that are built a step at a time, as with DuckDB's relational API."""

from __future__ import annotations

import functools
import itertools
import os
import re
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from . import _native, _sql
from ._display import Preview
from ._fetching import ALL, Description, Fetching, Row, describe, row_count
from ._link import Link, Tables
from ._native import Delivery
from ._sql import NAMES, literal, options_of, quoted
from .errors import invalid
from .sqltypes import NUMBER, SqlType

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

    from ._result import Result

Path = str | os.PathLike[str]
CSV_ALIASES = {
    "date_format": "dateformat",
    "decimal": "decimal_separator",
    "delimiter": "delim",
    "dtype": "types",
    "escapechar": "escape",
    "lineterminator": "new_line",
    "na_rep": "nullstr",
    "na_values": "nullstr",
    "quotechar": "quote",
    "sep": "delim",
    "skiprows": "skip",
    "timestamp_format": "timestampformat",
}
_JOINS = ("inner", "left", "right", "outer", "semi", "anti")
_MOST_COUNTED = 10_000

_numbers = itertools.count(1)


def new_name() -> str:
    return f"kiln_relation_{next(_numbers)}"


def _aggregate(function: str) -> Callable[..., Relation]:
    def method(
        self: Relation, expression: str, groups: str = "", *, projected_columns: str = ""
    ) -> Relation:
        arguments = expression.split(",") if re.fullmatch(NAMES, expression) else [expression]
        calls = (f"{function}({argument})" for argument in arguments)
        return self.aggregate(", ".join(filter(None, [projected_columns, *calls])), groups)

    method.__doc__ = f"`{function}` of an expression, or of each of several columns."
    return method


class Relation(Fetching):
    """A query that runs whenever its rows are asked for. Expressions are SQL's text."""

    def __init__(self, link: Link, source: str, tables: Tables, alias: str) -> None:
        """`source` is what may follow FROM, and `tables` the rows in memory that it names."""
        self._link, self._source, self._tables, self.alias = link, source, tables, alias
        self._conditions: tuple[str, ...] = ()
        self._open: _native.Rows | None = None

    def _select(self, columns: str = "*", rest: str = "") -> str:
        """A new line follows each expression, which may end in a comment."""
        where = " AND ".join(f"({condition}\n)" for condition in self._conditions)
        return f"SELECT {columns}\nFROM {self._source}{where and f' WHERE {where}'}{rest}"

    def _over(self, query: str, other: Relation | None = None, alias: str = "") -> Relation:
        alias = alias or self.alias
        return Relation(self._link, f"({query}\n) AS {quoted(alias)}", self._with(other), alias)

    def _with(self, other: Relation | None) -> Tables:
        if other is None:
            return self._tables
        if not isinstance(other, Relation) or other._link is not self._link:
            raise invalid("A relation can only be combined with another of its connection")
        return {**self._tables, **other._tables}

    def _run(self, statement: str, delivery: Delivery = Delivery.WHOLE) -> _native.Rows:
        rows: _native.Rows = self._link.execute(statement, (), self._tables, delivery=delivery)
        return rows

    def _query_in(self, link: Link) -> tuple[str | None, Tables]:
        return (self._select(), self._tables) if link is self._link else (None, {})

    def _as_table(self) -> _native.Table:
        return self._whole().peek(ALL).table()

    def _whole(self) -> _native.Rows:
        return self._run(self._select(), Delivery.STREAM)

    def _cursor(self) -> _native.Rows:
        if self._open is None:
            self._open = self._whole()
        return self._open

    @functools.cached_property
    def description(self) -> Description:
        """For each column its name and type, as in PEP 249."""
        rows = self._run(f"DESCRIBE {self._select()}")
        return describe(rows.values(0, False), rows.values(1, False))

    @property
    def columns(self) -> list[str]:
        return [column[0] for column in self.description]

    @property
    def types(self) -> list[SqlType]:
        return [column[1] for column in self.description]

    dtypes = types

    def __len__(self) -> int:
        return int(self._run(self._select("count(*)")).tuples(1)[0][0])

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), len(self.description)

    def __contains__(self, column: object) -> bool:
        return column in self.columns

    def __getitem__(self, column: str) -> Relation:
        return self.project(quoted(column))

    if not TYPE_CHECKING:  # A checker would take any misspelt method for a column.

        def __getattr__(self, column: str) -> Relation:
            if column.startswith("_") or column not in self:
                raise AttributeError(f"The relation has no attribute or column {column!r}")
            return self[column]

    def __iter__(self) -> Iterator[Row]:
        rows = self._whole()
        return itertools.chain.from_iterable(iter(lambda: rows.tuples(1024), []))

    def execute(self) -> Relation:
        """Makes the next fetch begin at the first row."""
        self._open = None
        return self

    def fetchall(self) -> list[Row]:
        """The rows that `fetchone` and `fetchmany` have left. The next fetch begins anew."""
        rows, self._open = self._open, None
        return (rows or self._whole()).tuples(ALL)

    def arrow(self) -> pyarrow.Table:
        """The rows as an Arrow table, without a copy. A HUGEINT is a decimal128(38, 0)."""
        from ._values import to_arrow

        return to_arrow(self._whole().peek(ALL), exact=True)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.arrow().__arrow_c_stream__(requested_schema)

    def pandas(self) -> pandas.DataFrame:
        """A pandas data frame in which, unlike in `df`, sums and decimals stay exact."""
        from ._values import to_exact_pandas

        return to_exact_pandas(self._whole().peek(ALL))

    def polars(self) -> polars.DataFrame:
        """A Polars data frame in which, unlike in `pl`, sums are integers and ENUMs `Enum`s."""
        from ._values import to_polars

        return to_polars(self._whole().peek(ALL), exact=True)

    def _preview(self, most_rows: int = 20) -> Preview:
        most = max(_MOST_COUNTED, most_rows)
        rows = self._run(self._select(rest=f" LIMIT {most + 1}"))
        return Preview.of(rows.peek(most), most_rows, has_more=rows.size > most)

    def show(self, *, max_rows: int | None = None, max_width: int | None = None) -> None:
        """Prints the first and last rows. No column is left out, whatever `max_width` says."""
        print(self if max_rows is None else self._preview(row_count(max_rows, "max_rows")).text())

    def __repr__(self) -> str:
        return self._preview().text()

    def _repr_html_(self) -> str | None:
        return self._preview().html()

    def sql_query(self) -> str:
        return self._select()

    def explain(self, type: str = "standard") -> str:
        """Kiln's plan; with "analyze", the rows and times of a run too."""
        return self._link.explain(self._select(), [], type.lower() == "analyze", self._tables)

    def set_alias(self, alias: str) -> Relation:
        return self._over(self._select(), alias=alias)

    def filter(self, filter_expr: str) -> Relation:
        fewer = Relation(self._link, self._source, self._tables, self.alias)
        fewer._conditions = (*self._conditions, filter_expr)
        return fewer

    def project(self, *expressions: str) -> Relation:
        return self._over(self._select(", ".join(expressions)))

    select = project

    def aggregate(self, aggr_expr: str, group_expr: str = "") -> Relation:
        """Groups by `group_expr`, or else by the expressions that are no aggregates."""
        return self._over(self._select(aggr_expr, f" GROUP BY {group_expr or 'ALL'}"))

    count = _aggregate("count")
    sum = _aggregate("sum")
    min = _aggregate("min")
    max = _aggregate("max")
    avg = mean = _aggregate("avg")
    median = _aggregate("median")
    std = stddev = _aggregate("stddev_samp")

    def order(self, *order_expr: str) -> Relation:
        return self._over(self._select(rest=f" ORDER BY {', '.join(order_expr)}"))

    sort = order

    def limit(self, n: int, offset: int = 0) -> Relation:
        rest = f" LIMIT {row_count(n, 'n', least=0)} OFFSET {row_count(offset, 'offset', least=0)}"
        return self._over(self._select(rest=rest))

    def distinct(self) -> Relation:
        return self._over(self._select("DISTINCT *"))

    def unique(self, unique_aggr: str) -> Relation:
        return self.project(unique_aggr).distinct()

    def describe(self) -> Relation:
        """The count, mean, deviation, least, greatest and median of each column."""
        names = ["count", "mean", "stddev", "min", "max", "median"]
        columns = [f"unnest({literal(names)}) AS aggr"]
        for name, sql_type in zip(map(quoted, self.columns), self.types, strict=True):
            known, kind = (
                (names, "DOUBLE") if sql_type == NUMBER else (["count", "min", "max"], "TEXT")
            )
            values = (f"{each}({name})::{kind}" if each in known else "NULL" for each in names)
            columns.append(f"unnest([{', '.join(values)}]) AS {name}")
        return self.project(*columns)

    def _joined(self, how: str, other: Relation, condition: str) -> Relation:
        tables = self._with(other)
        left, right = (x.set_alias(x.alias) if x._conditions else x for x in (self, other))
        source = f"({left._source} {how} JOIN {right._source} {condition})"
        return Relation(self._link, source, tables, new_name())

    def join(self, other_rel: Relation, condition: str, how: str = "inner") -> Relation:
        """`condition` may also be the names of columns that both have."""
        if how.lower() not in _JOINS:
            raise invalid(f"Unknown join {how!r}: use one of {', '.join(_JOINS)}")
        is_names = re.fullmatch(NAMES, condition) and condition.lower() not in ("true", "false")
        clause = f"{'USING' if is_names else 'ON'} ({condition}\n)"
        return self._joined("FULL" if how.lower() == "outer" else how, other_rel, clause)

    def cross(self, other_rel: Relation) -> Relation:
        return self._joined("CROSS", other_rel, "")

    def _combined(self, operation: str, other: Relation) -> Relation:
        self._with(other)
        return self._over(f"{self._select()} {operation} ALL {other._select()}", other)

    def union(self, union_rel: Relation) -> Relation:
        """Like `except_` and `intersect`, it keeps duplicates."""
        return self._combined("UNION", union_rel)

    def except_(self, other_rel: Relation) -> Relation:
        return self._combined("EXCEPT", other_rel)

    def intersect(self, other_rel: Relation) -> Relation:
        return self._combined("INTERSECT", other_rel)

    def query(self, virtual_table_name: str, sql_query: str) -> Result:
        """Runs a statement in which this relation has that name."""
        from ._result import Result

        statement, tables = self._link.with_query(sql_query, virtual_table_name, self)
        return Result(self._link.execute(statement, (), tables), self._link)

    def create(self, table_name: str) -> None:
        self._run(f"CREATE TABLE {_sql.table_name(table_name)} AS {self._select()}")

    to_table = create

    def insert_into(self, table_name: str) -> None:
        self._run(f"INSERT INTO {_sql.table_name(table_name)} {self._select()}")

    def create_view(self, view_name: str, replace: bool = True) -> Relation:
        """One over rows in memory is a registered table."""
        if self._tables:
            self._link.register(view_name, self._as_table())
        else:
            create = "CREATE OR REPLACE" if replace else "CREATE"
            self._run(f"{create} VIEW {_sql.table_name(view_name)} AS {self._select()}")
        return self

    to_view = create_view

    def _copy(self, path: Path, options: dict[str, Any]) -> None:
        def spelled(name: str, value: Any) -> str:
            if name == "partition_by":
                return f"({', '.join(map(quoted, [value] if isinstance(value, str) else value))})"
            return literal(value)

        if options.pop("overwrite", False):
            options["overwrite_or_ignore"] = True
        listed = ", ".join(f"{name} {spelled(name, value)}" for name, value in options.items())
        self._run(f"COPY ({self._select()}) TO {literal(path)} ({listed})")

    def write_csv(self, file_name: Path, **options: Any) -> None:
        """The options are those of SQL's COPY, or have their names in pandas, as `sep` does."""
        self._copy(file_name, {**options_of(options, CSV_ALIASES), "format": "csv"})

    to_csv = write_csv

    def write_parquet(self, file_name: Path, **options: Any) -> None:
        """The options are those of SQL's COPY."""
        self._copy(file_name, {**options_of(options, {}), "format": "parquet"})

    to_parquet = write_parquet

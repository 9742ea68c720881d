"""The calls of a connection that begin a relation."""

from collections.abc import Mapping, Sequence
from typing import Any

from ._link import Link, Tables
from ._parameters import to_parameters
from ._relation import CSV_ALIASES, Path, Relation, new_name
from ._result import Result
from ._sql import literal, options_of, quoted, table_name
from ._tables import to_table

Paths = Path | Sequence[Path]


class Sources:
    _link: Link

    def _relation(self, source: str, alias: str, tables: Tables | None = None) -> Relation:
        relation = Relation(self._link, f"{source} AS {quoted(alias)}", tables or {}, alias)
        _ = relation.description  # So that a missing table or file fails now.
        return relation

    def table(self, name: str) -> Relation:
        """A table or a view, to build a query on."""
        qualified = table_name(name)
        return self._relation(qualified, qualified.rpartition('"."')[2].strip('"'))

    view = table

    def from_df(self, data: Any) -> Relation:
        """Whatever `register` takes but a path, to build a query on."""
        name = new_name()
        return self._relation(name, name, {name: to_table(data)})

    from_arrow = from_df

    def values(self, values: Sequence[Any]) -> Result:
        """One row, to build a query on or to insert."""
        row = f"VALUES ({', '.join('?' * len(values))})"
        return Result(self._link.execute(row, to_parameters(values)), self._link)

    def _read(self, function: str, paths: Paths, options: Mapping[str, Any]) -> Relation:
        arguments = [literal(paths), *(f"{k} = {literal(value)}" for k, value in options.items())]
        return self._relation(f"{function}({', '.join(arguments)})", new_name())

    def read_parquet(self, /, file_glob: Paths, **options: Any) -> Relation:
        """Files, to build a query on. The options are those of the function in SQL."""
        return self._read("read_parquet", file_glob, options_of(options, {}))

    from_parquet = read_parquet

    def read_json(self, /, path_or_buffer: Paths, **options: Any) -> Relation:
        return self._read("read_json", path_or_buffer, options_of(options, {}))

    def read_csv(self, /, path_or_buffer: Paths, **options: Any) -> Relation:
        """An option may also have its name in pandas, as `sep` does."""
        if type(options.get("header")) is int and options["header"] == 0:
            options["header"] = True  # As in pandas, it is the number of the header's line.
        return self._read("read_csv", path_or_buffer, options_of(options, CSV_ALIASES))

    from_csv_auto = read_csv

#!/usr/bin/env python3
"""Has DataFusion plan each query as Substrait and Kiln run that, with DataFusion's answer.

Then it times the plan beside Kiln's own SQL, both hot. DATA holds a Parquet file or folder for each
table, and QUERIES a .sql file for each query.
"""

import argparse
import functools
import re
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import checking
import kiln
import pyarrow.feather

_LAST_ORDER = re.compile(r"(?is)(.*\bORDER\s+BY\b.*?)(\s+LIMIT\s+\d+)?\s*;?\s*")


def _rows(table: Any) -> list[tuple[Any, ...]]:
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def _without_ties(sql: str, columns: int) -> str:
    """The query with every column after its own sort keys, so that it has one right answer."""
    positions = ", ".join(str(number + 1) for number in range(columns))
    match = _LAST_ORDER.fullmatch(sql)
    if match is None or match[1].count("(") != match[1].count(")"):
        return sql
    return f"{match[1]}, {positions}{match[2] or ''}"


def _hot_ms(runs: Sequence[Callable[[], object]], repeats: int) -> list[float]:
    """The median of each. They take turns, so that a busy machine slows them alike."""
    times: list[list[float]] = [[] for _ in runs]
    for _ in range(2 * repeats):  # The first half loads, compiles and tunes.
        for run, taken in zip(runs, times, strict=True):
            start = time.perf_counter()
            run()
            taken.append(1000 * (time.perf_counter() - start))
    return [statistics.median(taken[repeats:]) for taken in times]


class Producer:
    """Keeps DataFusion's plans and answers in a folder, and needs it only for those not there."""

    def __init__(self, tables: list[Path], folder: Path) -> None:
        self.tables = tables
        self.folder = folder

    @functools.cached_property
    def context(self) -> Any:
        import datafusion

        context = datafusion.SessionContext()
        for path in self.tables:
            context.register_parquet(path.stem, path)
        return context

    def produce(self, name: str, sql: str) -> tuple[list[bytes], Any]:
        """The plan as binary and as JSON, and the answer."""
        binary, json, answer = (self.folder / f"{name}.{end}" for end in ("pb", "json", "arrow"))
        if not answer.exists():
            from datafusion.substrait import Serde

            plan = Serde.serialize_to_plan(sql, self.context)
            binary.write_bytes(plan.encode())
            json.write_text(plan.to_json())
            pyarrow.feather.write_feather(self.context.sql(sql).to_arrow_table(), answer)
        return [binary.read_bytes(), json.read_bytes()], pyarrow.feather.read_table(answer)


class Comparison:
    def __init__(self, arguments: argparse.Namespace, folder: Path) -> None:
        tables = [x for x in arguments.data.iterdir() if x.is_dir() or x.suffix == ".parquet"]
        self.producer = Producer(tables, folder)
        self.keeps_plans = arguments.plans is not None
        self.repeats: int = arguments.repeats
        self.db = kiln.connect(target=arguments.target)
        for path in tables:
            self.db.register(path.stem, path)
        self.times: list[list[float]] = []
        self.left_out: list[str] = []

    def difference(self, plans: list[bytes], expected: Any) -> str | None:
        for plan in plans:
            actual = self.db.substrait(plan, executor="strict").arrow()
            if actual.column_names != expected.column_names:
                return f"the columns are {actual.column_names}, not {expected.column_names}"
            if problem := checking.first_difference(
                _rows(actual), _rows(expected), checking.same_value
            ):
                return problem
        return None

    def check(self, file: Path) -> str | None:
        sql = file.read_text()
        try:
            plans, expected = self.producer.produce(file.stem, sql)
        except (ImportError, OSError):
            raise
        except Exception as error:  # DataFusion's errors have no class of their own.
            self.left_out.append(f"{file.stem} is left out, since DataFusion fails: {error}")
            return None
        try:
            problem = self.difference(plans, expected)
            total = _without_ties(sql, expected.num_columns)
            if total != sql and (problem or self.keeps_plans):  # Another device may break ties.
                untied = self.producer.produce(f"{file.stem}-untied", total)
                if problem:
                    print(f"{file.stem}: compared with its ties in order")
                    problem = self.difference(*untied)
        except kiln.Error as error:
            return str(error)
        if problem is None and self.repeats:
            runs = [lambda: self.db.substrait(plans[0]), lambda: self.db.sql(sql)]
            self.times.append(_hot_ms(runs, self.repeats))
            print("{}: Substrait {:.2f} ms, SQL {:.2f} ms".format(file.stem, *self.times[-1]))
        return problem

    def sum_up(self) -> None:
        for line in self.left_out:
            print(line)
        if self.times:
            plans, sql = map(sum, zip(*self.times, strict=True))
            print(f"Hot total: Substrait {plans:.1f} ms, SQL {sql:.1f} ms, ratio {plans / sql:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("queries", type=Path)
    parser.add_argument("--repeats", type=int, default=7, help="timed runs; 0 only compares")
    parser.add_argument(
        "--plans",
        type=Path,
        help="keeps the plans and answers of these inputs, for a machine without DataFusion",
    )
    checking.add_options(parser)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.plans or Path(temporary)
        folder.mkdir(parents=True, exist_ok=True)
        comparison = Comparison(arguments, folder)
        print(f"Kiln runs on {comparison.db.device}")
        try:
            checking.check_each(arguments.queries, arguments.only, comparison.check)
        finally:
            comparison.sum_up()


if __name__ == "__main__":
    main()

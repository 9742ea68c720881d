#!/usr/bin/env python3
"""Has DataFusion plan each query as Substrait and Kiln run that, with DataFusion's answer.

Then it times the plan beside Kiln's own SQL, both hot. DATA holds a Parquet file or folder for each
table, and QUERIES a .sql file for each query.
"""

import argparse
import math
import re
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import checking
import datafusion
import datafusion.substrait
import kiln

_LAST_ORDER = re.compile(r"(?is)(.*\bORDER\s+BY\b.*?)(\s+LIMIT\s+\d+)?\s*;?\s*")


def _rows(table: Any) -> list[tuple[Any, ...]]:
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def _same(actual: Any, expected: Any) -> bool:
    """Only floats may differ, since they are summed in another order."""
    if isinstance(actual, float) and isinstance(expected, float):
        both_nan = math.isnan(actual) and math.isnan(expected)
        return both_nan or math.isclose(actual, expected, rel_tol=1e-9)
    return type(actual) is type(expected) and bool(actual == expected)


def _without_ties(sql: str, columns: int) -> str:
    """The query with every column after its own sort keys, so that it has one right answer."""
    positions = ", ".join(str(number + 1) for number in range(columns))
    match = _LAST_ORDER.fullmatch(sql)
    if match is None or match[1].count("(") != match[1].count(")"):
        return sql
    return f"{match[1]}, {positions}{match[2] or ''}"


def _hot_ms(runs: list[Callable[[], object]], repeats: int) -> list[float]:
    """The median of each. They take turns, so that a busy machine slows them alike."""
    times: list[list[float]] = [[] for _ in runs]
    for _ in range(2 * repeats):  # The first half loads, compiles and tunes.
        for run, taken in zip(runs, times, strict=True):
            start = time.perf_counter()
            run()
            taken.append(1000 * (time.perf_counter() - start))
    return [statistics.median(taken[repeats:]) for taken in times]


class Comparison:
    def __init__(self, arguments: argparse.Namespace) -> None:
        self.repeats: int = arguments.repeats
        self.theirs = datafusion.SessionContext()
        self.ours = kiln.connect(target=arguments.target)
        self.times: list[list[float]] = []
        for path in sorted(arguments.data.iterdir()):
            if path.is_dir() or path.suffix == ".parquet":
                self.theirs.register_parquet(path.stem, path)
                self.ours.register(path.stem, path)

    def plan(self, sql: str) -> datafusion.substrait.Plan:
        return datafusion.substrait.Serde.serialize_to_plan(sql, self.theirs)

    def difference(self, sql: str) -> str | None:
        plan = self.plan(sql)
        expected = self.theirs.sql(sql).to_arrow_table()
        for form in (plan.encode(), plan.to_json()):
            actual = self.ours.substrait(form, executor="strict").arrow()
            if actual.column_names != expected.column_names:
                return f"the columns are {actual.column_names}, not {expected.column_names}"
            if problem := checking.first_difference(_rows(actual), _rows(expected), _same):
                return problem
        return None

    def check(self, file: Path) -> str | None:
        sql = file.read_text()
        try:
            plan = self.plan(sql).encode()
            columns = len(self.theirs.sql(sql).schema())
        except Exception as error:  # DataFusion's errors have no class of their own.
            print(f"{file.stem}: left out, as DataFusion cannot produce it: {error}")
            return None
        try:
            problem = self.difference(sql)
            if problem and (total := _without_ties(sql, columns)) != sql:
                problem = self.difference(total)
                print(f"{file.stem}: compared with its ties in order")
        except kiln.Error as error:
            return str(error)
        if problem is None and self.repeats:
            runs = [lambda: self.ours.substrait(plan), lambda: self.ours.sql(sql)]
            self.times.append(_hot_ms(runs, self.repeats))
            print("{}: Substrait {:.2f} ms, SQL {:.2f} ms".format(file.stem, *self.times[-1]))
        return problem


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("queries", type=Path)
    parser.add_argument("--repeats", type=int, default=7, help="timed runs; 0 only compares")
    checking.add_options(parser)
    arguments = parser.parse_args()
    comparison = Comparison(arguments)
    print(f"DataFusion {datafusion.__version__}, and Kiln on {comparison.ours.device}")
    try:
        checking.check_each(arguments.queries, arguments.only, comparison.check)
    finally:
        if comparison.times:
            plans, sql = map(sum, zip(*comparison.times, strict=True))
            print(f"Hot total: Substrait {plans:.1f} ms, SQL {sql:.1f} ms, ratio {plans / sql:.2f}")
        sys.stdout.flush()


if __name__ == "__main__":
    main()

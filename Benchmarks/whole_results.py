#!/usr/bin/env python3
"""Times a workload's whole results in Python, beside Polars and DuckDB.

Each query's last line reduces its `result` to a few rows. Here `result` itself is fetched, from
tables in memory, and that line only serves to compare the answers. A time is the median of the runs
after a first one.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import checking
import duckdb
import kiln
import polars

Engine = Callable[[str], Any]


def _engines(data: Path, target: str) -> dict[str, Engine]:
    ours, theirs, frames = kiln.connect(target=target), duckdb.connect(), polars.SQLContext()
    for table in sorted(data.iterdir()):
        files = str(table / "*.parquet")
        ours.register(table.name, files)
        theirs.read_parquet(files).create(table.name)
        frames.register(table.name, polars.read_parquet(files).rechunk())
    return {
        "Kiln": lambda sql: ours.execute(sql).to_arrow_table(),
        "Polars": lambda sql: frames.execute(sql).collect(),
        "DuckDB": lambda sql: theirs.execute(sql).to_arrow_table(),
    }


def _measure(engine: Engine, query: str, runs: int) -> tuple[float, checking.Rows]:
    definition, summary = query.strip().rsplit("\n", 1)
    times = []
    for _ in range(1 + runs):
        result = None  # Frees the one before.
        start = time.perf_counter()
        result = engine(f"{definition} SELECT * FROM result")
        times.append((time.perf_counter() - start) * 1000)
    with duckdb.connect() as judge:
        answer = judge.register("result", result).execute(summary).fetchall()
    return statistics.median(times[1:]), answer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="from generate.py")
    parser.add_argument("queries", type=Path, help="such as Benchmarks/Unsorted/queries")
    parser.add_argument("--runs", type=int, default=5)
    checking.add_options(parser)
    options = parser.parse_args()
    engines = _engines(options.data, options.target)

    def check(file: Path) -> str | None:
        engines["Kiln"](file.read_text())  # Loads the columns; a result alone would stream past.
        outcomes = {x: _measure(engines[x], file.read_text(), options.runs) for x in engines}
        ours, *others = (ms for ms, _ in outcomes.values())
        times = "".join(f"{name} {ms:8,.1f} ms  " for name, (ms, _) in outcomes.items())
        print(f"{times}{min(others) / ours:5.1f} times  ", end="")
        return checking.first_difference(
            outcomes["Kiln"][1], outcomes["DuckDB"][1], checking.same_value
        )

    checking.check_each(options.queries, options.only, check)


if __name__ == "__main__":
    main()

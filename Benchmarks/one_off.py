#!/usr/bin/env python3
"""Times whole processes that run queries once over Parquet files: `kiln sql`, and DuckDB.

DuckDB is the library that Kiln uses, called from a Python whose own start and exit are not counted.
"""

import argparse
import collections
import ctypes
import json
import math
import statistics
import subprocess
import sys
import time
from pathlib import Path

import checking
import programs

Rows = list[list[str]]


def _duckdb_library() -> Path:
    installed = Path(programs.find("kiln")).parents[1] / "lib/kiln/libduckdb.so"
    return installed if installed.exists() else Path(sys.prefix, "lib/libduckdb.so")


def _be_duckdb(library: str, statements: list[str]) -> None:
    """Prints the seconds that they took, and the rows of each query."""
    start = time.perf_counter()
    duckdb = ctypes.CDLL(library)
    duckdb.duckdb_value_varchar.restype = ctypes.c_char_p
    database, connection = ctypes.c_void_p(), ctypes.c_void_p()
    duckdb.duckdb_open(None, ctypes.byref(database))
    duckdb.duckdb_connect(database, ctypes.byref(connection))
    results = []
    for sql in statements:
        results.append((ctypes.c_uint64 * 8)())
        if duckdb.duckdb_query(connection, sql.encode(), results[-1]) != 0:
            sys.exit(f"DuckDB cannot run {sql}")
    seconds = time.perf_counter() - start

    def cell(result: object, column: int, row: int) -> str:
        text = duckdb.duckdb_value_varchar(result, ctypes.c_uint64(column), ctypes.c_uint64(row))
        return "NULL" if text is None else str(text.decode())

    tables = [
        [
            [cell(result, column, row) for column in range(duckdb.duckdb_column_count(result))]
            for row in range(duckdb.duckdb_row_count(result))
        ]
        for sql, result in zip(statements, results, strict=True)
        if not sql.startswith("CREATE VIEW")
    ]
    json.dump([seconds, tables], sys.stdout)


def _run_duckdb(data: Path, queries: list[str]) -> tuple[float, list[Rows]]:
    views = [f"CREATE VIEW {file.stem} AS FROM '{file}'" for file in sorted(data.glob("*.parquet"))]
    command = [sys.executable, __file__, "--be-duckdb", str(_duckdb_library()), *views, *queries]
    seconds, tables = json.loads(subprocess.check_output(command))
    return seconds, tables


def _run_kiln(data: Path, queries: list[str], target: str) -> tuple[float, Rows]:
    start = time.perf_counter()
    done = programs.kiln_sql(
        "--no-fallback", "--target", target, "--data", data, ";\n".join(queries)
    )
    seconds = time.perf_counter() - start
    if done.returncode != 0:
        sys.exit(programs.describe_failure(done))
    return seconds, programs.parse_csv(done.stdout)


def _same(ours: str, theirs: str) -> bool:
    try:
        return ours == theirs or math.isclose(float(ours), float(theirs), rel_tol=1e-9)
    except ValueError:
        return False


def _check(printed: Rows, tables: list[Rows]) -> None:
    """Rows that tie may come in any order, so both sides are sorted."""
    for expected in tables:
        rows, printed = printed[1 : len(expected) + 1], printed[len(expected) + 1 :]
        if difference := checking.first_difference(sorted(rows), sorted(expected), _same):
            sys.exit(f"Kiln and DuckDB disagree: {difference}")
    if printed:
        sys.exit("Kiln printed more rows than DuckDB")


def _compare(data: Path, queries: list[str], targets: list[str], runs: int) -> dict[str, float]:
    """The median seconds of DuckDB and of each target."""
    times: dict[str, list[float]] = {name: [] for name in ["DuckDB", *targets]}
    for _ in range(runs):
        seconds, tables = _run_duckdb(data, queries)
        times["DuckDB"].append(seconds)
        for target in targets:
            seconds, printed = _run_kiln(data, queries, target)
            _check(printed, tables)
            times[target].append(seconds)
    return {name: statistics.median(each) for name, each in times.items()}


def _report(label: str, seconds: dict[str, float]) -> None:
    baseline = seconds["DuckDB"]
    parts = [f"{name} {1000 * x:6.0f} ms ({x / baseline:.2f})" for name, x in seconds.items()]
    print(f"{label:8}", "   ".join(parts), flush=True)


def main() -> None:
    if sys.argv[1:2] == ["--be-duckdb"]:
        return _be_duckdb(sys.argv[2], sys.argv[3:])
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with a Parquet file for each table")
    parser.add_argument("queries", type=Path, nargs="+", help=".sql files, all run by one process")
    parser.add_argument("--each", action="store_true", help="run each in a process of its own")
    parser.add_argument("--targets", default="auto", help="such as auto,cpu,gpu")
    parser.add_argument("--runs", type=int, default=5, help="the median counts")
    arguments = parser.parse_args()

    total: dict[str, float] = collections.defaultdict(float)
    for files in [[file] for file in arguments.queries] if arguments.each else [arguments.queries]:
        queries = [file.read_text().strip().rstrip(";") for file in files]
        seconds = _compare(arguments.data, queries, arguments.targets.split(","), arguments.runs)
        for name, each in seconds.items():
            total[name] += each
        if arguments.each:
            _report(files[0].stem, seconds)
    _report("total", total)


if __name__ == "__main__":
    main()

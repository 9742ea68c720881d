#!/usr/bin/env python3
"""Runs a folder of queries in stock DuckDB with and without Kiln's extension, and compares.

DATA holds a Parquet file, or a folder of them, for each table. A time runs from the text of a query
to its last row as Arrow; the hot one is the median of the later runs. Answers are compared in
order, and failing that as sets if the query leaves ties open. A query whose first line is
`-- random` needs only the same number of rows. The status is 0 if every answer is DuckDB's.
"""

import argparse
import math
import statistics
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
import kiln.duckdb

SETTLING_RUNS = 2  # Kiln tunes a query that repeats.


@dataclass
class Outcome:
    first_ms: float
    hot_ms: float
    answers: list[Any]  # Those of the first and the last run.


def open_tables(connection: Any, options: argparse.Namespace) -> Any:
    connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
    for setting in options.set:
        connection.execute(f"SET {setting}")
    for path in sorted(options.data.resolve().iterdir()):
        if path.is_dir() or path.suffix == ".parquet":
            name = path.stem.replace('"', '""')
            files = str(path / "*.parquet" if path.is_dir() else path).replace("'", "''")
            kind = "TABLE" if options.stored else "VIEW"
            connection.execute(f"CREATE {kind} \"{name}\" AS FROM read_parquet('{files}')")
    return connection


def timed(connection: Any, query: str) -> tuple[float, Any]:
    began = time.perf_counter()
    try:
        rows = connection.sql(query).to_arrow_table()
    except duckdb.Error as error:
        rows = str(error).partition("\n")[0]
    return 1000 * (time.perf_counter() - began), rows


def measure(connection: Any, queries: dict[str, str], runs: int, settle: int) -> dict[str, Outcome]:
    first = {name: timed(connection, query) for name, query in queries.items()}
    outcomes = {}
    for name, query in queries.items():
        later = [timed(connection, query) for _ in range(settle + runs)][settle:]
        hot_ms = statistics.median(ms for ms, _ in later)
        outcomes[name] = Outcome(first[name][0], hot_ms, [first[name][1], later[-1][1]])
    return outcomes


def where_it_runs(connection: Any, query: str) -> tuple[str, str]:
    """Whether Kiln runs all, a part or none of it; and the device, or the first reason."""
    if isinstance(timed(connection, query)[1], str):
        return "none", "it fails"
    log = connection.execute(
        "SELECT engine, coalesce(device, reason) FROM kiln_log()"
        " QUALIFY statement = max(statement) OVER ()"
    ).fetchall()
    engines = {engine for engine, _ in log}
    share = "all" if engines == {"kiln"} else "part" if "kiln" in engines else "none"
    return share, log[0][1] if log else ""


def same(got: Any, want: Any) -> bool:
    if isinstance(want, float) and isinstance(got, float):
        both_nan = math.isnan(got) and math.isnan(want)
        return both_nan or math.isclose(got, want, rel_tol=1e-9, abs_tol=1e-12)
    if isinstance(want, dict) and isinstance(got, dict):
        return same(list(got.items()), list(want.items()))
    if isinstance(want, list | tuple) and isinstance(got, list | tuple):
        return len(got) == len(want) and all(map(same, got, want))
    return bool(got == want)


def rows_of(table: Any) -> list[tuple[Any, ...]]:
    return list(zip(*(column.to_pylist() for column in table.columns), strict=True))


def verdict(got: Any, want: Any, query: str) -> str:
    if isinstance(got, str) or isinstance(want, str):
        is_same = isinstance(got, str) and isinstance(want, str) and got == want
        return f"same error: {got}" if is_same else f"WRONG: {got!s:.100}, not {want!s:.100}"
    if got.schema != want.schema:
        return "WRONG: other names or types"
    if len(got) != len(want):
        return f"WRONG: {len(got)} rows, not {len(want)}"
    if query.startswith("-- random") or got.equals(want) or same(rows_of(got), rows_of(want)):
        return "same"

    def rounded(row: tuple[Any, ...]) -> str:
        return repr([f"{value:.6g}" if isinstance(value, float) else value for value in row])

    pairs = zip(sorted(rows_of(got), key=rounded), sorted(rows_of(want), key=rounded), strict=True)
    return next((f"WRONG: {g}, not {w}" for g, w in pairs if not same(g, w)), "same, other order")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("queries", type=Path, metavar="QUERIES", help="a folder of .sql files")
    parser.add_argument("--target", default="auto", help="as in kiln sql")
    parser.add_argument("--stored", action="store_true", help="copy the files into DuckDB's tables")
    parser.add_argument("--only", default="*", metavar="PATTERNS", help="such as q01,q06 or '1*'")
    parser.add_argument("--runs", type=int, default=5, help="hot runs (5)")
    parser.add_argument(
        "--set", action="append", default=[], metavar="NAME=VALUE", help="a setting of both"
    )
    options = parser.parse_args()
    patterns = options.only.split(",")
    files = sorted({file for each in patterns for file in options.queries.glob(f"{each}.sql")})
    if not files or not options.data.is_dir() or options.runs < 1:
        parser.error("needs a folder DATA, .sql files in QUERIES, and one hot run or more")
    queries = {file.stem: file.read_text(encoding="utf-8") for file in files}

    with open_tables(duckdb.connect(), options) as connection:
        alone = measure(connection, queries, options.runs, 0)
    with open_tables(kiln.duckdb.connect(target=options.target), options) as connection:
        helped = measure(connection, queries, options.runs, SETTLING_RUNS)
        places = {name: where_it_runs(connection, query) for name, query in queries.items()}

    print(f"DuckDB {duckdb.__version__}; ms without and with the extension")
    print(f"{'':28}{'first':>20}{'hot':>22}{'ratio':>8}  in Kiln")
    wrong = 0
    for name, query in queries.items():
        a, b = alone[name], helped[name]
        verdicts = [verdict(answer, a.answers[0], query) for answer in b.answers]
        worst = next((each for each in verdicts if each.startswith("WRONG")), verdicts[-1])
        wrong += worst.startswith("WRONG")
        share, why = places[name]
        print(
            f"{name:28}{a.first_ms:10.0f}{b.first_ms:10.0f}{a.hot_ms:11.2f}{b.hot_ms:11.2f}"
            f"{a.hot_ms / b.hot_ms:8.1f}  {share:5} {worst[:300]}; {why}"
        )
    first, hot = (
        [sum(getattr(outcome, time) for outcome in side.values()) for side in (alone, helped)]
        for time in ("first_ms", "hot_ms")
    )
    print(f"{'total':28}{first[0]:10.0f}{first[1]:10.0f}{hot[0]:11.2f}{hot[1]:11.2f}", end="")
    print(f"{hot[0] / hot[1]:8.1f}")
    shares = [share for share, _ in places.values()]
    print(
        f"{len(queries) - wrong} of {len(queries)} answers are DuckDB's. Kiln ran all of"
        f" {shares.count('all')} queries, and a part of {shares.count('part')}."
    )
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())

#!/usr/bin/env python3
"""Times the calls that move rows between Python and SQL, in Kiln's package and in DuckDB's.

Each call has a new process. The libraries are imported before its first time, and its hot time is
the least of the later ones.
"""

import argparse
import importlib
import json
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

TABLE = """CREATE TABLE t AS SELECT i AS id, i / 7 AS ratio, 'name ' || i % 1000 AS name,
               DATE '2020-01-01' + (i % 999)::INT AS day, (i % 9999 / 100)::DECIMAL(9,2) AS price
           FROM range(?) r(i)"""
CALLS = ("fetchall", "fetchmany", "fetchone", "df", "pl", "fetchnumpy", "to_arrow_table")
WRITES = ("executemany", "append")
MOST_SINGLE_ROWS = 2000


def _work(db: Any, call: str) -> Callable[[], object]:
    if call in WRITES:
        db.execute("CREATE TABLE copy AS FROM t LIMIT 0")
    if call == "executemany":
        rows = db.execute("FROM t LIMIT ?", [MOST_SINGLE_ROWS]).fetchall()
        return lambda: db.executemany("INSERT INTO copy VALUES (?, ?, ?, ?, ?)", rows)
    if call == "append":
        frame = db.execute("FROM t").df()
        return lambda: db.append("copy", frame)
    if call == "fetchmany":
        return lambda: sum(map(len, iter(partial(db.execute("FROM t").fetchmany, 1000), [])))
    if call == "fetchone":
        return lambda: sum(map(len, iter(db.execute("FROM t").fetchone, None)))
    return lambda: getattr(db.execute("FROM t"), call)()


def _measure(package: str, call: str, rows: int) -> list[float]:
    for library in ("numpy", "pandas", "polars", "pyarrow"):
        importlib.import_module(library)
    db = importlib.import_module(package).connect()
    db.execute(TABLE, [rows])
    work = _work(db, call)
    times: list[float] = []
    while len(times) < 3 or (sum(times[1:]) < 500 and len(times) < 50):
        start = time.perf_counter()
        work()
        times.append((time.perf_counter() - start) * 1000)
    return [times[0], min(times[1:])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("calls", nargs="*", default=CALLS + WRITES)
    parser.add_argument("--rows", type=int, nargs="+", default=[10, 1_000_000])
    parser.add_argument("--package", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.package:
        print(json.dumps(_measure(options.package, options.calls[0], options.rows[0])))
        return

    print("| Call | Rows | First, ms | DuckDB | Hot, ms | DuckDB |\n|---|--:|--:|--:|--:|--:|")
    for call in options.calls:
        for rows in options.rows:
            command = [sys.executable, __file__, call, "--rows", str(rows), "--package"]
            both = [json.loads(subprocess.check_output([*command, x])) for x in ("kiln", "duckdb")]
            cells = [f"{ms:,.{ms < 100:d}f}" for pair in zip(*both, strict=True) for ms in pair]
            moved = min(rows, MOST_SINGLE_ROWS) if call == "executemany" else rows
            print(f"| `{call}` | {moved:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Looks for work on which Kiln is far slower or larger than DuckDB, or grows faster than its input.

Each task of Cliffs/tasks.sql runs once in a new process, with no kernels on disk: in each engine,
through each interface, and at two sizes. Its time and peak memory are counted beyond those of a
process that runs a trivial query. Kiln keeps the columns that it reads, and so may also take
the uncompressed bytes of those that a task names. The status is 0 if no task misses a bound.
"""

import argparse
import contextlib
import fnmatch
import importlib
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import programs

TIME_RATIO, SLACK_MS = 1.5, 250
MEMORY_RATIO, SLACK_MB = 2, 150
# For ten times the rows, which leaves room for a sort and for missing the caches.
MOST_GROWTH = 25
INTERFACES = ("command", "python", "adbc")
FOLDER = Path(__file__).resolve().with_name("Cliffs")
IDLE = ["SELECT sum(i) FROM range(10) r(i)"]


class Cost(NamedTuple):
    ms: float
    mb: float


def sections(file: str, rows: int) -> dict[str, list[str]]:
    """The statements under each name."""
    text = (FOLDER / file).read_text()
    text = re.sub(
        r"\{repeat (\d+): (.*)\}",
        lambda match: "\n".join(match[2].replace("{n}", str(n + 1)) for n in range(int(match[1]))),
        text,
    )
    values = {
        "rows": str(rows),
        "in_list": ", ".join(str(n * 37) for n in range(2000)),
        "wide_columns": ", ".join(f"hash(i, {n}) % 1000003 / 7 AS c{n}" for n in range(120)),
        "moving_averages": ", ".join(
            f"avg(x) OVER (PARTITION BY few ORDER BY id ROWS {n * n} PRECEDING) AS a{n}"
            for n in range(1, 13)
        ),
    }
    text = re.sub(r"\{([a-z_]+)\}", lambda match: values[match[1]], text)
    pieces = re.split(r"^-- (\w+)$", text, flags=re.MULTILINE)[1:]
    return {
        name: [statement.strip() for statement in script.split(";") if statement.strip()]
        for name, script in zip(pieces[::2], pieces[1::2], strict=True)
    }


def is_query(statement: str) -> bool:
    return statement.startswith(("SELECT", "FROM"))


def be_engine(engine: str, interface: str, target: str, statements: list[str]) -> None:
    """Python holds a whole result, ADBC reads one by batches, and the command writes it."""
    importlib.import_module("pyarrow")
    if engine == "kiln" and interface == "adbc":
        connection = importlib.import_module("kiln.adbc").connect(target=target).cursor()
    elif engine == "kiln":
        connection = importlib.import_module("kiln").connect(target=target)
    else:
        connection = importlib.import_module("duckdb").connect()
        connection.execute("SET enable_progress_bar = false")
    for sql in statements:
        if engine == "kiln" and interface == "python":
            result = connection.sql(sql)
            _ = result.arrow() if is_query(sql) else None
        elif not is_query(sql):
            connection.execute(sql)
        elif interface == "command":
            connection.execute(f"COPY ({sql}) TO 'result.parquet'")
        elif interface == "python":
            connection.execute(sql).to_arrow_table()
        else:
            connection.execute(sql)
            reader = (
                connection.fetch_record_batch if engine == "kiln" else connection.to_arrow_reader
            )
            for _ in reader():
                pass


def measure(engine: str, interface: str, statements: list[str], args: argparse.Namespace) -> Cost:
    """In the current folder. A process that fails or takes too long costs infinitely much."""
    if engine == "kiln" and interface == "command":
        Path("task.sql").write_text(";\n".join(statements))
        command = [programs.find("kiln"), "sql", "--target", args.target, "-f", "task.sql"]
        command += ["-o", "result.parquet"] if any(map(is_query, statements)) else []
    else:
        command = [
            sys.executable,
            args.script,
            "--be",
            json.dumps([engine, interface, args.target, statements]),
        ]
    command = ["timeout", str(args.timeout), *command]
    start = time.perf_counter()
    with tempfile.TemporaryFile("w+") as errors:
        process = subprocess.Popen(
            command, stderr=errors, env={**os.environ, "KILN_CACHE_DIR": "off"}
        )
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if status != 0:
            errors.seek(0)
            print(f"{engine} ended with {process.returncode}: {errors.read()[-300:]}")
            return Cost(float("inf"), float("inf"))
    return Cost(1000 * (time.perf_counter() - start), usage.ru_maxrss * 1024 / 1e6)


def column_mb(table: str) -> dict[str, float]:
    columns = programs.query(
        "SELECT path_in_schema, sum(total_uncompressed_size) / 1e6"
        f" FROM parquet_metadata('{table}.parquet') GROUP BY ALL"
    )
    return {name: float(size) for name, size in columns}


def resident_mb(task: list[str], sizes: list[dict[str, float]]) -> float:
    words = set(re.findall(r"\w+", " ".join(task)))
    takes_all = any(sql.startswith(("FROM", "SELECT *")) or "COLUMNS" in sql for sql in task)
    return sum(mb for table in sizes for name, mb in table.items() if takes_all or name in words)


def misses_of(kiln: Cost, duckdb: Cost, resident: float, smaller: Cost | None) -> list[str]:
    checks = {
        "slow": kiln.ms <= TIME_RATIO * duckdb.ms + SLACK_MS,
        "large": kiln.mb <= MEMORY_RATIO * duckdb.mb + resident + SLACK_MB,
        "time grows": not smaller or kiln.ms <= MOST_GROWTH * smaller.ms + 10 * SLACK_MS,
        "memory grows": not smaller or kiln.mb <= MOST_GROWTH * smaller.mb + 10 * SLACK_MB,
    }
    return [miss for miss, holds in checks.items() if not holds]


def run_size(rows: int, smaller: dict[str, Cost], args: argparse.Namespace) -> int:
    """Prints a line for each task and interface, and returns how many miss a bound."""
    tables = sections("tables.sql", rows)
    copies = [f"COPY ({query[0]}\n) TO '{name}.parquet'" for name, query in tables.items()]
    # In another process, since a child's peak memory starts at its parent's.
    making = json.dumps(["duckdb", "python", "cpu", copies])
    subprocess.run([sys.executable, args.script, "--be", making], check=True)
    sizes = {table: column_mb(table) for table in tables}
    missed = 0
    for interface in args.interface or INTERFACES:
        idle = {
            engine: min(measure(engine, interface, IDLE, args) for _ in range(3))
            for engine in ("kiln", "duckdb")
        }
        for name, task in sections("tasks.sql", rows).items():
            if not any(fnmatch.fnmatch(name, pattern) for pattern in args.only.split(",")):
                continue
            used = [table for table in tables if any(table in sql for sql in task)]
            script = [f"CREATE VIEW {table} AS FROM '{table}.parquet'" for table in used] + task
            costs = []
            for engine, base in idle.items():
                cost = measure(engine, interface, script, args)
                costs.append(Cost(max(cost.ms - base.ms, 0), max(cost.mb - base.mb, 0)))
            kiln, duckdb = costs
            resident = resident_mb(task, [sizes[table] for table in used])
            misses = misses_of(kiln, duckdb, resident, smaller.get(name + interface))
            smaller[name + interface] = kiln
            missed += bool(misses)
            print(
                f"{name:24} {interface:8} {rows:10} {kiln.ms:8.0f} {duckdb.ms:9.0f}"
                f" {kiln.mb:8.0f} {duckdb.mb:9.0f}  {', '.join(misses) or 'ok'}",
                flush=True,
            )
    return missed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[500_000, 5_000_000])
    parser.add_argument("--interface", choices=INTERFACES, nargs="+")
    parser.add_argument("--only", default="*", metavar="PATTERNS", help="such as 'long_*,sort'")
    parser.add_argument("--target", default="cpu", help="as in kiln sql")
    parser.add_argument("--timeout", type=float, default=60, help="seconds for each process")
    parser.add_argument("--be", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.be:
        be_engine(*json.loads(args.be))
        return 0

    args.script = str(Path(__file__).resolve())
    print(f"{'':33} {'rows':>10}  Kiln ms DuckDB ms  Kiln MB DuckDB MB")
    smaller: dict[str, Cost] = {}
    with tempfile.TemporaryDirectory(prefix="kiln-cliffs-") as folder, contextlib.chdir(folder):
        missed = sum(run_size(rows, smaller, args) for rows in args.rows)
    print(f"{missed} miss a bound")
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())

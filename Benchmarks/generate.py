#!/usr/bin/env python3
"""Writes the Parquet tables of a workload, with the same rows for the same size and seed."""

import argparse
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import programs

HERE = Path(__file__).resolve().parent
LEAST_ROWS = 1000
MOST_SEED = 100_000
PART_ROWS = (250_000, 2_200_000)  # The least and the most in one file.

# What a table's query draws its values with. Each `stream` below 64 is independent.
MACROS = """
CREATE MACRO draw(i, stream) AS hash(i::BIGINT * 64 + stream + ({seed}::BIGINT << 44));
CREATE MACRO pick(i, stream, n) AS (draw(i, stream) % n::UBIGINT)::BIGINT;
CREATE MACRO uniform(i, stream) AS draw(i, stream)::DOUBLE / 1.8446744073709556e19;
CREATE MACRO skewed(i, stream, n, power) AS floor(n * pow(uniform(i, stream), power))::BIGINT;
CREATE MACRO zipf(i, stream, n) AS floor(pow(n, uniform(i, stream)))::BIGINT;
CREATE MACRO sparse(i, stream) AS xor((draw(i, stream) >> 1)::BIGINT, -(i::BIGINT & 1));
CREATE MACRO word(i, stream) AS ['news', 'shop', 'video', 'sport', 'travel', 'weather', 'music',
  'recipes', 'garden', 'finance', 'games', 'health', 'cars', 'books', 'jobs', 'maps', 'photos',
  'science', 'fashion', 'property'][1 + skewed(i, stream, 20, 2)];
CREATE VIEW numbers AS SELECT i, {rows}::BIGINT AS total FROM range({first}, {end}) r(i);
"""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=sorted(x.parent.name for x in HERE.glob("*/tables")))
    parser.add_argument("data", type=Path, help="a folder for the tables, new or empty")
    parser.add_argument("--rows", type=int, default=100_000_000, help="of the largest table")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if options.rows < LEAST_ROWS:
        parser.error(f"--rows must be at least {LEAST_ROWS}")
    if not 0 <= options.seed <= MOST_SEED:
        parser.error(f"--seed must be from 0 to {MOST_SEED}")
    if options.data.exists() and (not options.data.is_dir() or any(options.data.iterdir())):
        parser.error(f"{options.data} exists, and is not an empty folder")
    kiln = programs.find("kiln")
    part_rows = min(max(-(-options.rows // 16), PART_ROWS[0]), PART_ROWS[1])

    def write(table: Path, first: int) -> bool:
        folder = options.data / table.stem
        folder.mkdir(parents=True, exist_ok=True)
        end = min(first + part_rows, options.rows)
        sql = MACROS.format(seed=options.seed, rows=options.rows, first=first, end=end)
        output = folder / f"{first // part_rows:05}.parquet"
        done = subprocess.run(
            [kiln, "sql", "--target", "cpu", "--threads", "1", "-o", output],
            input=sql + table.read_text(),
            text=True,
            capture_output=True,
            check=False,
        )
        if done.returncode != 0:
            print(f"{output}: {done.stderr}", end="", file=sys.stderr)
        return done.returncode == 0

    # DuckDB reads a range with one thread, so each part has a process of its own.
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        parts = [
            pool.submit(write, table, first)
            for table in sorted((HERE / options.workload / "tables").glob("*.sql"))
            for first in range(0, options.rows, part_rows)
        ]
    return 0 if all(part.result() for part in parts) else 1


if __name__ == "__main__":
    sys.exit(main())

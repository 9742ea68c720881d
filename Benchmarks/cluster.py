#!/usr/bin/env python3
"""Runs a folder of queries on local Dask clusters, and compares their results with DuckDB's."""

import argparse
import contextlib
import os
import signal
import statistics
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import checking
import kiln
import kiln.dask
from distributed import Client, LocalCluster

Rows = list[tuple[Any, ...]]


def _same(actual: Rows, expected: Rows) -> bool:
    """Rows that tie may come in any order, and sums of floats may differ in their last bits."""

    def exact_part(row: tuple[Any, ...]) -> str:
        return repr([value for value in row if not isinstance(value, float)])

    pairs = zip(sorted(actual, key=exact_part), sorted(expected, key=exact_part), strict=False)
    return len(actual) == len(expected) and all(
        checking.same_value(a, b) for rows in pairs for a, b in zip(*rows, strict=True)
    )


def _register(connection: kiln.Connection | kiln.dask.Connection, folder: Path) -> None:
    for path in sorted(folder.iterdir()):
        if path.is_dir() or path.suffix == ".parquet":
            connection.register(path.stem, path)


class Cluster:
    def __init__(self, workers: int, arguments: argparse.Namespace) -> None:
        self._processes = LocalCluster(
            n_workers=workers,
            threads_per_worker=arguments.threads,
            host="127.0.0.1",
            dashboard_address=None,
            memory_limit=None,
        )
        self._client = Client(self._processes, set_as_default=False)
        self.connection = kiln.dask.connect(
            self._client, target=arguments.target, broadcast_limit=arguments.broadcast_limit
        )
        _register(self.connection, arguments.data)
        self.total_ms = self.stages_ms = 0.0

    def kill_a_worker_soon(self) -> None:
        process = min(self._client.run(os.getpid, on_error="ignore").values())
        threading.Timer(0.02, os.kill, [process, signal.SIGKILL]).start()

    def measure(self, query: str, runs: int) -> tuple[kiln.dask.Result, str]:
        """The last result, and this cluster's columns of the report."""
        times = []
        for _ in range(runs):
            start = time.perf_counter()
            result = self.connection.sql(query)
            times.append((time.perf_counter() - start) * 1000)
        self.total_ms += statistics.median(times)
        stages = [seconds * 1000 for seconds in result.stage_seconds]
        self.stages_ms += sum(stages)
        each = " ".join(f"{ms:.1f}" for ms in stages)
        return result, f"{statistics.median(times):10.1f}{result.bytes_moved:13,}  {each:28}"

    def close(self) -> None:
        self._client.close()
        self._processes.close()


def _run(file: Path, clusters: list[Cluster], arguments: argparse.Namespace) -> bool:
    query = file.read_text()
    # Loading, compiling and DuckDB's answer are not timed, and so may run side by side.
    with ThreadPoolExecutor() as pool, kiln.connect(target="cpu") as oracle:
        if file.stem in arguments.kill_during:
            clusters[-1].kill_a_worker_soon()
        first_runs = [pool.submit(cluster.connection.sql, query) for cluster in clusters]
        _register(oracle, arguments.data)
        expected = oracle.sql(query, executor="duckdb").fetchall()
    measured = [cluster.measure(query, arguments.runs) for cluster in clusters]
    results = [run.result() for run in first_runs] + [result for result, _ in measured]
    right = all(_same(result.fetchall(), expected) for result in results)
    columns = "".join(text for _, text in measured)
    print(f"{file.stem:8}{columns}{'' if right else '  DIFFERS from DuckDB'}", flush=True)
    return right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a table for each Parquet file or folder in it")
    parser.add_argument("queries", type=Path, help="a folder of .sql files")
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 4], help="of each cluster")
    parser.add_argument("--threads", type=int, default=4, help="of each worker")
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--broadcast-limit", default="128MiB")
    parser.add_argument("--runs", type=int, default=5, help="hot runs of each query")
    parser.add_argument("--only", nargs="+", metavar="QUERY")
    parser.add_argument(
        "--kill-during", nargs="+", default=[], metavar="QUERY", help="kill a worker in these"
    )
    arguments = parser.parse_args()

    files = sorted(arguments.queries.glob("*.sql"))
    files = [file for file in files if file.stem in (arguments.only or [file.stem])]
    if not files or arguments.runs < 1:
        sys.exit(f"There is no such .sql file in {arguments.queries}, or no run")
    with contextlib.ExitStack() as stack:
        clusters = [
            stack.enter_context(contextlib.closing(Cluster(workers, arguments)))
            for workers in arguments.workers
        ]
        print(f"Workers: {arguments.workers}, each with {clusters[0].connection.devices[0]}")
        heading = f"{'hot ms':>10}{'bytes moved':>13}  {'ms of each stage':28}"
        print(f"{'query':8}" + heading * len(clusters))
        right = [_run(file, clusters, arguments) for file in files]
        for workers, cluster in zip(arguments.workers, clusters, strict=True):
            ratio = clusters[0].total_ms / cluster.total_ms
            print(
                f"{workers} in all: {cluster.total_ms:.1f} ms, {ratio:.2f} times as fast;"
                f" the stages of the last runs took {cluster.stages_ms:.1f} ms",
                flush=True,
            )
    sys.exit(0 if all(right) else 1)


if __name__ == "__main__":
    main()

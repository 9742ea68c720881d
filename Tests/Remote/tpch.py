"""Runs TPC-H twice from an S3 server on loopback, in Kiln and in stock DuckDB with its httpfs.

It checks Kiln's answers, and prints the time and the bytes of each pass. It fails unless Kiln's
first pass fetches no more than DuckDB's, and its second nothing.
"""

import argparse
import ctypes
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from decimal import Decimal, InvalidOperation
from pathlib import Path

import seaweed
from front import Front, forget_other_hosts, port_origin


def open_kiln(target):
    import kiln

    db = kiln.connect(target=target)
    return lambda sql, is_query: db.sql(sql, executor="native" if is_query else "auto").fetchall()


def open_duckdb(_target):
    """The toolchain's own, with all its defaults, and so with its cache of remote files."""
    duckdb = ctypes.CDLL(f"{sys.prefix}/lib/libduckdb.so")
    config, database, connection = (ctypes.c_void_p() for _ in range(3))
    duckdb.duckdb_create_config(ctypes.byref(config))
    duckdb.duckdb_set_config(config, b"allow_unsigned_extensions", b"true")
    duckdb.duckdb_open_ext(None, ctypes.byref(database), config, None)
    duckdb.duckdb_connect(database, ctypes.byref(connection))

    def run(sql, _is_query):
        if duckdb.duckdb_query(connection, sql.encode(), None) != 0:
            raise RuntimeError(f"DuckDB failed on {sql}")

    [httpfs] = Path(sys.prefix).glob("duckdb/extensions/*/*/httpfs.duckdb_extension")
    run(f"LOAD '{httpfs}'", False)
    return run


def serve_passes(pipe, opener, target, setup, queries):
    """In a new process. The first pass includes binding the views, and compiling."""
    run = opener(target)
    while pipe.recv():
        start = time.perf_counter()
        while setup:
            run(setup.pop(0), False)
        answers = [run(query, True) for query in queries]
        pipe.send((time.perf_counter() - start, answers))


def is_right(name, rows, answer):
    def same(actual, expected):
        try:  # The TPC rounds to cents, and its figure for Q17 is three further off.
            error = abs(Decimal(str(actual)) - Decimal(expected))
        except InvalidOperation:
            return str(actual).strip() == expected.strip()
        return error <= Decimal("0.04" if name == "q17" else "0.00501")

    lines = [line.split("|") for line in answer.splitlines()[1:] if line.strip()]
    return len(rows) == len(lines) and all(
        all(map(same, *pair)) for pair in zip(rows, lines, strict=True)
    )


def measure(opener, front, address, arguments):
    """The seconds and the bytes of two passes."""
    files = sorted(arguments.queries.glob("*.sql"))
    setup = [seaweed.secret(address)] + [
        f"CREATE VIEW {file.stem} AS FROM 's3://{seaweed.BUCKET}/{file.name}'"
        for file in arguments.data.glob("*.parquet")
    ]
    context = multiprocessing.get_context("spawn")
    pipe, other = context.Pipe()
    work = (other, opener, arguments.target, setup, [file.read_text() for file in files])
    process = context.Process(target=serve_passes, args=work, daemon=True)
    process.start()
    other.close()
    passes = []
    for _ in range(2):
        pipe.send(True)
        seconds, answers = pipe.recv()
        passes.append((seconds, front.take_bytes()))
        for file, rows in zip(files, answers, strict=True):
            answer = (arguments.answers / f"{file.stem}.out").read_text()
            if opener is open_kiln and not is_right(file.stem, rows, answer):
                sys.exit(f"The answer to {file.stem} is wrong")
    pipe.send(False)
    process.join()
    return passes


def compare(server, arguments):
    direct = f"127.0.0.1:{server.port}"
    upload = open_kiln("cpu")
    upload(seaweed.secret(direct), False)
    for file in arguments.data.glob("*.parquet"):
        content = f"SELECT content FROM read_blob('{file}')"
        upload(f"COPY ({content}) TO 's3://{seaweed.BUCKET}/{file.name}' (FORMAT blob)", False)
    front = Front(port_origin(server.port))
    front.fault = lambda request, reply: (time.sleep(arguments.latency / 1000), reply)[1]
    engines = {"Kiln": open_kiln, "DuckDB": open_duckdb}
    fetched = {
        name: [size for _, size in measure(opener, front, front.address, arguments)]
        for name, opener in engines.items()
    }
    times = {name: [] for name in engines}
    for _ in range(arguments.runs):  # The proxy, which counts, would take from their cores.
        for name, opener in engines.items():
            address = front.address if arguments.latency else direct
            times[name].append(
                [seconds for seconds, _ in measure(opener, front, address, arguments)]
            )
    for name in engines:
        for number, seconds in enumerate(zip(*times[name], strict=True)):
            spread = f"{min(seconds):.2f} to {max(seconds):.2f}"
            taken = f"{statistics.median(seconds):.2f} s ({spread})"
            print(f"{name}, pass {number + 1}: {taken}, {fetched[name][number]:,} bytes")
    return fetched["Kiln"][0] <= fetched["DuckDB"][0] and fetched["Kiln"][1] == 0


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for folder in ("data", "queries", "answers"):
        parser.add_argument(folder, type=Path, help="as for Benchmarks/tpch.py check")
    parser.add_argument("--target", default="auto")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--latency", type=float, default=0, help="milliseconds for each request")
    arguments = parser.parse_args()
    program = seaweed.install()
    with tempfile.TemporaryDirectory() as folder:
        forget_other_hosts(Path(folder))
        os.environ["KILN_CACHE_DIR"] = "off"
        server = seaweed.Seaweed(program, Path(folder))
        try:
            sys.exit(0 if compare(server, arguments) else "Kiln has fetched too much")
        finally:
            server.close()


if __name__ == "__main__":
    main()

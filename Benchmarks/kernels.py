"""Holds the kernel harness against Nsight Compute and NVBench, and its tuner against a full sweep.

Needs a GPU and NVRTC; `ncu` needs Nsight Compute, and `nvbench` the packages cuda-bench and cupy.
"""

import argparse
import csv
import importlib
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import programs

SOURCE = Path(__file__).with_name("Kernels.cu")
CASES = {"add": [1 << 10, 1 << 14, 1 << 20, 1 << 24], "gather": [1 << 25], "multiply": [1 << 22]}
POINTS = [(name, n) for name, sizes in CASES.items() for n in sizes]
BLOCK = 256
REPEATS = 7
# Nsight Compute's, each with Kiln's field and the factor that gives it the same unit.
METRICS = {
    "gpu__time_duration.sum": ("cold_ms", 1e6),
    "dram__bytes_read.sum": ("memory_read_bytes", 1),
    "dram__bytes_write.sum": ("memory_written_bytes", 1),
    "lts__t_sectors_srcunit_tex.sum": ("l2_bytes", 1 / 32),
}

Row = dict[str, Any]


def command(kernel: str, *options: str) -> list[str]:
    arguments = ["--arg=out:f32[n]", "--arg=f32[n]", "--arg=f32[n]", "--arg=i32=n"]
    return [programs.find("kiln"), "bench", "kernel", str(SOURCE), kernel, *arguments, *options]


def measure(words: list[str]) -> list[Row]:
    output = subprocess.check_output([*words, "--format=json"])
    rows: list[Row] = json.loads(output)["measurements"]
    return rows


def profile(words: list[str]) -> dict[str, list[float]]:
    """Each of the metrics for each launch."""
    metrics = ",".join(METRICS)
    options = ["--clock-control=none", f"--metrics={metrics}", "--csv", "--print-units=base"]
    output = subprocess.check_output([programs.find("ncu"), *options, *words], text=True)
    values: dict[str, list[float]] = {}
    for row in csv.DictReader(line for line in output.splitlines() if line.startswith('"')):
        values.setdefault(row["Metric Name"], []).append(
            float(row["Metric Value"].replace(",", ""))
        )
    return values


def beside_ncu() -> None:
    print("kernel, n, metric, Kiln, Nsight Compute, ratio, its least and most over its median")
    for kernel, n in POINTS:
        words = command(kernel, f"--sweep=n={n}", f"--block={BLOCK}", "--grid=n/block")
        [row] = measure([*words, "--cache=cold", "--counters"])
        launches = profile([*words, f"--sweep=i=1..{REPEATS}:+1", "--profile"])
        for metric, (field, scale) in METRICS.items():
            each = launches[metric]
            ours, theirs = row[field] * scale, statistics.median(each)
            ratios = (f"{value / (theirs or 1):.3f}" for value in (ours, min(each), max(each)))
            print(kernel, n, metric, f"{ours:.0f}", f"{theirs:.0f}", *ratios, sep=", ")


def beside_nvbench(*options: str) -> None:
    """Cold times of the same launches through CuPy. The options are NVBench's."""
    cupy, nvbench, bench = map(importlib.import_module, ("cupy", "cuda.bench", "kiln.bench"))
    module = cupy.RawModule(code=SOURCE.read_text())

    def launcher(point: int) -> Callable[[], None]:
        name, n = POINTS[point]
        kernel = module.get_function(name)
        arguments = *(cupy.random.rand(n, dtype=cupy.float32) for _ in range(3)), cupy.int32(n)
        cupy.cuda.runtime.deviceSynchronize()
        return lambda: kernel((n // BLOCK,), (BLOCK,), arguments)

    tools = "Kiln", "NVBench", "Kiln for longer"
    seconds = {tool: [0.0] * len(POINTS) for tool in tools}
    medians: dict[str, list[list[float]]] = {tool: [[] for _ in POINTS] for tool in tools}

    def with_kiln(tool: str, point: int, **settings: float) -> None:
        launch = launcher(point)
        for _ in range(REPEATS):
            start = time.perf_counter()
            row = bench.Harness("gpu", cache="cold", **settings).measure(launch)
            seconds[tool][point] += time.perf_counter() - start
            medians[tool][point].append(row["cold_ms"] * 1000)

    def timed(state: Any) -> None:
        point = state.get_int64("point")
        launch = launcher(point)
        with cupy.cuda.ExternalStream(state.get_stream().addressof()):
            start = time.perf_counter()
            state.exec(lambda _: launch(), batched=False)
            seconds["NVBench"][point] += time.perf_counter() - start

    registered = nvbench.register(timed).add_int64_axis("point", range(len(POINTS)))
    registered.add_int64_axis("repeat", range(REPEATS))
    with tempfile.NamedTemporaryFile("r") as report:
        nvbench.run_all_benchmarks(["nvbench", "--json", report.name, *options])
        states = json.load(report)["benchmarks"][0]["states"]
    for state in states:
        summary = next(s for s in state["summaries"] if s["tag"] == "nv/cold/time/gpu/median")
        point = int(state["axis_values"][0]["value"])
        medians["NVBench"][point].append(float(summary["data"][0]["value"]) * 1e6)

    for point in range(len(POINTS)):
        with_kiln("Kiln", point)
        share = 0.4 * seconds["NVBench"][point] / REPEATS
        with_kiln("Kiln for longer", point, max_noise=0, max_time=share)

    print(f"kernel, n, tool, cold median and deviation of {REPEATS} medians in us, seconds for one")
    for point, (name, n) in enumerate(POINTS):
        for tool, all_medians in medians.items():
            own = all_medians[point]
            figures = statistics.median(own), statistics.stdev(own), seconds[tool][point] / REPEATS
            print(name, n, tool, *(f"{figure:.3f}" for figure in figures), sep=", ")


def beside_full_sweep() -> None:
    variants = "-DROWS=1..8", "-DCOLUMNS=1..8", "-DUNROLL=1,8", "--block=16..256"
    words = command("multiply", "--sweep=n=1Mi", *variants, "--grid=n/ROWS/COLUMNS/block")
    measure(command("add", "--sweep=n=1", "--profile"))  # So that neither reads NVRTC from disk.
    start = time.perf_counter()
    chosen = measure([*words, "--tune=ROWS,COLUMNS,UNROLL,block"])[-1]["parameters"]
    tuned = time.perf_counter()
    rows = measure(words)
    swept = time.perf_counter()
    best = min(rows, key=lambda row: row["cold_ms"])
    ratio = next(row["cold_ms"] for row in rows if row["parameters"] == chosen) / best["cold_ms"]
    print(f"Sweep of {len(rows)}: {swept - tuned:.2f} s, {best['parameters']}")
    print(f"Tuner: {tuned - start:.2f} s, {chosen}, in the sweep {ratio:.3f} times the best")


if __name__ == "__main__":
    checks: dict[str, Callable[..., None]] = {
        "ncu": beside_ncu,
        "nvbench": beside_nvbench,
        "tuner": beside_full_sweep,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=checks)
    known, others = parser.parse_known_args()
    checks[known.check](*others)

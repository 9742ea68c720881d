"""`kiln bench kernel` and `kiln bench compare`."""

import csv
import json
import os
import signal
import struct
import time
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from harness import ENDLESS, STAND_IN, KilnTest

BRIEF = ("bench", "kernel", "--samples", "2", "--warm-up", "1e-9")

# values[i] += amount, for one value a thread.
ADD_PTX = """
.version 7.0
.target sm_75
.address_size 64
.visible .entry _Z3addPff(.param .u64 values, .param .f32 amount) {
  .reg .u64 %a; .reg .u32 %i<3>; .reg .f32 %f<2>;
  ld.param.u64 %a, [values]; ld.param.f32 %f0, [amount];
  mov.u32 %i0, %ctaid.x; mov.u32 %i1, %ntid.x; mov.u32 %i2, %tid.x;
  mad.lo.u32 %i0, %i0, %i1, %i2; mad.wide.u32 %a, %i0, 4, %a;
  ld.f32 %f1, [%a]; add.f32 %f1, %f1, %f0; st.f32 [%a], %f1;
  ret;
}
"""

SOURCE = """
#include "kiln/device/Stop.cuh"
namespace demo {
template <typename T>
__global__ void reverse(T* out, const T* in) {
  extern __shared__ char bytes[];
  T* tile = reinterpret_cast<T*>(bytes + PAD);
  tile[threadIdx.x] = in[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = tile[blockDim.x - 1 - threadIdx.x];
}
}
__global__ void polite() { while (!kiln::device::shouldStop()) {} }
__global__ void deaf(volatile int* zero) {
  for (const long long start = clock64(); *zero == 0 && clock64() - start < 10000000000;) {}
}
"""

LIBRARIES = """
#include <stdint.h>
#include <cstdint>
#include <cstdio>
#include <limits>
#include <type_traits>
#include <cub/block/block_reduce.cuh>
#include <cuda_bf16.h>
#include <cuda_fp8.h>
struct Job { std::uint8_t factor; const __nv_bfloat16* a; const __nv_fp8_e4m3* b; float* sum; };
static_assert(std::is_signed_v<int64_t> && std::numeric_limits<std::uint8_t>::max() == 255);
__global__ void dot(Job job) {
  const float own = job.factor * float(job.a[threadIdx.x]) * float(job.b[threadIdx.x]);
  const float sum = cub::BlockReduce<float, 64>().Sum(own);
  if (threadIdx.x == 0) *job.sum = sum;
}
"""
DOT = ["--arg", "{u8=2, bf16[64]=1.5, e4m3[64]=-3, out:f32[1]}", "--grid", "1", "--block", "64"]

GRIDS = """
#define FIRST blockIdx.x * blockDim.x + threadIdx.x
__global__ void once(float* x, int n) { if (FIRST < n) x[FIRST] += 1; }
__global__ void loops(float* x, int n) {
  for (int i = FIRST; i < n - SHORT; i += gridDim.x * blockDim.x) x[i] += 1;
}
__global__ void count(const float* x, int n, int* sum) {
  if (FIRST < n) atomicAdd(sum, x[FIRST] < 2);
}
"""


class BenchKernelCase(KilnTest):
    def rows(self, *arguments: str, **options: Any) -> list[dict[str, Any]]:
        output = self.kiln(*BRIEF, "--format", "json", *arguments, **options).stdout
        rows: list[dict[str, Any]] = json.loads(output)["measurements"]
        return rows

    def npy(self, name: str, values: list[float]) -> None:
        header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': ({len(values)},), }}\n"
        start = b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header.encode()
        (self.folder / name).write_bytes(start + struct.pack(f"<{len(values)}f", *values))


class BenchKernelTest(BenchKernelCase):
    def test_times_the_whole_built_in_set(self) -> None:
        rows = self.rows("--size", "64Ki", "--sweep", "count=4Ki", "--cache", "hot")
        names = {"read", "copy", "gather", "atomics", "pack", "validate", "launch", "interrupt"}
        self.assertEqual({row["name"] for row in rows} - {"transfers"}, names)
        for row in rows:
            self.assertGreater(row["hot_ms"], 0, row)
            self.assertIsNone(row["cold_ms"])

    def test_a_sweep_comes_in_every_format(self) -> None:
        files = ["--json", "r.json", "--csv", "r.csv", "--svg", "r.svg"]
        table = self.kiln(*BRIEF, "read", "--size", "4Ki..8Ki", "--block", "64", *files).stdout
        self.assertRegex(table, r"peak read rate .*\nname .* cold +spread +hot +spread +GB/s +of")
        self.assertIn("size=8Ki block=64", table)
        report = json.loads((self.folder / "r.json").read_text())
        row = report["measurements"][1]
        self.assertEqual((row["bytes"], row["cold_samples"]), (8192, 2))
        rate = 8192 / row["cold_ms"] * 1000
        self.assertAlmostEqual(row["peak_share"] * report["peak_bytes_per_second"] / rate, 1, 4)
        lines = list(csv.DictReader((self.folder / "r.csv").read_text().splitlines()))
        self.assertEqual((lines[1]["size"], float(lines[1]["hot_ms"])), ("8Ki", row["hot_ms"]))
        self.assertIn(
            "read: GB/s by size", ElementTree.parse(self.folder / "r.svg").getroot().itertext()
        )
        self.kiln("bench", "compare", "r.json", "r.json")

    def test_times_each_pipeline_of_a_query(self) -> None:
        rows = self.rows("--data", "data", "--sql", "SELECT legs, count(*) FROM pets GROUP BY 1")
        self.assertRegex(rows[0]["name"], "^1: .*pets")
        self.assertEqual((rows[0]["items"], rows[-1]["name"]), (4, "total"))
        self.assertGreater(rows[-1]["cold_ms"], rows[0]["cold_min_ms"])

    def test_a_query_runs_once_for_a_profiler_and_has_counters_only_on_a_gpu(self) -> None:
        query = "SELECT sum(i) FROM range(9) t(i)"
        self.assertIsNone(self.rows("--sql", query, "--profile")[0]["cold_ms"])
        error = self.kiln("explain", "--counters", "--target", "cpu", query, status=1).stderr
        self.assertIn("The CPU has no hardware counters", error)

    def test_ctrl_c_keeps_the_rows_so_far(self) -> None:
        endless = ["--sweep", "size=4..400000:+4", "--sweep", "count=4", "--target", "cpu"]
        process = self.start(*BRIEF, "gather", *endless)
        # Until it has worked for far longer than it takes to start: the 12th field counts ticks.
        stat = Path(f"/proc/{process.pid}/stat")
        while int(stat.read_text().rpartition(")")[2].split()[11]) < 100:
            self.assertIsNone(process.poll())
            time.sleep(0.01)
        process.send_signal(signal.SIGINT)
        self.assertIn("size=4 count=4", process.communicate()[0])
        self.assertEqual(process.returncode, 130)

    def test_the_watchdog_ends_an_endless_query(self) -> None:
        self.write("big.csv", "i\n" + "".join(f"{i}\n" for i in range(100_000)))
        self.kiln(*BRIEF, "--table", "big=big.csv", "--sql", ENDLESS, "--timeout", "1", status=124)

    def test_refuses_bad_input(self) -> None:
        for wrong in (["--size", "8..1"], ["--arg", "i32=1"], ["read", "--sql", "SELECT 1"]):
            self.kiln(*BRIEF, *wrong, status=2)
        for arguments, words in [
            (["write"], "It has: read"),
            (["copy", "--block", "32"], "parameter block"),
            (["k.ptx", "--target", "cpu"], "The CPU has no CUDA kernels"),
            (["--sql", "CREATE TABLE t(i INT)"], "Only a query"),
        ]:
            self.assertIn(words, self.kiln(*BRIEF, *arguments, status=1).stderr)
        self.assertIn("out of the range", self.rows("copy", "--size", "0", status=1)[0]["error"])

    def test_checks_a_users_kernel_on_the_stand_in(self) -> None:
        self.write("add.ptx", ADD_PTX)
        env = os.environ | {"KILN_CUDA_DRIVER": str(STAND_IN)}
        call = ["add.ptx", "add", "--arg", "f32[64]=1", "--block", "64,2048"]
        rows = self.rows(*call, "--arg", "f32=2", env=env, status=1)
        self.assertEqual((rows[0]["block_size"], rows[0]["bytes"]), (64, 256))
        self.assertIn("at most 1024 threads", rows[1]["error"])
        rows = self.rows(*call, "--arg", "f32=2", "--expect", "1=3", env=env, status=1)
        self.assertIn("element 0 is 1, not 3", rows[0]["error"])
        rows = self.rows(*call, "--arg", "f64=2", env=env, status=1)
        self.assertIn("must have 4 bytes", rows[0]["error"])
        rows = self.rows("add.ptx", "--sweep", "n=1", env=env, status=1)
        self.assertIn("takes 2 arguments", rows[0]["error"])
        self.write("k.cu", SOURCE)
        rows = self.rows("k.cu", env=env | {"KILN_NVRTC": "missing.so"}, status=1)
        self.assertIn("needs NVRTC", rows[0]["error"])

    def test_a_source_may_use_the_standard_headers_and_cub(self) -> None:
        self.write("k.cu", LIBRARIES)
        # For an imitated GPU it becomes PTX, which is what the stand-in reads.
        env = os.environ | {"KILN_CUDA_DRIVER": str(STAND_IN), "KILN_IMITATE_GPU": "sm_86"}
        error = self.rows("k.cu", *DOT, "--expect", "1=-1", env=env, status=1)[0]["error"]
        if "needs NVRTC" in error:
            self.skipTest("There is no NVRTC")
        self.assertIn("Argument 1 is not as expected", error)


class GpuBenchKernelTest(BenchKernelCase):
    def setUp(self) -> None:
        super().setUp()
        if "gpu:0" not in self.kiln("devices").stdout:
            self.skipTest("There is no GPU")

    def require_nvrtc(self) -> None:
        self.write("k.cu", SOURCE)
        if "needs NVRTC" in self.kiln(*BRIEF, "k.cu", status=1).stdout:
            self.skipTest("There is no NVRTC")

    def source(self, *arguments: str, status: int = 0) -> str:
        self.require_nvrtc()
        result = self.kiln(*BRIEF, "k.cu", *arguments, status=status)
        return result.stdout + result.stderr

    def test_a_kernel_that_changes_its_input_is_reset(self) -> None:
        self.write("add.ptx", ADD_PTX)
        self.npy("x.npy", [float(i) for i in range(256)])
        self.npy("y.npy", [i + 0.5 for i in range(256)])
        shape = ["--block", "64,256", "--grid", "256/block"]
        arguments = ["--arg", "x.npy", "--arg", "f32=0.5", "--expect", "1=y.npy"]
        for row in self.rows("add.ptx", "add", *shape, *arguments):
            self.assertEqual((row["batch"], row["bytes"]), (1, 2048))
            self.assertGreater(row["registers"], 0)

    def test_a_template_is_compiled_for_each_macro_value(self) -> None:
        self.npy("y.npy", [63.0 - i for i in range(64)])
        arguments = ["--arg", "out:f32[64]", "--arg", "f32[64]=iota", "--expect", "1=y.npy"]
        shape = ["--grid", "1", "--block", "64", "--shared", "PAD+256"]
        table = self.source("demo::reverse<float>", "-DPAD=0,96Ki", *arguments, *shape)
        self.assertRegex(table, r"PAD=0 block=64 .*\n.*PAD=96Ki block=64")
        self.assertIn('"PAD" is undefined', self.source("demo::reverse<int>", status=1))

    def test_a_struct_of_small_floats_reaches_cub(self) -> None:
        self.require_nvrtc()
        self.write("k.cu", LIBRARIES)
        self.rows("k.cu", *DOT, "--expect", "1=-576")

    def test_the_default_grid_never_skips_data_in_silence(self) -> None:
        self.require_nvrtc()
        self.write("k.cu", GRIDS)
        call = ["k.cu", "-DSHORT=0", "--sweep", "n=1k,4M", "--arg", "f32[n]", "--arg", "i32=n"]
        for name, more in (("once", []), ("count", ["--arg", "i32[1]=0"])):
            small, large = self.rows(*call, name, *more, status=1)
            self.assertIsNone(small["error"])
            self.assertIn("--grid '(n+block-1)/block'", large["error"])
        self.assertNotIn("grid", self.rows(*call, "loops")[1]["warning"] or "")
        self.rows(*call, "once", "--grid", "resident")

    def test_tunes_macros_and_blocks_and_compares_kernels(self) -> None:
        self.require_nvrtc()
        self.write("k.cu", GRIDS)
        arguments = ["--arg", "f32[1M]", "--arg", "i32=1M"]
        tuning = ["-DSHORT=0,1", "--tune", "SHORT,block"]
        rows = self.rows("k.cu", "loops", *arguments, *tuning, status=1)
        self.assertEqual((len(rows), rows[-1]["verdict"]), (12, "best"))
        for row in rows:
            self.assertEqual(
                "element 999999" in str(row["error"]), row["parameters"]["SHORT"] == "1"
            )
        both = ["--sweep", "k=once,loops", "--versus", "k", "--grid", "1M/block+1", "-DSHORT=0"]
        self.assertGreater(self.rows("k.cu", "{k}", *arguments, *both)[1]["ratio"], 0)

    def test_the_watchdog_ends_kernels_that_do_not(self) -> None:
        limit = ["--timeout", "0.1"]
        self.assertNotIn("did not stop", self.source("polite", *limit, status=124))
        self.assertIn("did not stop", self.source("deaf", "--arg", "i32[1]=0", *limit, status=124))


class BenchCompareTest(KilnTest):
    def compare(self, after: list[dict[str, Any]], *options: str, status: int) -> str:
        before = [self.row("steady", 1), self.row("noisy", 1, 0.2)]
        for name, rows in (("a.json", before), ("b.json", after)):
            self.write(name, json.dumps({"version": 1, "device": "GPU", "measurements": rows}))
        return self.kiln("bench", "compare", "a.json", "b.json", *options, status=status).stdout

    @staticmethod
    def row(name: str, ms: float, spread: float = 0.001) -> dict[str, Any]:
        timing = {"cold_ms": ms, "cold_spread": spread, "cold_samples": 100}
        return {"name": name, "parameters": {"n": "1"}, **timing}

    def test_only_what_exceeds_the_noise_counts(self) -> None:
        report = self.compare([self.row("steady", 0.9), self.row("noisy", 1.1, 0.2)], status=0)
        self.assertRegex(report, r"steady n=1 .* -10.0% +faster\nnoisy n=1 .* \+10.0% +same")
        slower = [self.row("steady", 1.1), self.row("new", 1)]
        self.assertRegex(self.compare(slower, status=1), "SLOWER\n.*only before\n.*only after")
        self.compare(slower, "--threshold", "15", status=0)
        self.assertIn("BROKEN", self.compare([self.row("noisy", 1) | {"error": "No"}], status=1))

    def test_refuses_bad_input(self) -> None:
        self.compare([self.row("other", 1)], status=1)
        self.kiln("bench", "compare", "a.json", status=2)
        for text in ('{"version": 1, "device": "GPU", "meas', "[]", '{"version": 1}'):
            self.write("b.json", text)
            error = self.kiln("bench", "compare", "a.json", "b.json", status=1).stderr
            self.assertIn("b.json is not a whole JSON report", error)

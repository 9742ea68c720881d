"""kiln.bench."""

import json
import tempfile
import time
import unittest
from pathlib import Path

import kiln
import numpy as np
from harness import needs, why_no_gpu
from kiln import bench


class BenchTest(unittest.TestCase):
    def setUp(self):
        self.harness = bench.Harness("cpu", samples=3, warm_up=0.001)

    def test_times_a_callable_and_lets_its_error_out(self):
        row = self.harness.measure(lambda: time.sleep(0.003), "nap")
        self.assertEqual((row["name"], row["cold_samples"]), ("nap", 3))
        self.assertGreaterEqual(min(row["cold_min_ms"], row["hot_min_ms"], row["host_ms"]), 3)
        self.assertRaises(ZeroDivisionError, self.harness.measure, lambda: 1 / 0)
        self.assertRaisesRegex(kiln.InputError, "callable", self.harness.measure, 3)

    def test_a_sweep_hands_over_values_and_goes_on_after_an_error(self):
        def summing(n, dtype):
            if (n, dtype) == (1024, np.int8):
                return None
            values = np.ones(n - 1025, dtype)
            return bench.Work(values.sum, bytes=values.nbytes, flops=n)

        rows = self.harness.sweep(summing, {"n": "1Ki..2Ki", "dtype": [np.int8, np.float32]})
        self.assertIn("ValueError: negative", rows[0]["error"])
        self.assertEqual(rows[2]["parameters"], {"n": 2048, "dtype": np.float32})
        self.assertEqual([row["bytes"] for row in rows], [None, 1023, 4092])
        self.assertRegex(str(self.harness), "summing +n=2Ki dtype=float32")
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            self.harness.save(folder / "r.json")
            self.assertEqual(
                json.loads((folder / "r.json").read_text())["measurements"], self.harness.rows
            )
            self.harness.save_roofline(folder / "r.svg")
            self.assertIn("2: summing", (folder / "r.svg").read_text())
            self.assertRaisesRegex(kiln.InputError, "r.txt", self.harness.save, folder / "r.txt")

    def test_ctrl_c_ends_a_sweep(self):
        def interrupt():
            raise KeyboardInterrupt

        self.assertRaises(KeyboardInterrupt, self.harness.sweep, lambda n: interrupt, {"n": [1, 2]})

    def test_tunes_among_variants_with_the_same_output(self):
        out = np.zeros(4, np.float16)

        def variant(ms):
            def run():
                out[:] = 2 if ms == 0 else 1
                time.sleep(ms / 1000)

            return bench.Work(run, outputs=[out])

        (best,) = self.harness.tune(variant, {"ms": [60, 1, 0]})
        self.assertEqual(best["parameters"], {"ms": 1})
        self.assertIn("element 0 is 2, not 1", str(self.harness))
        with self.assertRaisesRegex(kiln.ExecutionError, "Every variant failed.*TypeError"):
            self.harness.tune(variant, {"ms": ["x"]})
        with self.assertRaises(kiln.ExecutionError):
            self.harness.tune(lambda k: bench.Work(list, outputs=[out[::2]]), {"k": [1]})

    def test_compares_with_the_samples_interleaved(self):
        calls = []
        variants = {
            name: bench.Work(lambda name=name: calls.append(name), reset=list) for name in "ab"
        }
        first, second = self.harness.compare(variants)
        self.assertEqual((first["verdict"], second["parameters"]), ("baseline", {"variant": "b"}))
        self.assertEqual("".join(calls[-6:]), "abbaab")

    def test_refuses_bad_options(self):
        for options in ({"cache": "warm"}, {"samples": 0}, {"stream": "x"}, {"timeout": -1}):
            self.assertRaises(kiln.InputError, bench.Harness, "cpu", **options)
        self.assertRaisesRegex(
            kiln.InputError, "same name", self.harness.sweep, print, {"n": [1, "1"]}
        )


class GpuBenchTest(unittest.TestCase):
    """Each adds one to 64 MiB, which takes any GPU more than 10 microseconds."""

    COUNT = 1 << 24

    def setUp(self):
        if why := why_no_gpu():
            self.skipTest(why)

    def assert_is_seen(self, run, **options):
        row = bench.Harness("gpu", samples=10, **options).measure(run)
        self.assertGreater(row["hot_min_ms"], 0.01)

    @needs("cupy")
    def test_cupy(self):
        import cupy

        x = cupy.zeros(self.COUNT, cupy.float32)
        self.assert_is_seen(lambda: cupy.add(x, 1, out=x))
        with cupy.cuda.Stream(non_blocking=True) as stream:
            self.assert_is_seen(lambda: cupy.add(x, 1, out=x), stream=stream)
        self.assertIn("No work reached", bench.Harness("gpu").measure(list)["warning"])

    @needs("torch")
    def test_torch(self):
        import torch

        x = torch.ones(2 * self.COUNT, dtype=torch.bfloat16, device="cuda")
        y = torch.empty_like(x)
        self.assert_is_seen(lambda: torch.add(x, 1, out=y))
        runs = {
            "add": lambda: torch.add(x, 1, out=y),
            "double": lambda: torch.mul(x, 2, out=y),
            "triple": lambda: torch.mul(x, 3, out=y),
        }
        works = {name: bench.Work(run, outputs=[y]) for name, run in runs.items()}
        wrong, _, right = bench.Harness("gpu", samples=3).compare(works)
        self.assertIn("element 0 is 3, not 2", wrong["error"])
        self.assertGreater(right["ratio"], 0)

    @needs("numba", "numba_cuda")
    def test_numba(self):
        from numba import cuda

        @cuda.jit
        def add_one(x):
            x[cuda.grid(1)] += 1

        x = cuda.to_device(np.zeros(self.COUNT, np.float32))
        try:
            add_one[1, 1](x)
        except AttributeError as error:
            self.skipTest(f"This numba-cuda does not suit this NumPy: {error}")
        self.assert_is_seen(lambda: add_one[self.COUNT // 256, 256](x))

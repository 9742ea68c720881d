"""Columns that kernels decode and encode, as a GPU does with large ones."""

import os
import subprocess
import sys
import unittest
from pathlib import Path


class DeviceLoadTest(unittest.TestCase):
    def assert_pass(self, forced: str, *modules: str) -> None:
        done = subprocess.run(
            [sys.executable, "-B", "-m", "unittest", *modules],
            cwd=Path(__file__).parent,
            env={**os.environ, "KILN_FORCE": forced},
            capture_output=True,
            text=True,
        )
        self.assertEqual(done.returncode, 0, done.stderr)

    def test_kernels_take_sound_input_without_the_host(self) -> None:
        nested = (f"test_parquet_nested.NestedParquet{on}Test" for on in ("", "OnGpu"))
        self.assert_pass("device_loads strict_loads", "sound_loads", *nested)

    def test_the_other_tests_of_input_hold_with_them(self) -> None:
        parquet = (
            "test_parquet",
            "test_parquet_random",
            "test_parquet_nested.OddNestedParquetTest",
        )
        self.assert_pass("device_loads", *parquet, "test_arrow_layouts", "test_zones")

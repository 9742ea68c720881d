"""A script for DuckDB's package prints the same once its import is changed."""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

from harness import needs

SCRIPT = Path(__file__).with_name("everyday.py").read_text()


@needs("duckdb", "numpy", "pandas", "polars")
class EverydayTest(unittest.TestCase):
    maxDiff = None

    def output_of(self, script: str) -> list[str]:
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-B", "-c", script]
            done = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        return done.stdout.splitlines()

    def test_the_same_output_under_both_imports(self) -> None:
        changed = SCRIPT.replace("\nimport duckdb\n", "\nimport kiln as duckdb\n")
        self.assertNotEqual(changed, SCRIPT)
        expected = self.output_of(SCRIPT)
        self.assertGreater(len(expected), 250)
        self.assertEqual(self.output_of(changed), expected)

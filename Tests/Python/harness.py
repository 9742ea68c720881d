"""What the tests of the Python package share."""

import functools
import importlib.util
import os
import struct
import subprocess
import sys
import tempfile
import textwrap
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import kiln

_Test = TypeVar("_Test", bound=Callable[..., Any])

ENDLESS = "SELECT sum(i % 7) FROM range(100000000000000000) t(i)"


def needs(*modules: str) -> Callable[[_Test], _Test]:
    missing = [name for name in modules if importlib.util.find_spec(name) is None]
    return unittest.skipIf(missing, f"{', '.join(missing)} is not installed")


@functools.cache
def why_no_gpu() -> str | None:
    try:
        kiln.connect(target="gpu").close()
    except kiln.DeviceError as error:
        if os.environ.get("KILN_REQUIRE_GPU") == "1":
            raise
        return str(error)
    return None


def run_python(program: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-B", "-c", textwrap.dedent(program)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300)


def edit_footer(path: str, old: bytes, new: bytes) -> None:
    data = Path(path).read_bytes()
    start = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    assert old in data[start:-8]
    footer = data[start:-8].replace(old, new)
    Path(path).write_bytes(data[:start] + footer + struct.pack("<I", len(footer)) + b"PAR1")


class ConnectionTest(unittest.TestCase):
    """Each test has a new connection and an empty folder."""

    target = "cpu"

    def setUp(self) -> None:
        if self.target == "gpu" and (why := why_no_gpu()):
            self.skipTest(why)
        self.db = kiln.connect(target=self.target, threads=2)
        self.addCleanup(self.db.close)
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def assert_both(self, query: str, expected: list[Any], params: Any = None) -> None:
        """Kiln, and then DuckDB, give these rows."""
        self.assertEqual(self.db.sql(query, params, executor="native").fetchall(), expected)
        self.assertEqual(self.db.sql(query, params, executor="duckdb").fetchall(), expected)

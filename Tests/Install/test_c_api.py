"""A C program that the system's compiler builds against an installed Kiln, outside the checkout.

It also runs in an unpacked bundle, which is such an installation.
"""

import os
import re
import shutil
import subprocess
import unittest
from pathlib import Path

from outside import BUILD, ROOT, new_folder, run, snippets

STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"]


class CApiTest(unittest.TestCase):
    folder: Path
    prefix: Path

    @classmethod
    def setUpClass(cls) -> None:
        cls.folder = new_folder(cls)
        cls.prefix = ROOT
        if not (ROOT / "lib/libkiln.so").exists():
            cls.prefix = cls.folder / "prefix"
            run("cmake", "--install", BUILD, "--prefix", cls.prefix, cwd=cls.folder)

    def build(self, source: Path) -> Path:
        compiler = shutil.which("gcc", path=os.defpath) or shutil.which("clang")
        if compiler is None:
            self.skipTest("There is no C compiler")
        lib = self.prefix / "lib"
        flags = [f"-I{self.prefix}/include", f"-L{lib}", f"-Wl,-rpath,{lib}", "-lkiln", "-pthread"]
        run(compiler, *STRICT, source, *flags, "-o", source.stem, cwd=self.folder)
        return self.folder / source.stem

    def start(self, *command: str | Path) -> subprocess.CompletedProcess[str]:
        """With no DuckDB to be had."""
        env = os.environ | {"KILN_CACHE_DIR": "off", "KILN_DUCKDB_LIBRARY": "/nonexistent"}
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)

    def check_example(self, target: str) -> None:
        done = self.start(self.build(self.prefix / "share/doc/kiln/examples/CApi.c"), target)
        has_no_gpu = target == "gpu" and done.returncode == 1 and not done.stdout
        if has_no_gpu and not os.environ.get("KILN_REQUIRE_GPU"):
            self.skipTest(done.stderr.strip())
        self.assertEqual(done.returncode, 0, done.stderr)
        device, streamed, cancelled, squares = done.stdout.splitlines()
        self.assertEqual(device, f"on the {target.upper()}")
        rows, total, batches = map(int, re.findall(r"\d+", streamed))
        self.assertEqual((rows, total), (3_999_000, sum(range(1000, 4_000_000))))
        self.assertGreater(batches, 1)
        self.assertEqual(cancelled, "cancelled")
        self.assertEqual(squares, f"rows 1, total {sum(i * i for i in range(1000))}, batches 1")

    def test_the_example_on_the_cpu(self) -> None:
        self.check_example("cpu")

    def test_the_example_on_a_gpu(self) -> None:
        self.check_example("gpu")

    def test_the_manuals_functions_compile(self) -> None:
        source = self.folder / "functions.c"
        source.write_text(
            "".join(snippets("docs/user-code.md", "c")) + "int main(void) { return 0; }"
        )
        self.assertEqual(self.start(self.build(source)).returncode, 0)

    def test_the_manuals_program(self) -> None:
        source = self.folder / "manual.c"
        source.write_text(snippets("docs/c-api.md", "c")[0])
        done = self.start(self.build(source))
        self.assertEqual((done.stdout, done.stderr), ("3\n4\n", ""))

"""An installed Kiln in programs that have their own copies of its libraries."""

import os
import re
import shutil
import subprocess
import sys
import unittest
from pathlib import Path

import pyarrow
import pyarrow.parquet
from outside import BARE, BUILD, new_folder, run

HOSTS = Path(__file__).resolve().parent / "Hosts"
TOOLCHAIN = Path(sys.prefix) / "lib"
LIBRARIES = ["glog", "gflags", "boost_json", "z", "zstd", "lz4", "icuuc", "icui18n", "duckdb"]

# Each is a compiler, and how it links.
COMPILERS: list[list[str]] = [["clang++"], ["clang++", "-fuse-ld=lld", "-static-libstdc++"]]
if system := shutil.which("c++", path=os.defpath):
    COMPILERS += [[system], [system, "-static-libstdc++"]]

QUERIES = {
    "SELECT sum(n)::BIGINT FROM 'gzip.parquet'": 45,
    "SELECT sum(n)::BIGINT FROM 'zstd.parquet'": 45,
    "SELECT sum(n)::BIGINT FROM 'lz4.parquet'": 45,
    "SELECT hour(TIMESTAMPTZ '2024-07-01 12:00:00+00' AT TIME ZONE 'Asia/Tokyo')": 21,
}


def symbols(file: Path, *options: str) -> set[str]:
    command = ["llvm-nm", "-D", "--defined-only", "--just-symbol-name", *options]
    return {line.partition("@")[0] for line in run(*command, file, cwd=BUILD).splitlines()}


class HostTest(unittest.TestCase):
    folder: Path
    prefix: Path

    @classmethod
    def setUpClass(cls) -> None:
        cls.folder = new_folder(cls)
        cls.prefix = cls.folder / "prefix"
        run("cmake", "--install", BUILD, "--prefix", cls.prefix, cwd=cls.folder)
        for codec in ("gzip", "zstd", "lz4"):
            table = pyarrow.table({"n": range(10)})
            pyarrow.parquet.write_table(table, cls.folder / f"{codec}.parquet", compression=codec)

    def build(self, compiler: list[str], name: str, *more: str) -> Path:
        """A compiler's object file serves all its links."""
        compiled = self.folder / f"{name}.{Path(compiler[0]).name}.o"
        if not compiled.exists():
            options = ["-std=c++20", f"-I{self.prefix}/include", "-c", "-o", str(compiled)]
            run(compiler[0], *options, HOSTS / f"{name}.cpp", cwd=self.folder)
        kiln = [f"-L{self.prefix}/lib", f"-Wl,-rpath,{self.prefix}/lib", "-lkiln", "-lkiln_device"]
        run(*compiler, compiled, *kiln, *more, "-pthread", "-o", name, cwd=self.folder)
        return self.folder / name

    def check_answers(self, reader: Path) -> None:
        answers = run(reader, *QUERIES, cwd=self.folder, env=BARE).split()
        self.assertEqual(list(map(int, answers)), list(QUERIES.values()))

    def test_exceptions_are_as_the_hosts_own(self) -> None:
        expected = ["unwinding 1", "input", "unwinding 1", "host's 7", "uncaught 0, current 0"]
        for compiler in COMPILERS:
            with self.subTest(compiler):
                output = run(self.build(compiler, "Exceptions"), cwd=self.folder, env=BARE)
                self.assertEqual(output.splitlines(), [*expected, "terminating for input"])

    def test_a_host_links_the_same_libraries(self) -> None:
        libraries = ["-Wl,--no-as-needed", *(f"-l{name}" for name in LIBRARIES)]
        self.check_answers(self.build(["clang++"], "Reader", *libraries))

    def test_kiln_calls_nothing_of_the_hosts(self) -> None:
        """This host has every symbol of those libraries, as a trap."""
        names = set().union(*(symbols(TOOLCHAIN / f"lib{name}.so") for name in LIBRARIES))
        names = {name for name in names if re.fullmatch(r"(_Z|[a-zA-Z])\w+", name)}
        of_std = re.compile(r"_Z(T.)?Z?N?K?(S[ta]|9__gnu_cxx)")  # The host itself needs these.
        traps = "".join(f".weak {name}\n{name}:\n" for name in names if not of_std.match(name))
        (self.folder / "traps.s").write_text(traps + "ud2\n")
        self.check_answers(
            self.build(["clang++", "-fuse-ld=lld"], "Reader", "traps.s", "-rdynamic")
        )

    def test_the_host_finds_nothing_of_kilns(self) -> None:
        """But for the process's heap and handlers. Kiln's DuckDB is not in the host's scope."""
        theirs = [TOOLCHAIN / f"lib{name}.so" for name in [*LIBRARIES, "stdc++"]]
        names = set().union(*(symbols(file) for file in theirs))
        versions = "(GLIBCXX|CXXABI|ZLIB)_"
        allowed = re.compile(rf"_Z[nd]|__cxa_(get_globals|allocate|free)|_ZSt\d+[gs]et_|{versions}")
        copies = sorted(self.prefix.glob("lib/kiln/kln*"))
        self.assertGreater(len(copies), len(LIBRARIES))
        for copy in copies:
            common = symbols(copy) & names
            self.assertEqual([name for name in common if not allowed.match(name)], [], copy)

    def test_the_exports_are_what_the_headers_declare(self) -> None:
        headers = "".join(file.read_text() for file in self.prefix.glob("include/kiln/**/*.h"))
        defined = set(re.findall(r"(?:class|struct|namespace) (?:kiln::)?(\w+) [:{]", headers))
        for library in ("libkiln.so", "libkiln_device.so"):
            exports = symbols(self.prefix / "lib" / library, "--demangle")
            self.assertGreater(len(exports), 100)
            for export in exports:
                *scopes, name = re.split(r"[(<\[]", export.split(" for ")[-1])[0].split("::")
                self.assertLessEqual(set(scopes), defined, export)
                self.assertRegex(headers, rf"\W{re.escape(name)}[(\[ ]", export)

    def test_a_library_that_is_not_duckdb_1_5_is_refused(self) -> None:
        for source, cause in (
            ('const char* duckdb_library_version() { return "v2.0.1"; }', "is DuckDB v2.0.1"),
            ('const char* duckdb_library_version() { return "v1.50.0"; }', "is DuckDB v1.50.0"),
            ("int other;", "is not DuckDB"),
        ):
            (self.folder / "other.c").write_text(source)
            run("clang", "-shared", "-fPIC", "other.c", "-o", "other.so", cwd=self.folder)
            env = BARE | {"KILN_DUCKDB_LIBRARY": f"{self.folder}/other.so"}
            command = [str(self.prefix / "bin/kiln"), "sql", "SELECT 1"]
            done = subprocess.run(command, env=env, capture_output=True, text=True)
            self.assertGreater(done.returncode, 0)
            self.assertIn(f"SQL needs DuckDB 1.5, but {self.folder}/other.so {cause}", done.stderr)

    def test_the_builds_package_loads_after_other_libraries(self) -> None:
        program = f"""
import ctypes, pyarrow, _duckdb
ctypes.CDLL(_duckdb.__file__, ctypes.RTLD_GLOBAL)
import kiln
print([kiln.sql(query).fetchone()[0] for query in {list(QUERIES)}])
"""
        env = BARE | {"PYTHONPATH": str(BUILD / "python")}
        output = run(sys.executable, "-B", "-c", program, cwd=self.folder, env=env)
        self.assertEqual(output, f"{list(QUERIES.values())}\n")

"""An installed Kiln that was then moved, used with no toolchain."""

import os
import re
import shutil
import sys
import unittest
from pathlib import Path

from outside import (
    BARE,
    BUILD,
    ENCODED,
    ROOT,
    new_folder,
    run,
    served_parquet,
    snippets,
    write_encoded,
)

ADBC_QUERY = """
import pyarrow  # It brings its own C++ runtime into the process first.
from adbc_driver_manager import dbapi
with dbapi.connect(driver="kiln") as db, db.cursor() as cursor:
    cursor.execute("SELECT max(i) FROM range(?) t(i)", [43])
    print(cursor.fetchall(), cursor.adbc_statement.get_option("kiln.native"))
"""


class InstallTest(unittest.TestCase):
    folder: Path
    prefix: Path
    by_manifest: str

    @classmethod
    def setUpClass(cls) -> None:
        cls.folder = new_folder(cls)
        first = cls.folder / "first place"
        run("cmake", "--install", BUILD, "--prefix", first, cwd=cls.folder)
        drivers = {"ADBC_DRIVER_PATH": str(first / "etc/adbc/drivers")}
        cls.by_manifest = run(sys.executable, "-c", ADBC_QUERY, cwd=cls.folder, env=BARE | drivers)
        cls.prefix = first.rename(cls.folder / "moved")

    def test_the_command(self) -> None:
        query = "SELECT max(i) AS m FROM range(43) t(i)"
        command = [str(self.prefix / "bin/kiln"), "sql", "--no-fallback", "--format", "csv", query]
        self.assertEqual(run(*command, cwd=self.folder, env=BARE), "m\n42\n")

    def test_remote_files(self) -> None:
        query = f"SELECT sum(i) AS n FROM '{served_parquet(self.folder, self)}'"
        command = [str(self.prefix / "bin/kiln"), "sql", "--no-fallback", "--format", "csv", query]
        self.assertEqual(run(*command, cwd=self.folder, env=BARE), "n\n42\n")

    def test_the_trimmed_icu_has_all_that_duckdb_uses(self) -> None:
        script = """
            SELECT count(*), sum(hash(name, abbrev, utc_offset)) FROM pg_timezone_names();
            FROM icu_calendar_names() ORDER BY ALL;
            SELECT s FROM (VALUES ('z'), ('ä'), ('中'), ('啊')) t(s) ORDER BY s COLLATE sv;
            SELECT s FROM (VALUES ('z'), ('ä'), ('中'), ('啊')) t(s) ORDER BY s COLLATE zh;
            SET TimeZone = 'America/Sao_Paulo';
            SELECT strftime(TIMESTAMPTZ '2018-11-03 12:00:00 EST' + INTERVAL 1 DAY, '%c %Z %z');
            SET Calendar = 'japanese';
            SELECT era(t), year(t) FROM (SELECT TIMESTAMPTZ '2020-01-01 00:00:00+00' AS t);
        """
        whole, trimmed = (
            run(root / "bin/kiln", "sql", "--format", "csv", script, cwd=self.folder, env=BARE)
            for root in (BUILD, self.prefix)
        )
        self.assertEqual(trimmed, whole)

    def test_the_trimmed_icu_converts_a_csv_file(self) -> None:
        write_encoded(self.folder)
        for encoding, text in ENCODED.items():
            query = f"SELECT DISTINCT note FROM '{encoding}.csv'"
            command = [str(self.prefix / "bin/kiln"), "sql", "--format", "csv", query]
            self.assertIn(text, run(*command, cwd=self.folder, env=BARE))

    def test_the_driver_manager_finds_the_manifest(self) -> None:
        self.assertEqual(self.by_manifest, "[(42,)] true\n")

    def test_nothing_comes_from_the_toolchain_or_the_build(self) -> None:
        for binary in ("bin/kiln", "lib/kiln/libduckdb.so", "lib/kiln/klnhttpfs.so"):
            listing = run("ldd", self.prefix / binary, cwd=self.folder)
            for name, path in re.findall(r"(\S+) => (\S+)", listing):
                is_the_systems = re.match(r"lib(c|m|dl|rt|pthread|resolv|gcc_s)\.", name)
                self.assertTrue(
                    path.startswith(("/lib", "/usr/lib") if is_the_systems else str(self.prefix)),
                    listing,
                )

    def test_the_kernel_authors_kit(self) -> None:
        """Its GoogleTest is the toolchain's, which the system's compiler can only compile for."""
        work = self.folder / "kit"
        shutil.copytree(ROOT / "Tests/Kit", work)
        (work / "CMakeLists.txt").write_text("""
            cmake_minimum_required(VERSION 3.25)
            project(Kit CXX)
            find_package(GTest REQUIRED)
            find_package(Kiln REQUIRED)
            add_executable(bench Benchmarks.cpp)
            target_link_libraries(bench PRIVATE kiln::bench_main)
            add_library(tests OBJECT Failures.cpp)
            target_link_libraries(tests PRIVATE kiln::gtest)
        """)
        compiler = shutil.which("c++", path=os.defpath) or "clang++"
        settings = f"-DCMAKE_CXX_COMPILER={compiler}", f"-DKiln_ROOT={self.prefix}"
        run(
            "cmake", "-G", "Ninja", "-B", "build", f"-DGTest_ROOT={sys.prefix}", *settings, cwd=work
        )
        run("cmake", "--build", "build", cwd=work)
        table = run(work / "build/bench", "copying", "--samples", "1", cwd=work, env=BARE)
        self.assertIn("From=double type2=int8_t", table)

    def test_programs_build_against_it(self) -> None:
        """With the system's compiler, and so its older libstdc++, if it has one."""
        work = self.folder / "program"
        (work / "tools").mkdir(parents=True)
        compiler = shutil.which("c++", path=os.defpath) or shutil.which("clang++")
        (work / "tools/c++").write_text(f'#!/bin/sh\nexec {compiler} "$@"\n')
        (work / "tools/c++").chmod(0o755)
        path = f"{work}/tools:{os.defpath}:{os.environ['PATH']}"
        env = {"PATH": path, "PREFIX": str(self.prefix)}

        (work / "main.cpp").write_text(snippets("docs/sql.md", "cpp")[-1])
        (work / "CMakeLists.txt").write_text(snippets("docs/install.md", "cmake")[0])
        for script, program in zip(
            snippets("docs/install.md", "sh"), ("build/app", "app"), strict=True
        ):
            run("sh", "-ec", script, cwd=work, env=env)
            output = run(work / program, cwd=work, env=BARE)
            self.assertRegex(output, r"^42 rows on .*\n.*nowhere does not exist")

        (work / "main.c").write_text(snippets("docs/adbc.md", "c")[0])
        kiln = "$(pkg-config --cflags --libs $PREFIX/lib/pkgconfig/kiln.pc)"
        flags = f"-idirafter {sys.prefix}/include {kiln}"
        run("sh", "-c", f"c++ -x c main.c -x none {flags} -o c-app", cwd=work, env=env)
        self.assertEqual(run(work / "c-app", cwd=work, env=BARE), "42 rows\n")

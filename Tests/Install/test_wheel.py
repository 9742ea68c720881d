"""pip builds the wheel from a Git repository, and installs it in a new virtual environment.

The compiler cache has nearly every object already. No index is used.
"""

import os
import shutil
import sys
import sysconfig
import unittest
import zipfile
from pathlib import Path

from outside import BARE, ENCODED, ROOT, new_folder, run, served_parquet, snippets, write_encoded

MOST_BYTES = 60_000_000

QUERY = """
import kiln, os
t = {"i": [40, 2]}
print(kiln.sql("SELECT sum(i) FROM t", executor="native").fetchall())
print(kiln.sql("SELECT note FROM 'shift_jis.csv'").fetchone()[0])
print(os.path.exists(kiln.adbc.driver_path()))
print([line for line in open("/proc/self/maps") if "/lib/libduckdb" in line])
"""

REMOTE = """
import kiln, sys
try:
    print(kiln.sql(f"SELECT sum(i) FROM '{sys.argv[1]}'", executor="native").fetchall())
except kiln.InputError as error:
    print(error)
"""

IN_DUCKDB = """
import kiln.duckdb
connection = kiln.duckdb.connect()
print(connection.sql("SELECT sum(i) FROM range(100000) t(i)").fetchall())
print(connection.sql("SELECT engine FROM kiln_log()").fetchall())
"""


def commit_working_tree(repository: Path) -> None:
    names = run("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=ROOT).split("\0")
    for name in filter(lambda name: (ROOT / name).is_file(), names):
        (repository / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, repository / name)
    author = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for step in (["init"], ["add", "."], ["commit", "--no-verify", "--no-gpg-sign", "-m", "Test"]):
        run("git", *author, *step, cwd=repository)


class WheelTest(unittest.TestCase):
    @unittest.skipUnless((ROOT / ".git").exists(), "the sources are not a Git repository")
    def test_from_git_to_a_query(self) -> None:
        folder = new_folder(type(self))
        commit_working_tree(folder / "repository")
        pip = [sys.executable, "-m", "pip", "--cache-dir", folder / "cache"]
        alone = ["--no-deps", "--no-index"]
        commit = run("git", "rev-parse", "HEAD", cwd=folder / "repository").strip()
        source = f"git+file://{folder}/repository@{commit}"
        run(*pip, "wheel", *alone, "--no-build-isolation", source, cwd=folder, env=dict(os.environ))
        [wheel] = folder.glob("kiln_sql-*.whl")
        print(wheel.name, "has", wheel.stat().st_size, "bytes")
        self.assertLessEqual(wheel.stat().st_size, MOST_BYTES)

        # pip has kept what it built of that commit, so installing from its URL builds nothing.
        (folder / "example.txt").write_text("".join(snippets("README.md", "pycon")))
        for name, origin in (("from_url", f"kiln-sql @ {source}"), ("venv", wheel)):
            python = folder / name / "bin/python"
            run(sys.executable, "-m", "venv", "--without-pip", name, cwd=folder)
            run(*pip, "--python", python, "install", *alone, origin, cwd=folder)
            [packages] = folder.glob(f"{name}/lib/*/site-packages")
            (packages / "pyarrow").symlink_to(Path(sysconfig.get_path("platlib"), "pyarrow"))
            report = run(python, "-m", "doctest", "-v", "example.txt", cwd=folder, env=BARE)
            self.assertRegex(report, r"\n[1-9]\d* passed")

        write_encoded(folder)
        lines = run(python, "-c", QUERY, cwd=folder, env=BARE).splitlines()
        self.assertEqual(lines, ["[(42,)]", ENCODED["shift_jis"], "True", "[]"])
        self.assertTrue((packages / "kiln/py.typed").exists())

        url = served_parquet(folder, self)
        self.assertIn("kiln-sql-remote", run(python, "-c", REMOTE, url, cwd=folder, env=BARE))
        remote = f"{source}#subdirectory=Python/Remote"
        run(*pip, "wheel", *alone, "--no-build-isolation", remote, cwd=folder, env=dict(os.environ))
        [part] = folder.glob("kiln_sql_remote-*.whl")
        print(part.name, "has", part.stat().st_size, "bytes")
        with zipfile.ZipFile(wheel) as core, zipfile.ZipFile(part) as added:
            self.assertEqual(set(core.namelist()) & set(added.namelist()), set())
        run(*pip, "--python", python, "install", *alone, part, cwd=folder)
        self.assertEqual(run(python, "-c", REMOTE, url, cwd=folder, env=BARE), "[(42,)]\n")

        host = Path(run(sys.executable, ROOT / "Tests/Extension/host.py", cwd=folder).strip())
        for part in [*host.glob("duckdb"), *host.glob("duckdb-*"), *host.glob("_duckdb*")]:
            (packages / part.name).symlink_to(part)
        lines = run(python, "-c", IN_DUCKDB, cwd=folder, env=BARE).splitlines()
        self.assertEqual(lines, ["[(4999950000,)]", "[('kiln',)]"])
        # It runs on the system's C++ runtime, which may be as old as the wheel's tag allows.
        [extension] = packages.glob("kiln/duckdb/*.so")
        self.assertNotRegex(extension.read_bytes(), rb"GLIBCXX_3\.4\.3\d|CXXABI_1\.3\.1[4-9]")
        self.assertNotIn(os.fsencode(sys.prefix), extension.read_bytes())
        self.assertTrue((packages / "kiln/duckdb/sources/include/kiln/Session.h").is_file())

"""pip builds the wheel from a Git repository, and installs it in a new virtual environment.

The compiler cache has nearly every object already. No index is used.
"""

import os
import shutil
import sys
import sysconfig
import unittest
from pathlib import Path

from outside import BARE, ENCODED, ROOT, new_folder, run, write_encoded

MOST_BYTES = 60_000_000

QUERY = """
import kiln, os
t = {"i": [40, 2]}
print(kiln.sql("SELECT sum(i) FROM t", executor="native").fetchall())
print(kiln.sql("SELECT note FROM 'shift_jis.csv'").fetchone()[0])
print(os.path.exists(kiln.adbc.driver_path()))
print([line for line in open("/proc/self/maps") if "/lib/libduckdb" in line])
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
        pip = [sys.executable, "-m", "pip", "--no-cache-dir"]
        alone = ["--no-deps", "--no-index"]
        source = f"git+file://{folder}/repository"
        run(*pip, "wheel", *alone, "--no-build-isolation", source, cwd=folder, env=dict(os.environ))
        [wheel] = folder.glob("kiln_sql-*.whl")
        print(wheel.name, "has", wheel.stat().st_size, "bytes")
        self.assertLessEqual(wheel.stat().st_size, MOST_BYTES)

        python = folder / "venv/bin/python"
        run(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=folder)
        run(*pip, "--python", python, "install", *alone, wheel, cwd=folder)
        [packages] = folder.glob("venv/lib/*/site-packages")
        (packages / "pyarrow").symlink_to(Path(sysconfig.get_path("platlib"), "pyarrow"))
        write_encoded(folder)
        lines = run(python, "-c", QUERY, cwd=folder, env=BARE).splitlines()
        self.assertEqual(lines, ["[(42,)]", ENCODED["shift_jis"], "True", "[]"])
        self.assertTrue((packages / "kiln/py.typed").exists())

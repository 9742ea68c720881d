"""Packs the remote part (see relocate.py) as the wheel kiln-sql-remote, and prints its name.

Usage: remote_wheel.py FOLDER

Its files go beside the other private libraries of kiln-sql, of the same version.
"""

import platform
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from project import ROOT
from relocate import relocate


def main() -> None:
    [version] = re.findall(
        r"project\(Kiln VERSION ([0-9.]+)", (ROOT / "CMakeLists.txt").read_text()
    )
    name, tag = f"kiln_sql_remote-{version}", f"py3-none-manylinux_2_34_{platform.machine()}"
    with tempfile.TemporaryDirectory() as folder:
        duckdb = Path(sys.prefix).resolve() / "lib/libduckdb.so"
        relocate(Path(folder, "kiln"), [], duckdb, "llvm-strip", "remote")
        info = Path(folder, f"{name}.dist-info")
        info.mkdir()
        (info / "METADATA").write_text(
            f"Metadata-Version: 2.1\nName: kiln-sql-remote\nVersion: {version}\n"
            f"Summary: HTTP and S3 for Kiln\nRequires-Dist: kiln-sql=={version}\n"
        )
        (info / "WHEEL").write_text(f"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: {tag}\n")
        pack = [sys.executable, "-m", "wheel", "pack", "--dest-dir", sys.argv[1], folder]
        subprocess.run(pack, check=True, stdout=sys.stderr)
    print(f"{name}-{tag}.whl")


if __name__ == "__main__":
    main()

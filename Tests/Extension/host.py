"""Installs ThirdParty/host.txt in the cache, apart from the toolchain, whose DuckDB is 1.5.

Usage: host.py [ARG...]

Runs that environment's Python with the arguments. With none, prints the folder of its packages.
"""

import fcntl
import os
import subprocess
import sys
import zlib
from pathlib import Path

LISTING = Path(__file__).resolve().parents[2] / "ThirdParty/host.txt"


def install():
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kiln-dev"
    folder = cache / f"host-{zlib.crc32(LISTING.read_bytes() + os.fsencode(sys.prefix)):08x}"
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "installed").exists():
            venv = ["venv", "--system-site-packages", "--without-pip", folder]
            subprocess.run([sys.executable, "-m", *venv], check=True)
            pip = ["pip", "install", "-q", "--no-compile", "--only-binary", ":all:", "-r", LISTING]
            subprocess.run([folder / "bin/python", "-m", *pip], check=True, stdout=sys.stderr)
            (folder / "installed").touch()
    return folder


if __name__ == "__main__":
    environment = install()
    if len(sys.argv) > 1:
        os.execv(environment / "bin/python", [environment / "bin/python", *sys.argv[1:]])
    print(*environment.glob("lib/*/site-packages"))

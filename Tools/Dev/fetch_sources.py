"""Unpacks a part of each listed source archive in PREFIX/src, where CMake finds it.

Usage: fetch_sources.py LIST PREFIX
"""

import hashlib
import runpy
import sys
from pathlib import Path, PurePosixPath

# By its path, since the package around it is not built yet.
_SDIST = runpy.run_path(str(Path(__file__).parents[2] / "Python/kiln/duckdb/_sdist.py"))


def main() -> None:
    listing, prefix = map(Path, sys.argv[1:])
    for line in listing.read_text().splitlines():
        if line.startswith("#"):
            continue
        name, version, digest, part, *renamed = line.split()
        archive = _SDIST["download"](name, version)
        if hashlib.sha256(archive).hexdigest() != digest:
            sys.exit(f"The source archive of {name} {version} is not the one that {listing} pins")
        inside = PurePosixPath(f"{name}-{version}", part)
        _SDIST["unpack"](archive, inside, prefix / "src" / (renamed[0] if renamed else inside.name))


if __name__ == "__main__":
    main()

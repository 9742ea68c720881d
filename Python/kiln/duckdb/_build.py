"""Finds the extension for a release of DuckDB, or builds it from the sources in this package."""

from __future__ import annotations

import importlib
import os
import shlex
import shutil
import subprocess
import tempfile
import zlib
from pathlib import Path, PurePosixPath
from typing import Any

from ..errors import UnsupportedError
from . import _sdist

HERE = Path(__file__).parent
SOURCES = HERE / "sources"


def host() -> Any:
    """The package `duckdb`."""
    try:
        return importlib.import_module("duckdb")
    except ModuleNotFoundError as error:
        raise UnsupportedError("This needs DuckDB: pip install 'duckdb>=2'") from error


def require_supported(release: str) -> None:
    if int(release.partition(".")[0]) < 2:
        raise UnsupportedError(
            f"Kiln's extension needs DuckDB 2.0 or later, and this is {release}. Run:\n"
            "  pip install --upgrade 'duckdb>=2'\n"
            "Without it, kiln.connect() runs the SQL of DuckDB 1.5 and opens its files."
        )


def _in_cache(release: str) -> Path:
    """Another version of Kiln has other sources or headers, and so another folder."""
    digest = 0
    for file in sorted(file for file in SOURCES.rglob("*") if file.is_file()):
        digest = zlib.crc32(file.read_bytes(), digest)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "kiln" / "duckdb" / f"{digest:08x}" / f"for-duckdb-{release}.so"


def find(release: str) -> Path | None:
    if (shipped := HERE / f"for-duckdb-{release}.so").exists():
        return shipped
    return built if (built := _in_cache(release)).exists() else None


def build() -> Path:
    """For the installed release, with its headers from pip's index and the system's compiler."""
    release = host().__version__
    require_supported(release)
    compiler = shlex.split(os.environ.get("CXX") or "c++")
    if shutil.which(compiler[0]) is None:
        raise UnsupportedError(f"There is no {compiler[0]}: install g++ 12 or later, or set CXX")
    library = _in_cache(release)
    library.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=library.parent) as name:
        folder = Path(name)
        headers = PurePosixPath(f"duckdb-{release}/external/duckdb/src/include")
        _sdist.unpack(_sdist.download("duckdb", release), headers, folder / "host")
        files = sorted((SOURCES / "QueryEngine/Extension").glob("*.cpp"))
        lines = (f'#include "QueryEngine/Extension/{file.name}"\n' for file in files)
        (folder / "all.cpp").write_text("".join(lines))
        command: list[str | Path] = [*compiler, "-std=c++20", "-O1", "-DNDEBUG", "-w", "-fPIC"]
        command += ["-shared", "-fvisibility=hidden", "-Wl,-z,nodelete", "-pthread"]
        command += ["-I", SOURCES, "-I", SOURCES / "include", "-isystem", folder / "host"]
        command += [folder / "all.cpp", HERE.parent / "lib/libkiln.so", "-o", folder / library.name]
        if "pre_bind" not in (folder / "host/duckdb/planner/planner_extension.hpp").read_text():
            command.append("-DKILN_HOST_LACKS_PRE_BIND")
        if subprocess.run(command, check=False).returncode != 0:
            raise UnsupportedError(f"Kiln's extension does not compile for DuckDB {release}")
        return (folder / library.name).replace(library)

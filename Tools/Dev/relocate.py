"""Gives installed binaries private copies, in lib/kiln, of the toolchain's libraries.

A host program may have loaded other builds of the same libraries, above all an older libstdc++, and
the loader would then hand Kiln those. So the copies get names of their own (libz.so.1 becomes
klnz.so.1), and the C++ runtime symbol versions of its own: neither side can bind to the other's.
"""

import argparse
import json
import re
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

import elf
import icu_data

PRIVATE = "lib/kiln"

# A process can have only one of each.
_THE_SYSTEMS = re.compile(r"(lib(c|m|dl|rt|pthread|util|gcc_s|kiln\w*)\.so|ld-linux)")
_PRIVATE_VERSIONS = {"GLIBCXX_": "KILNCXX_", "CXXABI_": "KILABI_"}
_LINKED_STATICALLY = ["llvmdev", "libboost-headers", "cuda-nvvm-tools"]


def _private_name(name: str, toolchain: Path) -> str:
    for public, private in _PRIVATE_VERSIONS.items():
        if name.startswith(public):
            return name.replace(public, private)
    is_copied = name.startswith("lib") and (toolchain / name).exists()
    return "kln" + name[3:] if is_copied and not _THE_SYSTEMS.match(name) else name


def _isolate(file: Path, toolchain: Path) -> list[str]:
    """Returns the toolchain's libraries that `file` needs."""

    def rename(name: str) -> str:
        return _private_name(name, toolchain)

    def relative_only(paths: str) -> str:
        return ":".join(path for path in paths.split(":") if path.startswith("$ORIGIN"))

    binary = elf.Elf(file)
    needed = [name for name in binary.entries(elf.NEEDED) if rename(name) != name]
    binary.change_entries(rename, elf.NEEDED, elf.SONAME)
    binary.change_entries(relative_only, elf.RPATH, elf.RUNPATH)
    binary.change_versions(rename)
    binary.weaken_unique_symbols()
    file.write_bytes(binary.data)
    return needed


def _copy_licences(libraries: set[str], toolchain: Path, folder: Path) -> None:
    """From conda's cache of packages, where the toolchain is a conda environment."""
    files = {f"lib/{name}" for name in libraries}
    for record in sorted(toolchain.parent.glob("conda-meta/*.json")):
        package = json.loads(record.read_text())
        if package["name"] in _LINKED_STATICALLY or not files.isdisjoint(package["files"]):
            for name in ("info/licenses", "share/licenses"):
                licences = Path(package.get("extracted_package_dir", record), name)
                if licences.is_dir():
                    shutil.copytree(licences, folder / package["name"], dirs_exist_ok=True)


def relocate(prefix: Path, binaries: Iterable[Path], duckdb: Path, strip: str) -> None:
    toolchain = duckdb.parent
    pending = [duckdb.name, *(name for file in binaries for name in _isolate(file, toolchain))]
    copied: set[str] = set()
    (prefix / PRIVATE).mkdir(parents=True, exist_ok=True)
    for name in pending:
        if name in copied:
            continue
        copied.add(name)
        # Kiln loads DuckDB by its path.
        copy = prefix / PRIVATE / (name if name == duckdb.name else _private_name(name, toolchain))
        partial = copy.with_name(copy.name + ".partial")  # A running program may be using `copy`.
        subprocess.run([strip, "--strip-unneeded", toolchain / name, "-o", partial], check=True)
        pending += _isolate(partial, toolchain)
        if name.startswith("libicudata."):
            icu_data.blank_unused(partial)
        partial.replace(copy)
    _copy_licences(copied, toolchain, prefix / "share/doc/kiln/licenses")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--duckdb", type=Path, required=True, help="the toolchain's libduckdb.so")
    parser.add_argument("--strip", default="strip")
    parser.add_argument("prefix", type=Path)
    parser.add_argument("binaries", nargs="+", help="relative to the prefix")
    arguments = parser.parse_args()
    binaries = [arguments.prefix / name for name in arguments.binaries]
    relocate(arguments.prefix, binaries, arguments.duckdb, arguments.strip)


if __name__ == "__main__":
    main()

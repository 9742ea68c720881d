"""Gives Kiln's binaries private copies, in lib/kiln, of the toolchain's libraries.

The loader finds libraries and symbols by name, among all that a process has loaded, and a host may
have other builds of the same libraries. So the copies get names of their own (libz.so.1 becomes
klnz.so.1), and so do their symbols: neither side can then bind to the other's.

DuckDB's httpfs extension, and the copies that only it needs, are the remote part. Kiln runs without
it, so a wheel or a bundle can leave it out, and it can be made alone.
"""

import argparse
import json
import re
import shutil
import subprocess
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import elf
import icu_data

PRIVATE = "lib/kiln"

# A process can have only one of each.
_THE_SYSTEMS = re.compile(r"(lib(c|m|dl|rt|pthread|util|gcc_s|kiln\w*)\.so|ld-linux)")

# What the C++ runtime has once for the process: the heap, each thread's exceptions, and the
# handlers. These keep their names, so that Kiln uses the host's, of any version, if it has them.
# So does `main`, which kiln::bench_main gives to a user's program.
_OF_THE_PROCESS = re.compile(
    r"main|_Z(n[wa]m|d[la]Pv).*"
    r"|__cxa_(get_globals(_fast)?|(allocate|free)(_dependent)?_exception)"
    r"|_ZSt\d+[gs]et_(terminate|unexpected|new_handler).*"
)
# It takes DuckDB's symbols, and the C++ runtime, from the DuckDB that loads it.
_EXTENSION = "for-duckdb-"
# The extension's file, and the name that it would have as a library.
_HTTPFS, _HTTPFS_LIBRARY = "httpfs.duckdb_extension", "libhttpfs.so"
_LINKED_STATICALLY = ["llvmdev", "libboost-headers", "cuda-nvvm-tools"]


def _source_of(library: str, toolchain: Path) -> Path:
    if library == _HTTPFS_LIBRARY:
        return max(toolchain.parent.glob(f"duckdb/extensions/v1.5.*/*/{_HTTPFS}"))
    return toolchain / library


def _private_name(library: str, toolchain: Path) -> str:
    library = _HTTPFS_LIBRARY if library == _HTTPFS else library
    is_copied = library.startswith("lib") and _source_of(library, toolchain).exists()
    return "kln" + library[3:] if is_copied and not _THE_SYSTEMS.match(library) else library


def _forget_toolchain(binary: elf.Elf) -> None:
    for paths in binary.entries(elf.RPATH, elf.RUNPATH):
        paths.text = ":".join(path for path in paths.text.split(":") if path.startswith("$ORIGIN"))


def _redirect(binary: elf.Elf, toolchain: Path) -> list[str]:
    """Points `binary` at the private copies. Returns the toolchain's names for those."""
    _forget_toolchain(binary)
    for library in binary.entries(elf.NEEDED, elf.SONAME):
        library.text = _private_name(library.text, toolchain)
    needed = (library.text for library in binary.entries(elf.NEEDED))
    return ["lib" + name[3:] for name in needed if name.startswith("kln")]


def _rename_symbols(ours: list[elf.Elf], copies: dict[str, elf.Elf], duckdb: str) -> None:
    binaries = [*ours, *copies.values()]
    private = {symbol.text for copy in copies.values() for symbol in copy.defined}
    for binary in binaries:
        for symbol in binary.defined + binary.undefined:
            if binary is copies[duckdb] and symbol.text.startswith("duckdb_"):
                # Kiln looks the C API up in this file alone, which no one else searches.
                binary.set_visibility(symbol, elf.PROTECTED)
            elif symbol.text in private and not _OF_THE_PROCESS.fullmatch(symbol.text):
                symbol.text = elf.with_same_hash(symbol.text)
        for symbol in binary.undefined:
            if _OF_THE_PROCESS.fullmatch(symbol.text):
                binary.drop_version(symbol)  # Or LLD would not export a static runtime's.

    files_naming = Counter(
        text
        for binary in binaries
        for text in {symbol.text for symbol in binary.defined + binary.undefined}
    )
    for name, copy in copies.items():
        if name.startswith("libstdc++."):
            # All of it stays, for a wheel that is loaded after an installed Kiln. It binds at once:
            # a runtime that the host loads later must not take over half of the exceptions' state.
            copy.bind_now()
            continue
        if name == _HTTPFS_LIBRARY:  # It is the same whether or not its user is at hand.
            continue
        # What only its own file uses needs no name. That makes room, and saves the loader's time.
        for symbol in copy.defined:
            if files_naming[symbol.text] == 1 and not symbol.text.startswith("duckdb_"):
                copy.set_visibility(symbol, elf.HIDDEN)
                symbol.text = "kln"  # GNU ld refuses an empty one.


def _copy_licences(
    libraries: Iterable[str], packages: list[str], toolchain: Path, folder: Path
) -> None:
    """From conda's cache of packages, where the toolchain is a conda environment."""
    files = {str(_source_of(name, toolchain).relative_to(toolchain.parent)) for name in libraries}
    for record in sorted(toolchain.parent.glob("conda-meta/*.json")):
        package = json.loads(record.read_text())
        if package["name"] in packages or not files.isdisjoint(package["files"]):
            for name in ("info/licenses", "share/licenses"):
                licences = Path(package.get("extracted_package_dir", record), name)
                if licences.is_dir():
                    shutil.copytree(licences, folder / package["name"], dirs_exist_ok=True)


def _copy(
    names: list[str], copies: dict[str, elf.Elf], prefix: Path, duckdb: Path, strip: str
) -> None:
    """Adds these libraries, and those that they need, to `copies`."""
    toolchain, pending = duckdb.parent, list(names)
    (prefix / PRIVATE).mkdir(parents=True, exist_ok=True)
    for name in pending:
        if name in copies:
            continue
        # Kiln loads DuckDB by its path. A running program may be using the last copy.
        copy = name if name == duckdb.name else _private_name(name, toolchain)
        partial = prefix / PRIVATE / f"{copy}.partial"
        source = _source_of(name, toolchain)
        subprocess.run([strip, "--strip-unneeded", source, "-o", partial], check=True)
        if name.startswith("libicudata."):
            icu_data.blank_unused(partial)
        copies[name] = elf.Elf(partial)
        pending += _redirect(copies[name], toolchain)
        if name == _HTTPFS_LIBRARY:
            for paths in copies[name].entries(elf.RPATH, elf.RUNPATH):
                paths.text = "$ORIGIN"


def relocate(
    prefix: Path, binaries: Iterable[Path], duckdb: Path, strip: str, part: str = "all"
) -> None:
    """`binaries` are all that will use the copies, which keep only the symbols that those need.

    `part` is "all", "core" or "remote".
    """
    toolchain = duckdb.parent
    ours = []
    for file in binaries:
        binary = elf.Elf(file)
        if file.name.startswith(_EXTENSION):
            _forget_toolchain(binary)
            binary.save()
        else:
            ours.append(binary)
    needed = [duckdb.name, *(name for binary in ours for name in _redirect(binary, toolchain))]
    if part == "remote":
        needed += ["libz.so.1", "libzstd.so.1"]  # libkiln needs them too, so the core has them.
    copies: dict[str, elf.Elf] = {}
    _copy([name for name in needed if name != _HTTPFS_LIBRARY], copies, prefix, duckdb, strip)
    core = set(copies)
    if _HTTPFS_LIBRARY in needed or part == "remote":
        _copy([_HTTPFS_LIBRARY], copies, prefix, duckdb, strip)
    kept = {"all": set(copies), "core": core, "remote": set(copies) - core}[part]

    _rename_symbols(ours, copies, duckdb.name)
    for binary in ours:
        binary.save()
    for name, binary in copies.items():
        if name in kept:
            binary.save()
            binary.file.replace(binary.file.with_suffix(""))
        else:
            binary.file.unlink()
    packages = [] if part == "remote" else _LINKED_STATICALLY
    _copy_licences(kept, packages, toolchain, prefix / "share/doc/kiln/licenses")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--duckdb", type=Path, required=True, help="the toolchain's libduckdb.so")
    parser.add_argument("--strip", default="strip")
    parser.add_argument("--part", choices=("all", "core"), default="all")
    parser.add_argument("prefix", type=Path)
    parser.add_argument("binaries", nargs="+", help="relative to the prefix")
    arguments = parser.parse_args()
    binaries = [arguments.prefix / name for name in arguments.binaries]
    relocate(arguments.prefix, binaries, arguments.duckdb, arguments.strip, arguments.part)


if __name__ == "__main__":
    main()

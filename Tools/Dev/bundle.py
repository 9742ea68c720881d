"""Packs an installed Kiln, its tests and benchmarks for a machine with no toolchain or network.

Each member of the archive is an xz stream of its own, kept until the file changes. Streams that
follow one another are still one .tar.xz, so packing again compresses only what is new.
"""

import argparse
import hashlib
import lzma
import shutil
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from elf import is_elf
from project import CPP_SUFFIXES, ROOT, all_files, cache_folder, core_count
from relocate import PRIVATE, relocate

LIMIT_MIB, REMOTE_MIB = 57, 12
TOP = "kiln"
PACKAGES_OWN = ("python/kiln/lib/", "python/kiln/share/")  # The bundle has these at its top.
ENVIRONMENT = Path(sys.prefix).resolve()


def _files_under(folder: Path, name: str) -> dict[str, Path]:
    if folder.is_file():
        return {name: folder}
    if not folder.is_dir():
        sys.exit(f"There is no file or folder {folder}")
    files = (file for file in sorted(folder.rglob("*")) if file.is_file())
    return {f"{name}/{file.relative_to(folder)}": file for file in files}


def _stage(build: Path, with_remote: bool) -> Path:
    """An installed Kiln, and beside it the build's other programs and its Python package.

    There is room for one libkiln, so all use the variant that tests link.
    """
    stage = build.resolve() / "bundle-stage"
    shutil.rmtree(stage, ignore_errors=True)
    settings = [f"-DCMAKE_INSTALL_PREFIX={stage}", "-DKILN_WILL_MOVE=ON"]
    for component in ("libraries", "Unspecified"):
        install = ["cmake", *settings, f"-DCOMPONENT={component}", "-P", "cmake_install.cmake"]
        subprocess.run(install, cwd=build, check=True, stdout=subprocess.DEVNULL)
    files: dict[str, Path] = {}
    for folder, name in (("bin", "bin"), ("lib", "lib"), ("internal", "lib"), ("python", "python")):
        files |= _files_under(build / folder, name)
    binaries = []
    for name, file in files.items():
        if "__pycache__" not in file.parts and not name.startswith(PACKAGES_OWN):
            (stage / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(file, stage / name)
            binaries += [stage / name] if is_elf(file) else []
    relocate(
        stage,
        binaries,
        ENVIRONMENT / "lib/libduckdb.so",
        "llvm-strip",
        "all" if with_remote else "core",
    )
    return stage


def _members(stage: Path, extras: list[str]) -> dict[str, Path]:
    members = {str(file.relative_to(stage)): file for file in _files_under(stage, "").values()}
    members["bin/tpchgen-cli"] = ENVIRONMENT / "bin/tpchgen-cli"
    for file in all_files():
        is_source = file.suffix in CPP_SUFFIXES - {".cu"} or file.name == "CMakeLists.txt"
        if file.parts[0] in ("Tests", "Benchmarks", "docs") and not is_source:
            members[str(file)] = ROOT / file
    members["run-tests"] = ROOT / "Tools/Dev/run-bundled-tests"
    for extra in extras:
        name, _, path = extra.rpartition("=")
        members |= _files_under(Path(path), name or Path(path).name)
    return members


def _tar_entry(name: str, content: bytes, mode: int) -> bytes:
    info = tarfile.TarInfo(f"{TOP}/{name}")
    info.size, info.mode, info.mtime = len(content), mode, 1_000_000_000
    return info.tobuf() + content + bytes(-len(content) % tarfile.BLOCKSIZE)


def _compress(name: str, file: Path, build: Path) -> Path:
    """The member's stream. The toolchain's files never change, so they are worth a slow level."""
    is_third_party = file.is_relative_to(ENVIRONMENT) or name.startswith(PRIVATE + "/")
    folder = cache_folder("bundle") if is_third_party else build / "bundle-cache"
    content, mode = file.read_bytes(), file.stat().st_mode & 0o755
    stream = folder / hashlib.sha1(f"{name} {mode} ".encode() + content).hexdigest()
    if stream.exists():
        return stream
    filters = [{"id": lzma.FILTER_LZMA2, "preset": 6 if is_third_party else 0}]
    if content.startswith(b"\x7fELF"):
        content = subprocess.check_output(["llvm-strip", "--strip-unneeded", file, "-o", "-"])
        filters.insert(0, {"id": lzma.FILTER_X86})
    partial = stream.with_suffix(".partial")
    partial.write_bytes(lzma.compress(_tar_entry(name, content, mode), filters=filters))
    return partial.rename(stream)


def pack(members: dict[str, Path], build: Path, archive: Path) -> None:
    (build / "bundle-cache").mkdir(exist_ok=True)
    largest_first = sorted(members, key=lambda name: -members[name].stat().st_size)
    with ThreadPoolExecutor(core_count()) as pool:
        streams = list(pool.map(lambda name: _compress(name, members[name], build), largest_first))
    archive.parent.mkdir(parents=True, exist_ok=True)
    with archive.open("wb") as out:
        for stream in streams:
            with stream.open("rb") as source:
                shutil.copyfileobj(source, out)
        out.write(lzma.compress(bytes(2 * tarfile.BLOCKSIZE)))
    for stale in set((build / "bundle-cache").iterdir()) - set(streams):
        stale.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bundle", description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=ROOT / "build/kiln-bundle.tar.xz")
    parser.add_argument(
        "--add", action="append", default=[], metavar="[NAME=]PATH", help="another file or folder"
    )
    parser.add_argument("--remote", action="store_true", help="add what reads HTTP and S3")
    parser.add_argument("--build", type=Path, default=ROOT / "build/release")
    arguments = parser.parse_args()

    stage = _stage(arguments.build, arguments.remote)
    pack(_members(stage, arguments.add), arguments.build, arguments.output)
    shutil.rmtree(stage)
    mebibytes = arguments.output.stat().st_size / 2**20
    print(f"{arguments.output}: {mebibytes:.1f} MiB. Unpack it and run {TOP}/run-tests.")
    if mebibytes >= (limit := LIMIT_MIB + REMOTE_MIB * arguments.remote):
        sys.exit(f"That is over the limit of {limit} MiB")


if __name__ == "__main__":
    main()

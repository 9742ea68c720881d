"""Facts about the checkout that the development scripts share."""

import functools
import os
import re
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CPP_SUFFIXES = {".h", ".cpp", ".cu", ".cuh"}

_INCLUDE = re.compile(r'^\s*#\s*include\s*[<"]([^>"]+)[>"]')


def cache_folder(name: str) -> Path:
    """A folder that all of the user's checkouts share."""
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "kiln-dev" / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def core_count() -> int:
    return len(os.sched_getaffinity(0))


def all_files() -> list[Path]:
    """The project's files, relative to ROOT: those that Git does not ignore."""
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    listing = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if listing.returncode == 0:
        paths = {Path(name) for name in listing.stdout.split("\0") if name}
    else:  # An unpacked archive.
        paths = {path.relative_to(ROOT) for path in ROOT.rglob("*")}
        paths = {path for path in paths if path.parts[0] != "build"}
    return sorted(path for path in paths if (ROOT / path).is_file())


@functools.cache
def includes(file: Path) -> list[tuple[int, str]]:
    """The line and the name of each #include."""
    lines = enumerate((ROOT / file).read_text().splitlines(), start=1)
    return [(number, match[1]) for number, line in lines if (match := _INCLUDE.match(line))]


def resolve_include(file: Path, name: str) -> Path | None:
    """The project's file that `name` means in `file`, if it is one."""
    for folder in (file.parent, Path(), Path("include")):
        if (ROOT / folder / name).is_file():
            return Path(os.path.normpath(folder / name))
    return None


@functools.cache
def inputs_of(source: Path) -> frozenset[Path]:
    """`source` and all the project's files that it includes, directly or not."""
    found = {source}
    pending = [source]
    while pending:
        file = pending.pop()
        for _, name in includes(file):
            header = resolve_include(file, name)
            if header and header not in found:
                found.add(header)
                pending.append(header)
    return frozenset(found)

"""Runs clang-tidy on the translation units whose inputs have not passed before."""

import hashlib
import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from project import ROOT, cache_folder, core_count, inputs_of

# For sources that CMake builds by a command of its own.
_DEFAULT_FLAGS = ["-std=c++20", f"-I{ROOT}", f"-I{ROOT}/include"]


@dataclass(frozen=True)
class _Unit:
    """What the compiler is given: one source, or a file that includes those of one folder."""

    file: Path
    command: str  # Empty if the build has none.
    sources: frozenset[Path]


def _units(build: Path, every_source: set[Path]) -> list[_Unit]:
    units: list[_Unit] = []
    missing = set(every_source)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        file = Path(entry["file"]).resolve()
        names = [str(file)]
        if file.parent.name == "Unity":
            names = re.findall(r'#include "(.+)"', file.read_text())
        paths = ((ROOT / name).resolve() for name in names)
        sources = {path.relative_to(ROOT) for path in paths if path.is_relative_to(ROOT)}
        if sources & missing:
            units.append(_Unit(file, entry["command"], frozenset(sources & every_source)))
            missing -= sources
    return units + [_Unit(ROOT / source, "", frozenset([source])) for source in sorted(missing)]


def _sources_covering(files: list[Path], every_source: list[Path]) -> set[Path]:
    """The sources among `files`, and for each header that they miss, a source that includes it."""
    sources = [file for file in files if file.suffix == ".cpp"]
    for header in (file for file in files if file.suffix == ".h"):
        if not any(header in inputs_of(source) for source in sources):
            users = [source for source in every_source if header in inputs_of(source)]
            sources += sorted(users, key=lambda source: source.stem != header.stem)[:1]
    return set(sources)


class _Tidy:
    def __init__(self, build: Path) -> None:
        self._build = build
        self._version = subprocess.check_output(["clang-tidy", "--version"], text=True)

    def _stamp(self, unit: _Unit) -> Path:
        digest = hashlib.sha256((self._version + unit.command.replace(str(ROOT), "")).encode())
        inputs = {file for source in unit.sources for file in inputs_of(source)}
        for file in [Path(".clang-tidy"), *sorted(inputs)]:
            digest.update(bytes(file) + (ROOT / file).read_bytes())
        return cache_folder("lint") / digest.hexdigest()

    def passes(self, unit: _Unit) -> bool:
        stamp = self._stamp(unit)
        if stamp.exists():
            return True
        flags = ["-p", str(self._build)] if unit.command else ["--", *_DEFAULT_FLAGS]
        command = ["clang-tidy", "--quiet", "--config-file=.clang-tidy", str(unit.file), *flags]
        result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
        if result.returncode != 0:
            print(result.stdout or result.stderr, end="", flush=True)
            return False
        stamp.touch()
        return True


def check(files: list[Path], every_file: list[Path], build: Path) -> bool:
    every_source = [file for file in every_file if file.suffix == ".cpp"]
    wanted = _sources_covering(files, every_source)
    units = [unit for unit in _units(build, set(every_source)) if unit.sources & wanted]
    units.sort(key=lambda unit: -len(unit.sources))
    with ThreadPoolExecutor(core_count()) as pool:
        results = list(pool.map(_Tidy(build).passes, units))
    return all(results)

"""Runs clang-tidy on the sources whose inputs have not passed before."""

import hashlib
import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from project import ROOT, cache_folder, core_count, inputs_of

# For sources that CMake builds by a command of its own, such as the runtime's bitcode.
_DEFAULT_FLAGS = ["-std=c++20", f"-I{ROOT}", f"-I{ROOT}/include"]


def _sources_covering(files: list[Path], every_source: list[Path]) -> list[Path]:
    """The sources among `files`, and for each header that they miss, a source that includes it."""
    sources = [file for file in files if file.suffix == ".cpp"]
    for header in (file for file in files if file.suffix == ".h"):
        if not any(header in inputs_of(source) for source in sources):
            users = [source for source in every_source if header in inputs_of(source)]
            sources += sorted(users, key=lambda source: source.stem != header.stem)[:1]
    return sources


class _Tidy:
    def __init__(self, build: Path) -> None:
        self._build = build
        entries = json.loads((build / "compile_commands.json").read_text())
        self._commands = {Path(entry["file"]).resolve(): entry["command"] for entry in entries}
        self._version = subprocess.check_output(["clang-tidy", "--version"], text=True)

    def _stamp(self, source: Path) -> Path:
        command = self._commands.get(ROOT / source, "").replace(str(ROOT), "")
        digest = hashlib.sha256((self._version + command).encode())
        for file in [Path(".clang-tidy"), *sorted(inputs_of(source))]:
            digest.update(bytes(file) + (ROOT / file).read_bytes())
        return cache_folder("lint") / digest.hexdigest()

    def passes(self, source: Path) -> bool:
        stamp = self._stamp(source)
        if stamp.exists():
            return True
        flags = (
            ["-p", str(self._build)] if ROOT / source in self._commands else ["--", *_DEFAULT_FLAGS]
        )
        command = ["clang-tidy", "--quiet", str(source), *flags]
        result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
        if result.returncode != 0:
            print(result.stdout or result.stderr, end="", flush=True)
            return False
        stamp.touch()
        return True


def check(files: list[Path], every_file: list[Path], build: Path) -> bool:
    sources = _sources_covering(files, [file for file in every_file if file.suffix == ".cpp"])
    with ThreadPoolExecutor(core_count()) as pool:
        results = list(pool.map(_Tidy(build).passes, sources))
    return all(results)

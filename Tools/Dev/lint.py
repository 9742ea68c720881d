"""Checks, or formats, the project's C++ and Python. Every warning is an error."""

import argparse
import itertools
import re
import subprocess
import sys
from pathlib import Path

import layers
import tidy
from project import CPP_SUFFIXES, ROOT, all_files


def _run(command: list[str], files: list[Path]) -> bool:
    return not files or subprocess.run([*command, *files], cwd=ROOT).returncode == 0


def _check_layers(files: list[Path]) -> bool:
    problems = [problem for file in files for problem in layers.violations(file)]
    for problem in problems:
        print(problem, flush=True)
    return not problems


_TYPE = re.compile(r"(?:struct|class|enum class) (\w+)(?: final)? [:{]")


def _check_type_names(files: list[Path]) -> bool:
    """Two types of one name share their implicit functions, and no linker says so."""
    homes: dict[tuple[str, ...], Path] = {}
    unique = True
    for file in files:
        scope: list[str] = []
        for line in (ROOT / file).read_text().splitlines():
            if match := re.fullmatch(r"namespace ?([\w:]*) \{", line):
                scope.append(match[1])
            elif line.startswith("}  // namespace"):
                del scope[-1:]
            elif "" not in scope and (match := _TYPE.match(line)):
                home = homes.setdefault((*scope, match[1]), file)
                if home != file:
                    print(f"{file}: {match[1]} is also a type in {home}", flush=True)
                    unique = False
    return unique


def _check_types(files: list[Path]) -> bool:
    """Each folder's scripts import one another, so each folder is a run of its own."""
    command = [
        "mypy",
        "--strict",
        "--no-error-summary",
        "--no-warn-unused-configs",
        "--cache-dir=build/mypy",
    ]
    folders = itertools.groupby(
        sorted(files, key=lambda file: file.parent), lambda file: file.parent
    )
    results = [_run(command, list(group)) for _, group in folders]
    return all(results)


def _select(every_file: list[Path], wanted: list[Path]) -> list[Path]:
    chosen: set[Path] = set()
    for path in wanted:
        matches = {file for file in every_file if (ROOT / file).is_relative_to(path.resolve())}
        if not matches:
            sys.exit(f"{path} is not a file or folder of the project")
        chosen |= matches
    return sorted(chosen) if wanted else every_file


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="files or folders; by default all")
    parser.add_argument("--format", action="store_true", help="rewrite the files' layout")
    parser.add_argument("--build", type=Path, default=ROOT / "build/release")
    arguments = parser.parse_args()

    every_file = all_files()
    files = _select(every_file, arguments.paths)
    cpp = [file for file in files if file.suffix in CPP_SUFFIXES]
    python = [file for file in files if file.suffix in (".py", ".pyi")]
    if arguments.format:
        results = {
            "clang-format": _run(["clang-format", "-i"], cpp),
            "ruff imports": _run(["ruff", "check", "--quiet", "--select=I", "--fix"], python),
            "ruff format": _run(["ruff", "format", "--quiet"], python),
        }
    else:
        results = {
            "clang-format": _run(["clang-format", "--dry-run", "--Werror"], cpp),
            "layers": _check_layers(cpp),
            "type names": _check_type_names(cpp),
            "ruff format": _run(["ruff", "format", "--quiet", "--diff"], python),
            "ruff": _run(["ruff", "check", "--quiet"], python),
            "mypy": _check_types([file for file in python if file.parts[0] != "Tests"]),
            "clang-tidy": tidy.check(cpp, every_file, arguments.build),
        }
    if failed := [name for name, passed in results.items() if not passed]:
        sys.exit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()

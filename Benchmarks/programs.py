"""Finds and runs the programs that the benchmark scripts need."""

import csv
import io
import os
import shutil
import subprocess
import sys
from pathlib import Path

_ROOT = Path(__file__).resolve().parents[1]


def find(name: str) -> str:
    """Looks in a bundle's bin, then in a checkout's build, then on PATH."""
    folders = [_ROOT / "bin", _ROOT / "build/release/bin", os.environ.get("PATH", "")]
    path = shutil.which(name, path=os.pathsep.join(map(str, folders)))
    if path is None:
        sys.exit(
            f"Cannot find {name}. In a checkout: ./dev build kiln-cli; ./dev exec {sys.argv[0]}"
        )
    return path


def kiln_sql(*arguments: str | Path) -> subprocess.CompletedProcess[str]:
    """Runs `kiln sql` with CSV output, whether or not it succeeds."""
    command = [find("kiln"), "sql", "--format", "csv", "--null", "NULL", *map(str, arguments)]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8")


def describe_failure(result: subprocess.CompletedProcess[str]) -> str:
    return f"exit status {result.returncode}: {result.stderr.strip()}"


def parse_csv(text: str) -> list[list[str]]:
    """The header and the rows. A blank line is a row of one empty string."""
    return [row or [""] for row in csv.reader(io.StringIO(text))]


def query(sql: str) -> list[list[str]]:
    """The rows that a script prints, without the header. Exits if it fails."""
    result = kiln_sql("--target", "cpu", sql)
    if result.returncode != 0:
        sys.exit(describe_failure(result))
    return parse_csv(result.stdout)[1:]

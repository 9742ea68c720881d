"""What the checks against stored answers share."""

import argparse
import math
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

Rows = Sequence[Sequence[Any]]


def same_value(actual: Any, expected: Any) -> bool:
    """Only floats may differ, since they are summed in another order."""
    if isinstance(actual, float) and isinstance(expected, float):
        both_nan = math.isnan(actual) and math.isnan(expected)
        return both_nan or math.isclose(actual, expected, rel_tol=1e-9)
    return type(actual) is type(expected) and bool(actual == expected)


def first_difference(actual: Rows, expected: Rows, same: Callable[[Any, Any], bool]) -> str | None:
    for number, (row, right) in enumerate(zip(actual, expected, strict=False), start=1):
        if len(row) != len(right) or not all(map(same, row, right)):
            return f"row {number} is {row}, and should be {right}"
    return None if len(actual) == len(expected) else f"{len(actual)} rows, not {len(expected)}"


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--target", default="auto", help="as in kiln sql")
    parser.add_argument("--only", default="*", metavar="PATTERNS", help="such as q01,q06 or '1*'")


def check_each(folder: Path, only: str, check: Callable[[Path], str | None]) -> None:
    """Prints the verdict on each .sql file, and exits with 1 if any is wrong."""
    files = sorted({file for pattern in only.split(",") for file in folder.glob(f"{pattern}.sql")})
    if not files:
        sys.exit(f"No .sql file in {folder} matches {only}")
    passed = 0
    for file in files:
        problem = check(file)
        passed += problem is None
        print(f"{file.stem}: {'ok' if problem is None else 'FAILED: ' + problem}", flush=True)
    print(f"{passed} of {len(files)} passed")
    sys.exit(0 if passed == len(files) else 1)

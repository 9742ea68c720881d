#!/usr/bin/env python3
"""Runs a folder of SQL scripts through `kiln sql`, and checks each outcome.

Beside NAME.sql is either NAME.csv, the right result with NULL printed as NULL, or NAME.error, a
word that the error must contain.
"""

import argparse
import fnmatch
import math
import re
from pathlib import Path

import checking
import programs

# Only a DOUBLE that needs most of its digits can differ by the order of a sum.
_LONG_FLOAT = re.compile(r"-?(?=[\d.]{15,19}(e|$))\d+\.\d+(e[-+]\d+)?")


def _same(actual: str, expected: str) -> bool:
    if actual == expected or not (_LONG_FLOAT.fullmatch(actual) or _LONG_FLOAT.fullmatch(expected)):
        return actual == expected
    try:
        return math.isclose(float(actual), float(expected), rel_tol=1e-12)
    except ValueError:
        return False


def _check(script: Path, target: str, may_fall_back: bool) -> str | None:
    native = [] if may_fall_back else ["--no-fallback"]
    result = programs.kiln_sql("--target", target, "-f", script, *native)
    if script.with_suffix(".error").exists():
        word = script.with_suffix(".error").read_text().strip()
        if result.returncode == 1 and word.lower() in result.stderr.lower():
            return None
        return f"expected an error with '{word}', got {programs.describe_failure(result)}"
    if result.returncode != 0:
        return programs.describe_failure(result)
    expected = programs.parse_csv(script.with_suffix(".csv").read_text(encoding="utf-8"))
    return checking.first_difference(programs.parse_csv(result.stdout), expected, _same)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument(
        "--may-fall-back", default="", metavar="PATTERNS", help="cases that DuckDB may run"
    )
    checking.add_options(parser)
    arguments = parser.parse_args()

    def check(script: Path) -> str | None:
        patterns = arguments.may_fall_back.split(",")
        may_fall_back = any(fnmatch.fnmatch(script.stem, pattern) for pattern in patterns)
        return _check(script, arguments.target, may_fall_back)

    checking.check_each(arguments.folder, arguments.only, check)


if __name__ == "__main__":
    main()

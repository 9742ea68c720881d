"""Builds Kiln's extension for the installed release of DuckDB."""

import argparse
import sys

from ..errors import Error
from . import _build

parser = argparse.ArgumentParser(prog="python -m kiln.duckdb", description=__doc__)
parser.add_argument("command", choices=["build"])
parser.parse_args()
try:
    print(f"Built {_build.build()}")
except Error as error:
    sys.exit(str(error))

"""Builds a conda-forge environment with py-rattler, on a machine that has no conda.

Usage: create_environment.py PACKAGE_LIST PREFIX
"""

import asyncio
import importlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

RATTLER = "py-rattler==0.28.*"


def _fetch_rattler(folder: Path) -> None:
    """Puts the package in `folder`/site, with this Python's pip or else that of a new venv."""
    python = sys.executable
    if subprocess.run([python, "-m", "pip", "--version"], capture_output=True).returncode != 0:
        if subprocess.run([python, "-m", "venv", folder / "venv"]).returncode != 0:
            sys.exit("Setting up needs micromamba, mamba or conda, or else Python with pip or venv")
        python = str(folder / "venv/bin/python")
    install = [python, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    quiet = os.environ | {"PIP_ROOT_USER_ACTION": "ignore"}
    subprocess.run([*install, "--target", folder / "site", RATTLER], check=True, env=quiet)


async def _create(packages: list[str], prefix: str) -> None:
    rattler = importlib.import_module("rattler")
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], packages, virtual_packages=machine)
    await rattler.install(records, prefix, show_progress=sys.stderr.isatty())


def main() -> None:
    package_list, prefix = sys.argv[1:]
    lines = (line.partition("#")[0].strip() for line in Path(package_list).read_text().splitlines())
    with tempfile.TemporaryDirectory() as folder:
        _fetch_rattler(Path(folder))
        sys.path.insert(0, f"{folder}/site")
        asyncio.run(_create([line for line in lines if line], prefix))


if __name__ == "__main__":
    main()

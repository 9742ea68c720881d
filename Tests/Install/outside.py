"""The docs' snippets, and commands that run as they would on a user's machine."""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("KILN_BUILD", ROOT / "build/release"))

# No toolchain, and nothing else either.
BARE = {"PATH": "/nonexistent", "KILN_CACHE_DIR": "off"}


def snippets(page: str, language: str) -> list[str]:
    text = (ROOT / page).read_text()
    return re.findall(rf"^```{language}\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)


def new_folder(suite: type[unittest.TestCase]) -> Path:
    folder = tempfile.TemporaryDirectory()
    suite.addClassCleanup(folder.cleanup)
    return Path(folder.name)


def run(*command: str | Path, cwd: Path, env: dict[str, str] | None = None) -> str:
    """The output of a command that must succeed."""
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True)
    if done.returncode != 0:
        raise AssertionError(f"{command} ended with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout

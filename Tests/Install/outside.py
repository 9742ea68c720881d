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

# Each needs a converter of ICU's data, and has enough text for its encoding to be told.
ENCODED = {
    "euc_kr": "우리는 아침에 기차를 타고 도시를 떠나서 저녁에 큰 호수가 있는 마을에 도착했습니다",
    "shift_jis": "朝の電車はとても混んでいたので、私たちは駅から会社まで歩いて行きました",
}


def write_encoded(folder: Path) -> None:
    """ENCODING.csv for each of `ENCODED`, whose column `note` has that text."""
    for encoding, text in ENCODED.items():
        rows = "".join(f"{row},{text}\n" for row in range(20))
        (folder / f"{encoding}.csv").write_text("id,note\n" + rows, encoding=encoding)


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

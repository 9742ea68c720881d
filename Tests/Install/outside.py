"""The docs' snippets, and commands that run as they would on a user's machine."""

import os
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("KILN_BUILD", ROOT / "build/release"))

# No toolchain, and nothing else either.
BARE = {"PATH": "/nonexistent", "KILN_CACHE_DIR": "off"}

# Each needs a converter of ICU's data, and has enough text for its encoding to be told.
ENCODED = {
    "big5": "我們早上坐火車離開城市。晚上到了一個有大湖的地方。大家都說這是一次很好的旅行",
    "euc_jp": "朝の電車はとても混んでいたので、私たちは駅から会社まで歩いて行きました",
    "gb18030": "我们早上坐火车离开城市。晚上到了一个有大湖的地方。大家都说这是一次很好的旅行",
    "euc_kr": "우리는 아침에 기차를 타고 도시를 떠나서 저녁에 큰 호수가 있는 마을에 도착했습니다",
    "shift_jis": "朝の電車はとても混んでいたので、私たちは駅から会社まで歩いて行きました",
}


def write_encoded(folder: Path) -> None:
    """ENCODING.csv for each of `ENCODED`, whose column `note` has that text."""
    for encoding, text in ENCODED.items():
        rows = "".join(f"{row},{text}\n" for row in range(20))
        (folder / f"{encoding}.csv").write_text("id,note\n" + rows, encoding=encoding)


def served_parquet(folder: Path, test: unittest.TestCase) -> str:
    """The URL, on loopback, of a file whose column `i` adds up to 42."""
    sys.path.append(str(ROOT / "Tests/Remote"))
    from front import Front, folder_origin

    copy = "COPY (SELECT unnest([40, 2]) AS i) TO 'served.parquet'"
    run(BUILD / "bin/kiln", "sql", copy, cwd=folder, env=BARE)
    front = Front(folder_origin(folder))
    test.addCleanup(front.close)
    return f"{front.url}/served.parquet"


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

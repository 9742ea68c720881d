"""Runs the real `kiln` program, which the variable KILN names, in a scratch folder."""

import fcntl
import os
import pty
import select
import struct
import subprocess
import tempfile
import termios
import unittest
from pathlib import Path
from typing import Any

KILN = os.environ.get("KILN") or str(Path(__file__).parents[2] / "build/release/bin/kiln")
STAND_IN = Path(KILN).parents[1] / "lib/libkiln_stand_in_driver.so"

# Tests must not fill the user's cache of kernels.
os.environ["KILN_CACHE_DIR"] = "off"

# Only so that a hang fails its test.
PATIENCE_SECONDS = 120

# Over a few rows, a query that takes hours.
SETUP_ENDLESS = "CREATE TABLE big AS SELECT i FROM range(300000) r(i)"
ENDLESS = "SELECT count(*) FROM big a, big b, big c WHERE (a.i + b.i + c.i) % 1000003 = 7"


class KilnTest(unittest.TestCase):
    def setUp(self) -> None:
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        self.folder = Path(scratch.name)
        self.write("data/pets.csv", "name,legs\ncat,4\nhen,2\nant,6\ndog,4\n")

    def write(self, name: str, text: str) -> None:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text, encoding="utf-8")

    def kiln(
        self, *arguments: str, status: int = 0, **options: Any
    ) -> subprocess.CompletedProcess[str]:
        options = {"input": "", "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        result = subprocess.run(
            [KILN, *arguments],
            cwd=self.folder,
            encoding="utf-8",
            timeout=PATIENCE_SECONDS,
            **options,
        )
        self.assertEqual(result.returncode, status, result.stderr)
        return result

    def csv(self, *arguments: str, **options: Any) -> str:
        """The output of a successful, silent and native `kiln sql`."""
        result = self.kiln("sql", "--format", "csv", "--no-fallback", *arguments, **options)
        self.assertEqual(result.stderr, "")
        return result.stdout

    def start(self, *arguments: str, **options: Any) -> "subprocess.Popen[str]":
        options = {**dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE), **options}
        process = subprocess.Popen([KILN, *arguments], cwd=self.folder, text=True, **options)
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process


class Terminal:
    """`kiln sql` on a pseudo-terminal of 80 columns."""

    def __init__(self, test: KilnTest, *arguments: str) -> None:
        self._master, slave = pty.openpty()
        test.addCleanup(os.close, self._master)
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
        self._unread = b""
        self.process = test.start(
            "sql",
            *arguments,
            stdin=slave,
            stdout=slave,
            stderr=slave,
            env=os.environ | {"TERM": "xterm", "KILN_HISTORY": str(test.folder / "history")},
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(slave)
        self.read_to_prompt()

    def type(self, keys: str) -> None:
        os.write(self._master, keys.encode())

    def read_more(self, awaited: str) -> None:
        if not select.select([self._master], [], [], PATIENCE_SECONDS)[0]:
            raise AssertionError(f"Waited for {awaited!r}, and saw {self._unread!r}")
        data = os.read(self._master, 65536)
        self._unread += data
        self.notice(data)

    def notice(self, data: bytes) -> None:
        """Gets all that the terminal receives."""

    def read_to(self, text: str) -> str:
        """What appears before `text` does."""
        while text.encode() not in self._unread:
            self.read_more(text)
        before, _, self._unread = self._unread.partition(text.encode())
        return before.decode()

    def read_to_prompt(self) -> str:
        text = self.read_to("\nkiln> ")
        # The prompt is drawn just before the terminal stops handling lines itself.
        while termios.tcgetattr(self._master)[3] & termios.ICANON and self.process.poll() is None:
            select.select([], [], [], 0.005)
        return text

    def enter(self, keys: str) -> str:
        self.type(keys + "\r")
        return self.read_to_prompt()

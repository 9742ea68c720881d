"""The bar of a long statement."""

import contextlib
import os
import pty
import subprocess
import sys
import types
import unittest
from unittest import mock

import kiln
from harness import ENDLESS

PROGRAM = f"""
import kiln, sys
kiln._progress._SECONDS_BEFORE = 0.1
db = kiln.connect(target="cpu")
db.execute(sys.argv[1])
try:
    db.sql("{ENDLESS}", timeout=1)
except kiln.TimeoutError:
    print("stopped", end="", file=sys.stderr)
"""


def in_terminal(first: str) -> str:
    ours, theirs = pty.openpty()
    command = [sys.executable, "-B", "-c", PROGRAM, first]
    with subprocess.Popen(command, stderr=theirs, env={**os.environ, "TERM": "xterm"}):
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError):  # The program has ended.
            while piece := os.read(ours, 4096):
                shown += piece
    os.close(ours)
    return shown.decode()


class ProgressTest(unittest.TestCase):
    def test_a_terminal_shows_it_and_then_erases_it(self):
        *bars, last = in_terminal("SELECT 1").split("\r")
        self.assertRegex(bars[-1], r"\[ {20}\] +0%  \d s  Running")
        self.assertEqual(last, "\x1b[?7l\x1b[K\x1b[?7hstopped")

    def test_it_can_be_turned_off(self):
        for statement in ("SET enable_progress_bar = false", "PRAGMA disable_progress_bar"):
            self.assertEqual(in_terminal(statement), "stopped")

    def test_a_pipe_gets_none(self):
        done = subprocess.run([sys.executable, "-B", "-c", PROGRAM, ""], capture_output=True)
        self.assertEqual((done.stdout, done.stderr), (b"", b"stopped"))

    def test_a_notebook_updates_one_output_and_then_empties_it(self):
        ipython = mock.Mock(get_ipython=lambda: types.SimpleNamespace(kernel=None))
        with (
            mock.patch.dict(sys.modules, IPython=ipython),
            mock.patch("kiln._progress._SECONDS_BEFORE", 0.1),
            kiln.connect(target="cpu") as db,
        ):
            self.assertRaises(kiln.TimeoutError, db.sql, ENDLESS, timeout=1, executor="duckdb")
        ipython.display.display.assert_called_once()
        *updates, last = (x.args[0] for x in ipython.display.display().update.call_args_list)
        self.assertRegex(updates[-1]["text/html"], r"^<progress.*</progress> \d s .*DuckDB")
        self.assertEqual(last, {"text/html": "", "text/plain": ""})

"""Connections to stock DuckDB with and without the extension, and their comparison."""

import math
import os
import tempfile
import unittest
from pathlib import Path

import duckdb
import kiln
import kiln.duckdb


def _has_gpu():
    try:
        kiln.connect(target="gpu").close()
    except kiln.DeviceError:
        if os.environ.get("KILN_REQUIRE_GPU") == "1":
            raise
        return False
    return True


TARGET = "gpu" if _has_gpu() else "cpu"


def same(got, want):
    if isinstance(want, float) and isinstance(got, float):
        both_nan = math.isnan(got) and math.isnan(want)
        return both_nan or math.isclose(got, want, rel_tol=1e-12)
    if isinstance(want, dict) and isinstance(got, dict):
        return same(list(got.items()), list(want.items()))
    if isinstance(want, list | tuple) and type(got) is type(want):
        return len(got) == len(want) and all(map(same, got, want))
    return type(got) is type(want) and got == want


def outcome(connection, sql, parameters=None):
    """The names, types and rows of a statement, or its error."""
    try:
        connection.execute(sql, parameters)
        columns = [(name, str(kind)) for name, kind, *_ in connection.description or []]
        return columns, connection.fetchall()
    except duckdb.Error as error:
        return type(error).__name__, str(error)


def last_log(connection):
    """The engine and the reason of each entry about the last statement that read any rows."""
    return connection.execute(
        "SELECT engine, reason FROM kiln_log() QUALIFY statement = max(statement) OVER ()"
    ).fetchall()


def engines(connection):
    return [engine for engine, _ in last_log(connection)]


class Case(unittest.TestCase):
    """`self.db` has Kiln, and `self.plain` is another database, without it."""

    def setUp(self):
        self.db = self.connect()
        self.plain = self.enterContext(duckdb.connect())
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def connect(self, *args, **options):
        return self.enterContext(kiln.duckdb.connect(*args, target=TARGET, **options))

    def both(self, sql):
        self.db.execute(sql).fetchall()
        self.plain.execute(sql).fetchall()

    def agree(self, sql, ran_in=("kiln",), parameters=None):
        """Both give the same, and `kiln_log` names those engines. Returns the rows or message."""
        got, want = outcome(self.db, sql, parameters), outcome(self.plain, sql, parameters)
        self.assertTrue(same(got, want), f"{sql}\ngives {got!s:.600}\nand not {want!s:.600}")
        if ran_in is not None:
            self.assertEqual(engines(self.db), list(ran_in), f"{sql}\n{last_log(self.db)}")
        return got[1]

    def assert_left(self, sql, reason):
        self.agree(sql, None)
        log = last_log(self.db)
        self.assertEqual({engine for engine, _ in log}, {"duckdb"}, sql)
        self.assertIn(reason, log[0][1], sql)

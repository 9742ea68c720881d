"""Database files, spilled rows and transactions: what was stored stays stored."""

import datetime
import gzip
import os
import random
import stat
import tempfile
import unittest
from pathlib import Path
from unittest import mock

import kiln
from harness import ConnectionTest, needs, run_python


class FileTest(ConnectionTest):
    def setUp(self):
        super().setUp()
        self.path = self.folder / "shop.duckdb"

    def connect(self, path=None):
        connection = kiln.connect(path or self.path, target="cpu", threads=2)
        self.addCleanup(connection.close)
        return connection

    def other_process_can_open(self):
        return run_python(f"import kiln; kiln.connect({str(self.path)!r})").returncode == 0

    def test_every_name_of_a_file_gives_one_database(self):
        first = self.connect()
        first.sql("CREATE TABLE t (i INT)")
        (self.folder / "soft.duckdb").symlink_to(self.path)
        (self.folder / "hard.duckdb").hardlink_to(self.path)
        names = ["soft.duckdb", "hard.duckdb", "./shop.duckdb"]
        connections = [first] + [self.connect(self.folder / name) for name in names]
        for count, connection in enumerate(connections, 1):
            connection.sql("INSERT INTO t VALUES (?)", [count])
            for reader in connections:
                self.assertEqual(reader.sql("SELECT count(*) FROM t").fetchone(), (count,))
        for connection in connections:
            connection.close()
        self.assertEqual(self.connect().sql("SELECT sum(i) FROM t").fetchone(), (10,))

    def test_the_lock_lasts_exactly_as_long_as_the_last_connection(self):
        first, second = self.connect(), self.connect()
        first.close()
        self.path.read_bytes()  # Closing a file ends every POSIX lock that the process has on it.
        self.assertFalse(self.other_process_can_open())
        second.close()
        self.assertTrue(self.other_process_can_open())

    def test_an_attached_file_is_locked_until_it_is_detached(self):
        self.db.sql(f"ATTACH '{self.path}' AS shop")
        self.path.read_bytes()
        self.assertFalse(self.other_process_can_open())
        with self.assertRaisesRegex(kiln.InputError, "shop.duckdb"):
            self.connect()
        self.db.sql("DETACH shop")
        self.assertTrue(self.other_process_can_open())

    @needs("duckdb")
    def test_the_later_of_kiln_and_the_duckdb_module_is_refused(self):
        import duckdb

        with duckdb.connect(self.path):
            with self.assertRaisesRegex(kiln.InputError, "another copy of DuckDB"):
                self.connect()
            with self.assertRaisesRegex(kiln.InputError, "another copy of DuckDB"):
                self.db.sql(f"ATTACH '{self.path}'")
            self.assertFalse(self.other_process_can_open())
        self.connect()
        with self.assertRaisesRegex(duckdb.IOException, "lock"):
            duckdb.connect(self.path)
        self.assertFalse(self.other_process_can_open())

    def test_connections_keep_their_own_registered_tables(self):
        first, second = self.connect(), self.connect()
        first.register("t", {"n": [1]})
        second.register("t", {"n": [2]})
        for executor in ("native", "duckdb"):
            rows = [db.sql("FROM t", executor=executor).fetchall() for db in (first, second)]
            self.assertEqual(rows, [[(1,)], [(2,)]])

    def test_each_database_spills_into_a_private_folder_that_goes_with_it(self):
        spills = self.folder / "spills"
        spills.mkdir()
        with mock.patch.dict(os.environ, TMPDIR=str(spills)):
            databases = [kiln.connect(target="cpu", threads=1) for _ in range(3)]
            databases[1].sql("SET temp_directory = ?", [str(spills)])
            databases[2].sql(f"SET temp_directory = '{spills}'; RESET temp_directory")
        for bit, db in enumerate(databases):
            db.sql("SET memory_limit = '8MB'")
            db.sql(
                f"CREATE TABLE t AS SELECT hash(i) >> 4 << 2 | {bit} AS v FROM range(1500000) r(i)"
            )
        used = {file.parent for file in spills.rglob("*") if file.is_file()}
        self.assertEqual([stat.S_IMODE(f.stat().st_mode) for f in used], [0o700] * 3)
        for bit, db in enumerate(databases):
            self.assertEqual(db.sql("SELECT DISTINCT v % 4 FROM t").fetchall(), [(bit,)])
            db.close()
        self.assertEqual(list(spills.iterdir()), [])

    def test_only_empty_folders_that_nobody_uses_are_cleared_away(self):
        with mock.patch.dict(os.environ, TMPDIR=str(self.folder)):
            self.connect(":memory:")
            (self.folder / "kiln-spill-left").mkdir()
            (self.folder / "kiln-spill-full" / "rows").mkdir(parents=True)
            before = set(self.folder.iterdir())
            for path in before:
                os.utime(path, (0, 0))
            self.assertEqual(run_python("import kiln; kiln.sql('SELECT 1')").returncode, 0)
        self.assertEqual(set(self.folder.iterdir()), before - {self.folder / "kiln-spill-left"})

    def test_a_database_of_the_release_opens_whole(self):
        packed = Path(__file__).with_name("release-7308c31.duckdb.gz")
        self.path = self.folder / "release.duckdb"
        self.path.write_bytes(gzip.decompress(packed.read_bytes()))
        (self.folder / "prices.csv").write_text("id;price\n1;2,5\n")
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(self.folder)
        self.db = self.connect()
        self.assert_both(
            "SELECT id, name, price::VARCHAR, day::VARCHAR, size::VARCHAR "
            "FROM shop.items ORDER BY id",
            [(1, "café", "2.50", "2024-02-29", "large"), (2, None, "-0.01", "1969-12-31", "small")],
        )
        self.assert_both("SELECT twice(total) FROM totals", [(999_000,)])
        self.assert_both("FROM by_path", [(1, 2.5)])
        self.assert_both("FROM by_call", [(1, "2,5")])
        self.assertEqual(self.db.sql("SELECT nextval('ids')").fetchone(), (3,))


class TransactionTest(ConnectionTest):
    def rows_committed_after(self, statement, error, **options):
        self.db.sql("CREATE OR REPLACE TABLE t (i INT CHECK (i <> 7)); BEGIN")
        self.db.sql("INSERT INTO t VALUES (2147483647); FROM t")
        with self.assertRaises(error):
            self.db.sql(statement, **options)
        try:
            self.db.sql("FROM t")
        except kiln.InputError as refusal:
            self.assertIn("aborted", str(refusal))
        self.db.sql("COMMIT")
        return self.db.sql("SELECT count(*) FROM t").fetchone()[0]

    def test_a_statement_that_fails_aborts_it(self):
        for executor in ("auto", "duckdb"):
            for statement in (
                "SELECT i + 1 FROM t",
                "CREATE TABLE u AS SELECT i + 1 FROM t",
                "INSERT INTO t SELECT i FROM range(5000) r(i) ORDER BY i DESC",
            ):
                with self.subTest(statement, executor=executor):
                    failure = kiln.ExecutionError
                    self.assertEqual(
                        self.rows_committed_after(statement, failure, executor=executor), 0
                    )
            endless = "SELECT sum(i % 7) FROM range(100000000000000000) r(i)"
            late = kiln.TimeoutError
            self.assertEqual(
                self.rows_committed_after(endless, late, executor=executor, timeout=0.1), 0
            )

    def test_a_statement_that_is_wrong_leaves_it(self):
        for statement in ("SELECT nope FROM t", "FROM nowhere", "SELEC 1", "INSERT INTO t FROM no"):
            self.assertEqual(self.rows_committed_after(statement, kiln.InputError), 1, statement)
        refused = kiln.UnsupportedError
        self.assertEqual(
            self.rows_committed_after("SELECT stats(i) FROM t", refused, executor="native"), 1
        )

    def test_a_failed_assertion_of_duckdb_costs_no_table(self):
        lines = [b"%d,plain\n" % i for i in range(60_000)] + [b"0,r\xe9gion\n"]
        (self.folder / "notes.csv").write_bytes(b"id,note\n" + b"".join(lines))
        self.db.sql("CREATE TABLE work AS SELECT 42 AS n")
        for executor in ("auto", "duckdb"):
            with self.assertRaisesRegex(kiln.InputError, "(?i)utf-8") as caught:
                self.db.sql(
                    f"SELECT max(note) FROM read_csv('{self.folder}/notes.csv')", executor=executor
                )
            self.assertNotIn("INTERNAL", str(caught.exception))
            self.assert_both("FROM work", [(42,)])


class NameTest(ConnectionTest):
    def test_a_new_table_takes_its_name_from_a_registered_one(self):
        (self.folder / "a.csv").write_text("n\n1\n2\n")
        for data in (self.folder / "a.csv", {"n": [1, 2]}):
            for statement in (
                "CREATE OR REPLACE TABLE a AS SELECT n * 10 AS temp FROM a",
                "CREATE TABLE b AS SELECT n * 10 FROM a; ALTER TABLE b RENAME TO A",
                "CREATE TABLE b AS SELECT n * 10 FROM a; CREATE OR REPLACE TEMP VIEW a AS FROM b",
            ):
                with self.subTest(statement), kiln.connect(target="cpu") as self.db:
                    self.db.register("a", data)
                    self.db.sql(statement)
                    self.assert_both("FROM a", [(10,), (20,)])

    def test_a_query_that_falls_back_inside_a_write_says_so(self):
        self.db.sql("CREATE TABLE t (n BIGINT)")
        for executor in ("auto", "native"):
            for statement in (
                "INSERT INTO t SELECT count(*) FROM duckdb_keywords()",
                "WITH s AS (SELECT 1) INSERT INTO t FROM s",
            ):
                result = self.db.sql(statement, executor=executor)
                self.assertEqual((result.native, result.rows_changed), (False, 1))
                self.assertIn("does not support", result.fallback_reason)


@needs("duckdb", "pyarrow")
class SequenceTest(unittest.TestCase):
    """Two connections to one file agree with DuckDB's, whatever comes between their queries."""

    QUERIES = (
        "SELECT count(*), sum(n), max(s) FROM t",
        "SELECT k, sum(n) FROM t GROUP BY k ORDER BY k",
        "FROM v",
        "SELECT sum(n * coalesce(getvariable('factor'), 1)) FROM t",
        "SELECT n FROM t ORDER BY n LIMIT 2",
        "SELECT sum(x), max(epoch_ms(moment)) FROM '{files}/*.parquet'",
        "SELECT sum(x) FROM 'file://{files}/*.parquet' JOIN t ON k = x % 3",
        "SELECT count(*), sum(x) FROM '{files}/*.csv'",
        "SELECT count(*) FROM read_csv('{files}/*.csv', header = coalesce(getvariable('h'), true))",
        "SELECT scaled(sum(n)) FROM t",
        "SELECT sum(n) FROM own",
        "EXECUTE total",
    )

    @staticmethod
    def change(rng):
        n = rng.randrange(100)
        return rng.choice([
            f"INSERT INTO t SELECT i % 3, i + {n}, 's' || i FROM range({n % 5}) r(i)",
            f"INSERT INTO t SELECT k, n + 1, s FROM t WHERE n % 7 = {n % 7} AND n < 150",
            f"UPDATE t SET n = nullif(n + 1, {n}) WHERE k = {n % 3}",
            f"DELETE FROM t WHERE n % 5 = {n % 5}",
            f"CREATE OR REPLACE TABLE t AS SELECT 1::BIGINT AS k, {n}::BIGINT AS n, 'new' AS s",
            f"CREATE OR REPLACE VIEW v AS SELECT count(*) + {n} FROM t",
            f"CREATE OR REPLACE MACRO scaled(x) AS x * {n}",
            f"INSERT INTO own VALUES ({n})",
            "SELECT (n + 9223372036854775807) FROM (FROM t WHERE n > 0)",
            f"SET VARIABLE factor = {n}",
            f"SET VARIABLE h = {n % 2 == 0}",
            f"SET TimeZone = '{rng.choice(['UTC', 'Asia/Tokyo'])}'",
            f"SET GLOBAL default_null_order = '{rng.choice(['nulls_first', 'nulls_last'])}'",
            "BEGIN; FROM t", "BEGIN; FROM t", "COMMIT", "COMMIT", "ROLLBACK",
        ])  # fmt: skip

    @staticmethod
    def write_file(folder, rng, number):
        import pyarrow
        import pyarrow.parquet

        values = [rng.randrange(10, 99) for _ in range(2)]
        (folder / f"{number}.csv").write_text("x\n" + "".join(f"{x}\n" for x in values))
        kind = pyarrow.timestamp("us", "UTC" if number == 0 else None)
        moments = pyarrow.array([datetime.datetime(2024, 1, 1 + number)] * 2, kind)
        table = pyarrow.table({"x": values, "moment": moments})
        pyarrow.parquet.write_table(table, folder / f"{number}.parquet")

    @staticmethod
    def outcome(connection, script):
        import duckdb

        try:
            for statement in script.split("; "):
                result = connection.sql(statement)
                rows = [] if result is None else result.fetchall()
            return rows
        except (kiln.Error, duckdb.Error):
            return "an error"

    def play(self, seed, folder):
        import duckdb

        rng = random.Random(seed)
        self.write_file(folder, rng, 0)
        ours = [kiln.connect(folder / "kiln.duckdb", target="cpu", threads=2) for _ in range(2)]
        uncached = {"enable_external_file_cache": False}
        theirs = [duckdb.connect(folder / "duck.duckdb", config=uncached) for _ in range(2)]
        history = []

        def both(who, script):
            history.append(f"{who}: {script}")
            wanted = self.outcome(theirs[who], script)
            self.assertEqual(self.outcome(ours[who], script), wanted, "\n".join(history))
            return wanted

        both(0, "CREATE TABLE t (k BIGINT, n BIGINT, s VARCHAR); CREATE VIEW v AS SELECT 1")
        both(0, "CREATE MACRO scaled(x) AS x")
        for who in (0, 1):
            both(who, "SET TimeZone = 'UTC'; CREATE TEMP TABLE own (n INT)")
            both(who, f"PREPARE total AS SELECT sum(x) FROM '{folder}/*.csv'")
        answered = 0
        for _ in range(150):
            kind = rng.random()
            if kind < 0.07:
                history.append("a file changes")
                self.write_file(folder, rng, rng.randrange(3))
            elif kind < 0.1:
                history.append("a file goes")
                for path in folder.glob(f"{rng.randrange(1, 3)}.*"):
                    path.unlink()
            elif kind < 0.4:
                both(rng.randrange(2), self.change(rng))
            else:
                query = rng.choice(self.QUERIES).format(files=folder)
                answered += both(rng.randrange(2), query) != "an error"
        for connection in ours + theirs:
            connection.close()
        return answered

    def test_random_sequences(self):
        answered = 0
        for seed in range(int(os.environ.get("KILN_SEEDS", "4"))):
            with self.subTest(seed=seed), tempfile.TemporaryDirectory() as folder:
                answered += self.play(seed, Path(folder))
        self.assertGreater(answered, 200)

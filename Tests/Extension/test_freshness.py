"""Neither a resident column nor a query that is not bound again is ever stale."""

import os
import random
import threading
import time

import duckdb
import kiln.duckdb
import pyarrow as pa
from harness import Case, engines, last_log, outcome

TOTAL = "SELECT count(*), sum(v) FROM t"
SEEDS = int(os.environ.get("KILN_EXTENSION_SEEDS", "4"))


def random_statement(draw):
    table, number = draw.choice("ab"), draw.randrange(1, 300)
    some = f"k % 17 = {draw.randrange(17)}"
    queries = [
        f"SELECT count(*), sum(v), sum(k) FROM {table}",
        f"SELECT s, sum(v) FROM {table} GROUP BY s ORDER BY s",
        "SELECT count(*), sum(a.v - b.v) FROM a JOIN b USING (k)",
        "SELECT sum(v) FROM seen",
        "EXECUTE total",
    ]
    writes = [
        f"INSERT INTO {table} (k, v, s) VALUES ({number + 300}, {number}, 'new')",
        f"INSERT INTO {table} (k, v, s) SELECT max(k) + 1, count(*), 'x' FROM {table}",
        f"INSERT OR REPLACE INTO b (k, v, s) VALUES ({number}, 1, 'replaced')",
        f"UPDATE {table} SET v = v + 1 WHERE {some}",
        f"UPDATE {table} SET s = 's{number}' WHERE {some}",
        f"DELETE FROM {table} WHERE k = {number}",
        f"MERGE INTO a USING (SELECT {number} AS k) USING (k) WHEN MATCHED THEN UPDATE SET v = 0",
        f"EXECUTE add({number + 600})",
        f"EXECUTE change({number})",
    ]
    rare = [
        "CREATE OR REPLACE TABLE a AS SELECT k, v + 1 AS v, s FROM a",
        f"ALTER TABLE a ALTER v TYPE BIGINT USING v + {number}",
        f"ALTER TABLE a ADD COLUMN c{number} INTEGER DEFAULT 1",
        f"CREATE OR REPLACE VIEW seen AS FROM {table} WHERE {some}",
        f"CREATE OR REPLACE TEMP TABLE a AS SELECT k, 1::BIGINT AS v, s FROM b WHERE {some}",
        "DROP TABLE IF EXISTS temp.a",
        "CHECKPOINT",
    ]
    control = ["BEGIN", "COMMIT", "COMMIT", "ROLLBACK"]
    return draw.choice(draw.choices([queries, writes, control, rare], [12, 3, 4, 1])[0])


class FreshnessTest(Case):
    def setUp(self):
        super().setUp()
        self.both("CREATE TABLE t AS SELECT i AS k, 1 AS v FROM range(50000) r(i)")

    def total(self, connection):
        return connection.execute(TOTAL).fetchall()[0], engines(connection)

    def test_interleaved_writes_transactions_and_queries(self):
        for seed in range(SEEDS):
            with self.subTest(seed=seed):
                self.interleave(seed)

    def interleave(self, seed):
        draw = random.Random(seed)
        paths = [self.folder / f"{name}{seed}.db" if seed % 2 else ":memory:" for name in "xy"]
        firsts = [self.connect(paths[0]), self.enterContext(duckdb.connect(paths[1]))]
        sides = [[first, first.cursor()] for first in firsts]
        firsts[0].execute("SET GLOBAL kiln_min_rows = 0")
        if seed % 4 < 2:
            firsts[0].execute("SET GLOBAL kiln_mode = 'always'")
        for first, second in sides:
            first.execute(
                "CREATE TABLE a AS SELECT i AS k, i AS v, 's' || i % 5 AS s FROM range(300) r(i);"
                "CREATE TABLE b (k BIGINT PRIMARY KEY, v BIGINT, s VARCHAR);"
                "INSERT INTO b FROM a; CREATE VIEW seen AS FROM a"
            )
            for connection in (first, second):
                connection.execute(
                    "PREPARE add AS INSERT INTO b VALUES ($1, 2, 'prepared');"
                    "PREPARE change AS UPDATE a SET v = v + 3 WHERE k = $1;"
                    "PREPARE total AS SELECT sum(v) FROM a"
                )
        history = []
        for _ in range(400):
            who, sql = draw.randrange(2), random_statement(draw)
            history.append(f"{who}: {sql}")
            got, want = (outcome(side[who], sql) for side in sides)
            if isinstance(want[0], str):  # A message may have a transaction's number or a path.
                got, want = got[0], want[0]
            self.assertEqual(got, want, "\n".join(history[-30:]))
        for connection in sides[0]:
            outcome(connection, "ROLLBACK")
            ran = "SELECT count(*) FROM kiln_log() WHERE engine = 'kiln'"
            self.assertGreater(connection.execute(ran).fetchall()[0][0], 15)

    def test_readers_beside_writers_on_threads(self):
        """Each commit keeps the sum equal to the count, and a reader sees those before it."""
        self.db.execute("SET GLOBAL kiln_mode = 'always'")
        committed = 50000
        done = threading.Event()

        def write(connection):
            nonlocal committed
            while not done.wait(0.03):
                connection.execute(
                    "BEGIN; UPDATE t SET v = v + 1 WHERE k = 0;"
                    " INSERT INTO t VALUES (-1, 0); COMMIT"
                )
                committed += 1

        def read(connection):
            for _ in range(150):
                least = committed
                (count, total), ran = self.total(connection)
                results.append((count == total >= least, ran))
                time.sleep(0.002)

        results = []
        writer = threading.Thread(target=write, args=[self.db.cursor()])
        readers = [threading.Thread(target=read, args=[self.db.cursor()]) for _ in range(2)]
        for thread in (writer, *readers):
            thread.start()
        for thread in readers:
            thread.join()
        done.set()
        writer.join()
        self.assertEqual([is_right for is_right, _ in results], [True] * 300)
        self.assertIn((True, ["kiln"]), results)

    def test_columns_stay_until_their_table_changes(self):
        def copy():
            self.agree(TOTAL)
            [(name,)] = self.db.execute(
                r"SELECT regexp_extract(last(kiln_sql), 'host_table_\d+') FROM kiln_log()"
            ).fetchall()
            return name

        first = copy()
        self.both("CREATE TABLE other (i INT); INSERT INTO other VALUES (1); BEGIN; COMMIT")
        self.db.executemany("INSERT INTO other VALUES (?)", [[2], [3]])
        self.assertEqual(copy(), first)
        self.both("UPDATE t SET v = 2 WHERE k = 3")
        self.assert_left(TOTAL, "has just changed")
        self.assertNotEqual(copy(), first)

    def test_snapshots(self):
        self.db.execute("SET GLOBAL kiln_mode = 'always'")
        other = self.db.cursor()
        self.db.execute("BEGIN")
        self.assertEqual(self.total(self.db), ((50000, 50000), ["kiln"]))
        other.execute("BEGIN; DELETE FROM t WHERE k < 10")
        self.assertEqual(self.total(other), ((49990, 49990), ["duckdb"]))
        other.execute("COMMIT")
        self.assertEqual(self.total(other), ((49990, 49990), ["kiln"]))
        self.assertEqual(self.total(self.db), ((50000, 50000), ["duckdb"]))
        self.db.execute("COMMIT")
        self.assertEqual(self.total(self.db), ((49990, 49990), ["kiln"]))

    def test_writes_that_are_no_plain_statement(self):
        self.db.execute("SET kiln_mode = 'always'")
        self.both("CREATE TABLE source (i INT)")
        self.both(
            "CREATE TRIGGER copy AFTER INSERT ON source FOR EACH STATEMENT UPDATE t SET v = v + 1"
        )
        (self.folder / "more.csv").write_text("k,v\n1,2\n")

        def append(connection):
            with connection.appender("t") as appender:
                appender.append_row(1, 5)

        for write in (
            append,
            lambda connection: connection.executemany("INSERT INTO t VALUES (?, ?)", [[1, 2]] * 3),
            lambda connection: connection.sql("SELECT 1, 7").insert_into("t"),
            lambda connection: connection.execute(f"COPY t FROM '{self.folder}/more.csv'"),
            lambda connection: connection.execute("INSERT INTO source VALUES (1)"),
            lambda connection: connection.execute("EXPLAIN ANALYZE UPDATE t SET v = 9").fetchall(),
            lambda connection: connection.execute(
                "WITH w AS (UPDATE t SET v = 3) SELECT 1"
            ).fetchall(),
            lambda connection: connection.execute("TRUNCATE t"),
        ):
            before = self.agree(TOTAL)
            write(self.db.cursor())
            write(self.plain)
            self.assertNotEqual(self.agree(TOTAL), before)

    def test_what_began_before_kiln_was_loaded(self):
        writer, preparer = self.plain.cursor(), self.plain.cursor()
        preparer.execute("PREPARE add AS INSERT INTO t VALUES (0, 1)")
        writer.execute("BEGIN; UPDATE t SET v = 2")
        kiln.duckdb.load(self.plain).execute("SET kiln_mode = 'always'")
        self.assertEqual(self.total(self.plain)[0], (50000, 50000))
        writer.execute("COMMIT")
        self.assertEqual(self.total(self.plain), ((50000, 100000), ["kiln"]))
        preparer.execute("EXECUTE add")
        self.assertEqual(self.total(self.plain), ((50001, 100001), ["kiln"]))

    def repeated(self, sql):
        """The rows of a query that DuckDB has stopped binding."""
        for _ in range(3):
            rows = self.agree(sql)
        self.assertIn("ran there before", last_log(self.db)[0][1])
        self.assertEqual(self.db.sql(sql).fetchall(), rows)
        return rows

    def test_a_query_is_bound_again_after_any_change(self):
        self.both(
            "CREATE MACRO f(x) AS x; CREATE VIEW w AS FROM t; CREATE SCHEMA s;"
            "CREATE VIEW s.w AS SELECT k, 5 AS v FROM main.t; CREATE MACRO s.f(x) AS x * 3"
        )
        sql = "SELECT sum(f(v) / 2), max(hour(to_timestamp(k // 99999))) FROM w"
        for change in (
            "CREATE OR REPLACE MACRO f(x) AS x + 2",
            "CREATE OR REPLACE VIEW w AS FROM t WHERE k > 9",
            "SET integer_division = true",
            "SET TimeZone = 'Asia/Tokyo'",
            "USE s",
        ):
            before = self.repeated(sql)
            self.both(change)
            self.assertNotEqual(self.agree(sql), before, change)
        self.both("BEGIN")
        self.repeated(sql)
        for connection in (self.db, self.plain):
            connection.register("w", pa.table({"k": [1], "v": [2]}))
        self.assertEqual(self.agree(sql, ["duckdb"]), [(3, 9)])

    def test_a_query_that_depends_on_more_than_the_database(self):
        self.db.execute("CREATE VIEW clock AS SELECT max(epoch_us(now()) + v) FROM t")
        times = [self.db.execute("FROM clock").fetchall() for _ in range(3)]
        self.assertEqual(engines(self.db), ["kiln"])
        self.assertLess(times[1], times[2])
        for bound in (5, 6, 7):
            rows = self.db.sql(f"FROM t WHERE k < {bound}")  # noqa: F841
            self.assertEqual(self.db.execute("SELECT sum(v) FROM rows").fetchall(), [(bound,)])

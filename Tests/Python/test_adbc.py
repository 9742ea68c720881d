"""The ADBC driver, through Python's driver manager."""

import datetime
from concurrent.futures import ThreadPoolExecutor, wait
from decimal import Decimal
from typing import Any

import kiln
import pyarrow
from harness import ENDLESS, ConnectionTest, needs

ROWS = pyarrow.table({"k": ["a", "b", "a"], "v": [1, 2, 3]})


@needs("adbc_driver_manager")
class AdbcTest(ConnectionTest):
    def setUp(self) -> None:
        super().setUp()
        self.connection = self.closed_later(kiln.adbc.connect(target=self.target))
        self.cursor = self.closed_later(self.connection.cursor())
        self.assertEqual(self.cursor.adbc_ingest("t", ROWS), 3)

    def closed_later(self, handle: Any) -> Any:
        self.addCleanup(handle.close)
        return handle

    def rows(self, query: str, parameters: Any = None) -> Any:
        self.cursor.execute(query, parameters)
        return self.cursor.fetchall()

    def assert_status(
        self, status: str, text: str, action: Any, *args: Any, **options: Any
    ) -> None:
        import adbc_driver_manager

        with self.assertRaisesRegex(adbc_driver_manager.Error, text) as caught:
            action(*args, **options)
        self.assertEqual(caught.exception.status_code.name, status)

    def test_rows_stream_and_are_counted_on_request(self) -> None:
        from adbc_driver_manager import dbapi

        self.cursor.execute("SELECT i FROM range(1_000_000_000_000) r(i) WHERE i % 2 = 1")
        self.assertEqual(self.cursor.fetchmany(2), [(1,), (3,)])
        query = "SELECT i, i::HUGEINT AS h FROM range(3_000_000) r(i) WHERE i % 3 > 0"
        options = {"kiln.target": self.target}
        plain = self.closed_later(dbapi.connect(kiln.adbc.driver_path(), db_kwargs=options))
        for cursor in (self.cursor, self.closed_later(plain.cursor())):
            for counts_first in (True, False):
                cursor.execute(query)
                if counts_first:
                    self.assertEqual(cursor.rowcount, 2_000_000)
                rows = cursor.fetch_arrow_table()
                self.assertEqual((len(rows), cursor.rowcount), (2_000_000, 2_000_000))
                self.assertEqual(rows["h"][-1].as_py(), 2_999_999)

    def test_cancelling_reaches_a_stream(self) -> None:
        self.cursor.execute("SELECT i + 1 FROM range(1_000_000_000_000) r(i)")
        reader = self.cursor.fetch_record_batch()
        reader.read_next_batch()
        self.cursor.adbc_cancel()
        with self.assertRaisesRegex(Exception, "(?i)interrupted"):
            for _ in reader:
                pass
        self.assertEqual(self.rows("SELECT count(*) FROM t"), [(3,)])

    def test_queries_are_native_or_say_why_not(self) -> None:
        option = self.cursor.adbc_statement.get_option
        rows = self.rows("SELECT k, sum(v), k = 'a' FROM t WHERE v >= ? GROUP BY k ORDER BY k", [1])
        self.assertEqual(rows, [("a", 4, True), ("b", 2, False)])
        self.assertEqual(option("kiln.native"), "true")
        self.rows("SELECT jaccard(k, v::TEXT), count(*) FROM t GROUP BY 1")
        self.assertIn("jaccard(k, ", option("kiln.delegated"))
        self.assertEqual(self.rows("SELECT stats(1) > ''"), [(True,)])
        self.assertIn("stats", option("kiln.fallback_reason"))
        self.cursor.adbc_statement.set_options(**{"kiln.executor": "native"})
        self.assert_status("NOT_IMPLEMENTED", "stats", self.rows, "SELECT stats(1)")
        self.assertIn(
            self.target.upper(), self.connection.adbc_connection.get_option("kiln.device")
        )

    def test_parameters(self) -> None:
        values = (
            None,
            True,
            0.1,
            "it's",
            b"\0",
            Decimal("1.50"),
            datetime.date(2024, 2, 29),
            [1, 2],
        )
        self.assertEqual(self.rows("SELECT " + ", ".join("?" * len(values)), values), [values])
        self.assertEqual(self.rows("SELECT $a - $b", {"b": 1, "a": 5}), [(4,)])
        self.assertEqual(self.rows("SELECT ? * 2", ROWS.select(["v"]).slice(1)), [(4,), (6,)])
        self.cursor.executemany("INSERT INTO t VALUES (?, ?)", [("c", 4), (None, 5)])
        self.assertEqual(self.cursor.rowcount, 2)
        self.assertEqual(self.rows("SELECT sum(v), count(k) FROM t"), [(15, 4)])
        self.assertEqual(self.cursor.adbc_prepare("SELECT $x, $y, $x").names, ["x", "y"])
        self.assert_status("INVALID_ARGUMENT", r"\$2", self.rows, "SELECT ?, ?", [1])

    def test_ingest(self) -> None:
        ingest = self.cursor.adbc_ingest
        self.assert_status("ALREADY_EXISTS", "t", ingest, "t", ROWS)
        self.assert_status("NOT_FOUND", "other", ingest, "other", ROWS, mode="append")
        for mode, total in (("append", 12), ("create_append", 18), ("replace", 6)):
            self.assertEqual(ingest("t", ROWS.select(["v", "k"]).to_reader(2), mode=mode), 3)
            self.assertEqual(self.rows("SELECT sum(v) FROM t"), [(total,)])
        ingest("t", ROWS.slice(2), temporary=True)
        ingest("t", ROWS, mode="append")
        self.assertEqual(self.rows("SELECT count(*) FROM t, memory.main.t AS stored"), [(6,)])
        self.cursor.execute('CREATE SCHEMA "a b"')
        ingest('c"d', ROWS, mode="create_append", db_schema_name="a b")
        self.assertEqual(self.rows('SELECT count(*) FROM "a b"."c""d"'), [(3,)])

    def test_metadata(self) -> None:
        self.assertEqual(self.connection.adbc_get_table_schema("t"), ROWS.schema)
        self.assert_status("NOT_FOUND", "other", self.connection.adbc_get_table_schema, "other")
        schema = self.cursor.adbc_execute_schema("SELECT v * ? AS x FROM t LIMIT 1", [0.5])
        self.assertEqual(schema, pyarrow.schema({"x": pyarrow.float64()}))
        self.assertEqual(self.connection.adbc_get_info()["driver_version"], kiln.__version__)
        self.assertIn("VIEW", self.connection.adbc_get_table_types())
        self.assertEqual(self.connection.adbc_current_db_schema, "main")

        self.cursor.execute(
            "CREATE TABLE p (id INT PRIMARY KEY); CREATE TABLE c (p INT REFERENCES p)"
        )
        objects = self.connection.adbc_get_objects
        [catalog] = objects(catalog_filter="memory", table_name_filter="c").read_all().to_pylist()
        [table] = catalog["catalog_db_schemas"][0]["db_schema_tables"]
        self.assertEqual([column["column_name"] for column in table["table_columns"]], ["p"])
        self.assertEqual(
            table["table_constraints"][0]["constraint_column_usage"][0]["fk_table"], "p"
        )
        [catalog] = objects(depth="catalogs", catalog_filter="mem%").read_all().to_pylist()
        self.assertEqual(catalog, {"catalog_name": "memory", "catalog_db_schemas": None})

    def test_transactions(self) -> None:
        other = self.closed_later(self.connection.adbc_clone())
        other.adbc_connection.set_autocommit(False)
        with other.cursor() as cursor:
            for end, total in ((other.rollback, 6), (other.commit, 12)):
                cursor.adbc_ingest("t", ROWS, mode="append")
                self.assertEqual(self.rows("SELECT sum(v) FROM t"), [(6,)])
                end()
                self.assertEqual(self.rows("SELECT sum(v) FROM t"), [(total,)])
            cursor.execute("DELETE FROM t")
        other.close()
        self.assertEqual(self.rows("SELECT count(*) FROM t"), [(6,)])

    def test_connections_have_their_own_schema_and_temporary_tables(self) -> None:
        other = self.closed_later(self.connection.adbc_clone())
        other.adbc_connection.set_autocommit(True)
        with other.cursor() as cursor:
            cursor.execute("CREATE SCHEMA s; USE s; CREATE TABLE t AS SELECT 7 AS v")
            cursor.execute("CREATE TEMP TABLE own AS SELECT 1")
        self.assertEqual(self.rows("SELECT sum(v) FROM t"), [(6,)])
        self.assertEqual(self.rows("SELECT sum(v) FROM s.t"), [(7,)])
        self.assert_status("NOT_FOUND", "own", self.rows, "FROM own")

    def test_options_that_ask_for_what_it_does_are_accepted(self) -> None:
        connection = self.connection.adbc_connection
        isolation = "adbc.connection.transaction.isolation_level"
        level = "adbc.connection.transaction.isolation."
        connection.set_options(**{"adbc.connection.readonly": "false"})
        for name in ("default", "read_uncommitted", "read_committed"):
            connection.set_options(**{isolation: level + name})
        self.assertEqual(connection.get_option("adbc.connection.readonly"), "false")
        self.assertEqual(connection.get_option(isolation), level + "read_committed")
        for text, options in (
            ("read-only", {"adbc.connection.readonly": "true"}),
            ("serializable", {isolation: level + "serializable"}),
        ):
            self.assert_status("NOT_IMPLEMENTED", text, connection.set_options, **options)

    def test_a_commit_that_does_not_parse_keeps_the_transaction(self) -> None:
        self.cursor.execute("BEGIN; DELETE FROM t")
        self.assert_status("INVALID_ARGUMENT", "syntax", self.cursor.execute, "COMMIT now")
        self.connection.adbc_connection.rollback()
        self.assertEqual(self.rows("SELECT count(*) FROM t"), [(3,)])

    def test_cancel_and_timeout(self) -> None:
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(self.cursor.execute, ENDLESS)
            while wait([running], timeout=0.2).not_done:
                self.cursor.adbc_cancel()
        self.assert_status("CANCELLED", "", running.result)
        self.assertEqual(self.rows("SELECT 1"), [(1,)])
        self.cursor.adbc_statement.set_options(**{"kiln.timeout_seconds": 0.05})
        self.assert_status("TIMEOUT", "", self.rows, ENDLESS)

    def test_errors(self) -> None:
        self.assert_status("INVALID_ARGUMENT", "syntax", self.rows, "SELEC")
        self.assert_status("INVALID_DATA", "", self.rows, "SELECT k::INT FROM t")
        self.assert_status("INVALID_ARGUMENT", "tpu", kiln.adbc.connect, target="tpu")
        self.assert_status("NOT_IMPLEMENTED", "x", self.cursor.adbc_statement.set_options, x="1")


class AdbcOnGpuTest(AdbcTest):
    target = "gpu"

"""Cursors, parameters, results and errors."""

import datetime
import uuid
from decimal import Decimal

import kiln
import pyarrow
from harness import ENDLESS, ConnectionTest, needs


class CursorTest(ConnectionTest):
    def test_it_shares_tables_but_no_transaction(self) -> None:
        self.db.register("frame", {"v": [5]})
        self.db.sql("CREATE TABLE t (v INT); BEGIN; INSERT INTO t VALUES (1)")
        cursor = self.db.cursor()
        cursor.sql("INSERT INTO t FROM frame")
        self.db.sql("ROLLBACK")
        self.assertEqual(list(self.db.sql("FROM t")), [(5,)])

    def test_it_closes_with_its_connection_and_not_the_reverse(self) -> None:
        first, second = self.db.cursor(), self.db.cursor()
        first.close()
        self.assertEqual(list(second.sql("SELECT 1")), [(1,)])
        self.db.close()
        for call in (lambda: second.sql("SELECT 1"), self.db.cursor):
            self.assertRaisesRegex(kiln.InputError, "closed", call)


class ParametersTest(ConnectionTest):
    def test_every_type_comes_back_as_it_went(self) -> None:
        values = [
            None,
            True,
            -(2**31),
            2**63 - 1,
            -(10**37),
            0.1,
            float("-inf"),
            5e-324,
            "",
            "it's -- a ? $1 \\ \n /* é 🔥",
            "a\0b",
            Decimal("-0.050"),
            Decimal("1E+5"),
            datetime.date(1, 1, 1),
            datetime.time(23, 59, 59, 1),
            datetime.datetime(2024, 2, 29, 1, 2, 3, 4),
            datetime.datetime(2024, 6, 1, tzinfo=datetime.timezone(datetime.timedelta(hours=2))),
            b"\0\xff'\\",
            uuid.UUID(int=7),
            [],
            [1, None, 2**40],
            [True, False, None],
            [Decimal("1.5"), 100],
            ["a,b", "]'\\\"", " x ", "NULL", ""],
            [[0.5], None, [None]],
        ]
        for value in values:
            with self.subTest(value):
                self.assertEqual(self.db.sql("SELECT ?", [value]).fetchall(), [(value,)])
        later = self.db.sql("SELECT DATE '2024-01-02' + ?", [datetime.timedelta(seconds=-1)])
        self.assertEqual(later.fetchall(), [(datetime.datetime(2024, 1, 1, 23, 59, 59),)])

    @needs("numpy", "pandas")
    def test_scalars_of_other_libraries(self) -> None:
        import numpy
        import pandas

        moment = numpy.datetime64("2024-01-01T00:00:00.000000001")
        values = [numpy.int64(3), numpy.bool_(True), pandas.NA, pyarrow.scalar(1.5), moment]
        row = self.db.sql("SELECT ?, ?, ?, ?, ?::VARCHAR", values).fetchone()
        self.assertEqual(row, (3, True, None, 1.5, "2024-01-01 00:00:00.000000001"))

    def test_placeholders(self) -> None:
        self.assert_both("SELECT $2 - $1, $2, '?' AS \"$1\" -- ?", [(-3, -1, "?")], [2, -1])
        self.assert_both("SELECT $a-$B, $a", [(3, 1)], {"A": 1, "b": -2})
        self.assert_both("FROM range(9) r(i) WHERE i>? ORDER BY 1 LIMIT?", [(5,), (6,)], [4, 2])
        self.assert_both("SELECT DATE '2024-01-02' > ?", [(True,)], ["2024-01-01"])
        self.assertEqual(self.db.sql("FROM range(9) WHERE range IN ?", [[4]]).fetchall(), [(4,)])

    def test_mistakes_are_named(self) -> None:
        for query, params, message in (
            ("SELECT ?", None, r"No value .* \$1"),
            ("SELECT ?, ?", [1], r"No value .* \$2"),
            ("SELECT ?", [1, 2], "has 1 parameters, but 2"),
            ("SELECT $a", {"b": 1}, r"no parameter \$b"),
            ("SELECT $a, ?", [1, 2], "both named and numbered"),
            ("SELECT ?", "text", "list or a dict"),
            ("SELECT ?", [object()], "type object"),
            ("SELECT ?", [2**127], "does not fit"),
            ("SELECT ?", [[1, "a"]], "mixes"),
            ("SELECT ?", [[["it's"]]], "register it as a table"),
        ):
            with self.subTest(message), self.assertRaisesRegex(kiln.InputError, message):
                self.db.sql(query, params)


class ResultTest(ConnectionTest):
    QUERY = """SELECT i % 2 = 0 AS even, sum(i) AS total, max(nullif(i % 2, 0)) AS one
               FROM range(10) r(i) GROUP BY ALL ORDER BY even"""

    def test_arrow_has_plain_types_from_both_executors(self) -> None:
        native = self.db.sql(self.QUERY, executor="native")
        fallback = self.db.sql(self.QUERY, executor="duckdb")
        self.db.close()
        for result in (native, fallback):
            self.assertEqual(result.columns, ["even", "total", "one"])
            self.assertEqual(result.types, ["BOOLEAN", "HUGEINT", "BIGINT"])
            types = [pyarrow.bool_(), pyarrow.decimal128(38, 0), pyarrow.int64()]
            self.assertEqual(pyarrow.table(result).schema.types, types)
            self.assertEqual(result.fetchall(), [(False, 25, 1), (True, 20, None)])
        self.assertEqual((native.native, fallback.native), (True, False))

    def test_many_booleans_from_duckdb(self) -> None:
        query = "SELECT i % 3 = 0 AS b, [NOT b, b], {'b': b} FROM range(5000) r(i)"
        expected = [(b, [not b, b], {"b": b}) for b in (i % 3 == 0 for i in range(5000))]
        self.assertTrue(self.db.sql(query, executor="duckdb").fetchall() == expected)

    @needs("pandas")
    def test_pandas(self) -> None:
        frame = self.db.sql(self.QUERY).pandas()
        self.assertEqual(list(map(str, frame.dtypes)), ["bool", "int64", "Int64"])
        self.assertEqual(frame.total.tolist(), [25, 20])

    @needs("polars")
    def test_polars(self) -> None:
        self.assertEqual(
            self.db.sql(self.QUERY).polars().rows(), [(False, 25, 1), (True, 20, None)]
        )

    def test_display(self) -> None:
        result = self.db.sql("SELECT i, '<b>' AS s FROM range(1000) r(i)")
        lines = repr(result).splitlines()
        self.assertEqual(lines[:2], ["     i  s", "BIGINT  VARCHAR"])
        self.assertEqual(lines[-2:], ["   999  <b>", "1,000 rows (20 shown)"])
        self.assertIn("&lt;b&gt;</td>", result._repr_html_() or "")
        self.assertIn("\ninfinity\n", repr(self.db.sql("SELECT 'infinity'::DATE")))
        self.assertIn("out of range", repr(self.db.sql("SELECT DATE '10000-01-01'")))

    def test_errors_have_types(self) -> None:
        self.assertRaisesRegex(kiln.InputError, "syntax error", self.db.sql, "SELEC 1")
        self.assertRaises(
            kiln.ExecutionError, self.db.sql, f"SELECT {2**63 - 1} + range FROM range(2)"
        )
        self.assertRaises(kiln.UnsupportedError, self.db.sql, "SELECT stats(1)", executor="native")
        self.assertRaises(kiln.TimeoutError, self.db.sql, ENDLESS, timeout=0.05)
        self.assertRaisesRegex(kiln.InputError, "not bytes", self.db.sql, b"SELECT 1")
        self.assertRaisesRegex(kiln.InputError, "tpu", kiln.connect, target="tpu")
        self.assertRaisesRegex(kiln.InputError, "4GB", kiln.connect, memory_limit="much")
        self.assertRaises(kiln.ExecutionError, self.db.sql("SELECT ?", [2**127 - 1]).arrow)
        self.assertIn("stats", self.db.sql("SELECT stats(1)").fallback_reason or "")
        self.db.close()
        self.assertRaisesRegex(kiln.InputError, "closed", self.db.sql, "SELECT 1")

    def test_a_database_file_lasts(self) -> None:
        with kiln.connect(self.folder / "a.duckdb", target="cpu") as db:
            self.assertEqual(db.sql("CREATE TABLE t AS FROM range(3)").rows_changed, 3)
        with kiln.connect(self.folder / "a.duckdb", target="cpu") as db:
            self.assertEqual(len(db.sql("FROM t")), 3)


class ResultOnGpuTest(ResultTest):
    target = "gpu"

"""Registered tables, and the caller's variables."""

import datetime
import decimal
from concurrent.futures import ThreadPoolExecutor

import kiln
import pyarrow
from harness import ConnectionTest, needs

ROWS = pyarrow.table({"k": ["a", "b", "a", None], "v": [1, 2, 3, None]})
OTHER = pyarrow.table({"k": ["z"], "v": [100]})


class RegisteredTest(ConnectionTest):
    def setUp(self) -> None:
        super().setUp()
        self.db.register("t", ROWS)

    def test_both_executors_read_the_rows(self) -> None:
        query = "SELECT k, sum(v) FROM t GROUP BY k ORDER BY k"
        self.assert_both(query, [("a", 4), ("b", 2), (None, None)])
        self.assert_both("SELECT count(*) FROM t a JOIN t b USING (k)", [(5,)])

    def test_every_way_for_duckdb_to_reach_the_rows(self) -> None:
        path = self.folder / "t.csv"
        scripts = [
            "SELECT list_sum(list(v)) FROM t",
            "CREATE VIEW w AS FROM t; SELECT list_sum(list(v)) FROM w",
            "CREATE MACRO m() AS (SELECT list_sum(list(v)) FROM t); SELECT m()",
            "SELECT list_sum(list(v)) FROM query('FROM ' || 'T')",
            "CREATE TABLE t2 AS FROM t; SELECT sum(v) FROM t2",
            "CREATE TABLE t AS FROM t; SELECT sum(v) FROM memory.main.t",
            "CREATE TABLE u AS SELECT 0 n; UPDATE u SET n = (SELECT sum(v) FROM t); FROM u",
            f"COPY t TO '{path}'; SELECT sum(v) FROM '{path}'",
            "SET VARIABLE x = (SELECT sum(v) FROM t); SELECT getvariable('x')",
            "SELECT max::INT * 2 FROM (SUMMARIZE t) WHERE column_name = 'v'",
            "SELECT a + b FROM (PIVOT t ON k USING sum(v))",
        ]
        for script in scripts:
            with self.subTest(script):
                self.db.register("t", ROWS)
                self.assertEqual(self.db.sql(script).fetchall(), [(6,)])

    def test_dictionaries_inside_lists_and_structs(self) -> None:
        count = 30_000
        words = [None if i % 7 == 0 else f"w{i % 5}" for i in range(count)]
        coded = pyarrow.array(words).dictionary_encode()
        absent = pyarrow.array([i % 11 == 0 for i in range(count // 3)])
        columns = {
            "lists": pyarrow.ListArray.from_arrays(list(range(0, count + 1, 3)), coded),
            "records": pyarrow.StructArray.from_arrays(
                [coded[1 : count // 3 + 1]], ["a"], mask=absent
            ),
        }
        nested = pyarrow.table(columns).slice(5)
        self.db.register("nested", nested)
        expected = [(row["lists"], row["records"]) for row in nested.to_pylist()]
        self.assertEqual(self.db.sql("FROM nested").fetchall(), expected)

    def test_a_prepared_statement_reads_the_latest_rows(self) -> None:
        self.db.sql("PREPARE p AS SELECT sum(v) + ? FROM t")
        self.db.register("t", OTHER)
        self.assertEqual(self.db.sql("EXECUTE p(1)").fetchall(), [(101,)])

    def test_the_query_inside_a_statement_is_native(self) -> None:
        query = "SELECT k, sum(v) AS total FROM t WHERE k = ? GROUP BY k"
        path = self.folder / "out.parquet"
        for statement in ("CREATE TABLE c AS {}", "INSERT INTO c {}", f"COPY ({{}}) TO '{path}'"):
            result = self.db.sql(statement.format(query), ["a"])
            self.assertEqual((result.native, result.rows_changed), (True, 1), statement)
        self.assert_both(f"FROM c UNION ALL FROM '{path}'", [("a", 4)] * 3)

        result = self.db.sql("CREATE TABLE r AS SELECT v, stats(v) FROM t")
        self.assertEqual((result.native, result.rows_changed), (False, 4))
        self.assertIn("stats", result.fallback_reason or "")

    def test_it_is_read_only(self) -> None:
        for statement in (
            "INSERT INTO t VALUES ('c', 4)",
            "INSERT INTO temp.main.T SELECT k, v + 1 FROM t",
            "UPDATE t SET v = 0",
            "DELETE FROM t",
            "TRUNCATE t",
            "ALTER TABLE t RENAME TO u",
            "CREATE OR REPLACE TEMP TABLE t AS SELECT 1",
            "COPY t FROM 'x.csv'",
        ):
            with self.subTest(statement), self.assertRaisesRegex(kiln.InputError, "is registered"):
                self.db.sql(statement)
        self.assert_both("SELECT sum(v) FROM t", [(6,)])

    def test_replacing_and_removing(self) -> None:
        self.assert_both("SELECT sum(v) FROM t", [(6,)])
        self.db.sql(f"COPY (SELECT 7 AS v) TO '{self.folder}/f.parquet'")
        for data, total in ((OTHER, 100), (self.folder / "f.parquet", 7), (ROWS, 6)):
            self.db.register("T", data)
            self.assert_both("SELECT sum(v) FROM t", [(total,)])
        self.db.unregister("t")
        self.assertEqual(self.db.sql("SHOW TABLES").fetchall(), [])
        self.db.unregister("t")

        self.db.register("t", ROWS)
        self.db.sql("DROP TABLE t; CREATE TEMP TABLE t AS SELECT 9 AS v")
        self.assertRaisesRegex(kiln.InputError, "already exists", self.db.register, "t", ROWS)
        self.assert_both("SELECT sum(v) FROM t", [(9,)])

    def test_a_rollback_undoes_registering(self) -> None:
        for fails, end in ((False, "ROLLBACK"), (True, "ROLLBACK"), (True, "COMMIT")):
            self.db.register("t", ROWS)
            self.db.sql("BEGIN")
            self.assert_both("SELECT sum(v) FROM t", [(6,)])
            self.db.register("t", OTHER)
            self.assert_both("SELECT sum(v) FROM t", [(100,)])
            if fails:
                with self.assertRaises(kiln.ExecutionError):
                    self.db.sql("SELECT k::INT FROM t", executor="duckdb")
            self.db.sql(end)
            self.assert_both("SELECT sum(v) FROM t", [(6,)])
        self.db.sql("BEGIN")
        self.db.register("t", OTHER)
        self.db.sql("COMMIT")
        self.assert_both("SELECT sum(v) FROM t", [(100,)])

    def test_awkward_names_and_types(self) -> None:
        columns = [
            pyarrow.array([1, 2]),
            pyarrow.array([3, 4]),
            pyarrow.array([[1], []]),
            pyarrow.array([1, 2], pyarrow.decimal256(50, 0)),
            pyarrow.array([None, None]),
        ]
        self.db.register('a "b"', pyarrow.table(columns, names=["x", "X", "", "wide", "none"]))
        self.assert_both('SELECT sum(x), sum(x_1), count(none) FROM "a ""b"""', [(3, 7, 0)])
        self.assertEqual(self.db.sql('SELECT v2 FROM "a ""b"""').fetchall(), [([1],), ([],)])
        with self.assertRaisesRegex(kiln.Error, 'column "wide"'):
            self.db.sql('FROM "a ""b"""')
        self.assertRaisesRegex(kiln.InputError, "no column", self.db.register, "e", {})
        self.assertRaisesRegex(kiln.InputError, "type int cannot", self.db.register, "e", 3)

    def test_slices_chunks_and_dictionaries(self) -> None:
        day, price = datetime.date(2024, 2, 29), decimal.Decimal("1.50")
        chunks = [
            pyarrow.table(
                {
                    "s": pyarrow.array(words).dictionary_encode(),
                    "b": [True, False, True],
                    "d": [None, day, day],
                    "p": [None, price, price],
                }
            ).slice(first)
            for words, first in ((["x", "y", "x"], 1), (["q"] * 3, 3), (["w", "w", "y"], 2))
        ]
        self.db.register("t", pyarrow.concat_tables(chunks))
        expected = [("y", False, day, price), ("x", True, day, price), ("y", True, day, price)]
        self.assert_both("FROM t", expected)
        self.db.register("t", ROWS.slice(0, 0))
        self.assert_both("SELECT count(*) FROM t", [(0,)])

    def test_a_malformed_array_is_an_error_for_both_executors(self) -> None:
        indices = pyarrow.array([0, 1_000_000_000], pyarrow.int32())
        column = pyarrow.DictionaryArray.from_arrays(indices, ["a"], safe=False)
        self.db.register("t", pyarrow.table({"broken": column}))
        self.assertRaisesRegex(kiln.InputError, "broken", self.db.sql, "FROM t")
        self.assertRaisesRegex(kiln.InputError, "broken", self.db.sql, "FROM t", executor="duckdb")


class RegisteredOnGpuTest(RegisteredTest):
    target = "gpu"


class LibrariesTest(ConnectionTest):
    @needs("pandas")
    def test_pandas(self) -> None:
        import pandas

        frame = pandas.DataFrame(
            {"k": ["a", "b", "a"], "v": [1.0, None, 3.0], "mixed": [1, "a", ()]}
        )
        self.db.register("t", frame[frame.k == "a"].drop(columns="mixed"))
        self.assert_both("FROM t", [("a", 1.0), ("a", 3.0)])
        self.db.register("t", frame.set_index("k"))
        self.assert_both("SELECT k FROM t WHERE v IS NULL", [("b",)])
        self.assertRaisesRegex(kiln.Error, "mixed", self.db.sql, "SELECT mixed FROM t")

    @needs("polars")
    def test_polars(self) -> None:
        import polars

        words = ["a string that is not inline", None]
        frame = polars.DataFrame({"s": words, "c": polars.Series(words, dtype=polars.Categorical)})
        self.db.register("t", frame)
        self.assert_both("FROM t", [(word, word) for word in words])

    @needs("duckdb")
    def test_duckdb_in_both_directions(self) -> None:
        import duckdb

        self.db.register("t", duckdb.sql("FROM range(5) r(i)"))
        doubled = self.db.sql("SELECT i * 2 AS j FROM t", executor="native")  # noqa: F841
        self.assertEqual(duckdb.sql("SELECT sum(j) FROM doubled").fetchall(), [(20,)])

    def test_each_of_arrows_array_interfaces(self) -> None:
        batch = ROWS.to_batches()[0].slice(1)
        for name in ("__arrow_c_array__", "__arrow_c_device_array__"):
            self.db.register("t", type("Exporter", (), {name: getattr(batch, name)})())
            self.assert_both("SELECT sum(v), min(k) FROM t", [(5, "a")])
        self.assertRaisesRegex(kiln.InputError, "struct", self.db.register, "t", pyarrow.array([1]))

    def test_a_stream_is_read_once_and_kept(self) -> None:
        self.db.register("t", ROWS.to_reader(max_chunksize=1))
        self.assert_both("SELECT count(*) FROM t a, t b", [(16,)])


class VariablesTest(ConnectionTest):
    def test_locals_and_globals_are_tables_for_one_statement(self) -> None:
        sizes = {"k": ["a"], "size": [10]}
        query = "SELECT sum(v * size) FROM rows JOIN sizes USING (k)"
        self.assertEqual(self.db.sql(query, executor="native").fetchall(), [(40,)])
        sizes["size"] = [20]
        self.assertEqual(self.db.sql(query, executor="duckdb").fetchall(), [(80,)])
        self.assertEqual(kiln.sql(query).fetchall(), [(80,)])
        self.assertIn("sizes", self.db.explain(query))
        self.assertEqual(self.db.sql("SHOW TABLES").fetchall(), [])

    def test_the_database_comes_first(self) -> None:
        kept = {"v": [1]}
        self.db.sql("CREATE TABLE kept AS FROM kept")
        kept["v"] = [2]
        self.assertEqual(self.db.sql("FROM kept").fetchall(), [(1,)])
        self.assertRaisesRegex(kiln.InputError, "self does not exist", self.db.sql, "FROM self")

    def test_each_thread_sees_its_own(self) -> None:
        def total(number: int) -> object:
            mine = {"v": [number, 1]}  # noqa: F841
            return self.db.sql("SELECT sum(v) FROM mine").fetchone()

        with ThreadPoolExecutor(4) as pool:
            self.assertEqual(list(pool.map(total, range(8))), [(n + 1,) for n in range(8)])

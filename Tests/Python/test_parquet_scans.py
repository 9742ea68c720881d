"""Parquet files that are easy to misread, by Kiln and by DuckDB, in each kind of statement."""

import math
import os
import struct
from pathlib import Path
from typing import Any

import kiln
import pyarrow
import pyarrow.parquet
from harness import ConnectionTest, edit_footer

COLUMN_ORDER = b"\x1c\x00\x00"


class ParquetScansTest(ConnectionTest):
    def setUp(self) -> None:
        super().setUp()
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(self.folder)

    def write(self, path: str, columns: dict[str, Any], **options: Any) -> None:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        pyarrow.parquet.write_table(pyarrow.table(columns), path, **options)

    def rows(self, query: str, executor: Any = "auto") -> list[Any]:
        return self.db.sql(query, executor=executor).fetchall()

    def routes(self, query: str, scan: str) -> list[tuple[str, Any]]:
        """Ways to run `query`, in which {} is the table, with the executor of each."""
        self.db.sql(f"CREATE OR REPLACE VIEW plain AS FROM {scan}")
        self.db.sql("CREATE OR REPLACE VIEW nested AS SELECT * FROM plain WHERE 0.5 < 1")
        texts = [query.format(table) for table in (scan, "plain", "main.nested AS n")]
        texts.append(f"WITH c AS (FROM (SELECT 1) one, {scan}) {query.format('c')}")
        return [(text, executor) for text in texts for executor in ("native", "duckdb")]

    def assert_everywhere(self, query: str, scan: str, expected: list[Any]) -> None:
        """Right in a query, a view and a write; right or refused in a macro."""
        for text, executor in self.routes(query, scan):
            with self.subTest(text, executor=executor):
                self.assertEqual(self.rows(text, executor), expected)
                self.db.sql(f"CREATE OR REPLACE TABLE kept AS {text}", executor=executor)
                self.assertEqual(self.rows("FROM kept"), expected)
        self.db.sql(f"CREATE OR REPLACE MACRO hidden() AS TABLE FROM {scan}")
        try:
            self.assertEqual(self.rows(query.format("hidden()"), "duckdb"), expected)
        except kiln.InputError as error:
            self.assertRegex(str(error), "would misread .*parquet.* in hidden")

    def assert_refused(self, query: str, scan: str, message: str) -> None:
        self.db.sql(f"CREATE OR REPLACE MACRO hidden() AS TABLE FROM {scan}")
        for text, executor in [*self.routes(query, scan), (query.format("hidden()"), "duckdb")]:
            with self.subTest(text, executor=executor), self.assertRaisesRegex(kiln.Error, message):
                self.rows(text, executor)

    def test_aliases_go_by_position(self) -> None:
        columns = {"low": range(6), "high": range(100, 106)}
        self.write("own.parquet", columns, row_group_size=2)
        self.write("lent.parquet", columns, row_group_size=2, compression="brotli")
        for name in ("own", "lent"):
            query = f"SELECT high, low FROM '{name}.parquet' t(high, low) WHERE low > 104"
            self.assert_both(query, [(5, 105)])
            self.assert_both(f"SELECT sum(high) FROM '{name}.parquet' t(x)", [(615,)])

    def test_an_alias_is_no_partition(self) -> None:
        self.write("t/k=1/a.parquet", {"n": [2]})
        self.write("t/k=2/a.parquet", {"n": [1]})
        self.assert_both("FROM 't/*/*.parquet' t(k, n) WHERE k = 1", [(1, 2)])

    def test_a_value_that_the_first_files_type_would_alter_is_refused(self) -> None:
        nanos = pyarrow.array([1], pyarrow.timestamp("ns"))
        for i, (first, later) in enumerate(
            [
                ([1], [1.5]),
                ([1], ["7"]),
                ([True], [2]),
                ([0.5], [2**53 + 1]),
                ([None], [0.75]),
                (pyarrow.array([1], "float32"), [0.1]),
                (pyarrow.array([1], pyarrow.timestamp("us")), nanos),
            ]
        ):
            self.write(f"{i}/a.parquet", {"id": [1], "v": first})
            self.write(f"{i}/b.parquet", {"V": later, "id": [2]})
            self.assert_refused("SELECT v FROM {}", f"'{i}/*.parquet'", 'b.parquet.*column "v"')
            self.assert_both(f"SELECT sum(id) FROM '{i}/*.parquet'", [(3,)])

    def test_a_nested_value_is_not_rounded(self) -> None:
        self.write("a.parquet", {"v": [{"x": [1]}]})
        self.write("b.parquet", {"v": [{"x": [1.5]}]})
        self.db.sql("CREATE MACRO of(path) AS TABLE FROM read_parquet(path)")
        self.db.sql("CREATE TABLE t AS SELECT 1 AS n")
        for statement in (
            "FROM '*.parquet'",
            "FROM of('*.parquet')",
            "FROM query_table('*.parquet')",
            "SELECT t FROM '*.parquet' t",
            "FROM read_parquet('*.' || 'parquet')",
            "UPDATE t SET n = v.x[1] FROM read_parquet(['a.parquet', 'b.parquet'])",
        ):
            with self.subTest(statement), self.assertRaisesRegex(kiln.InputError, "b.parquet"):
                self.db.sql(statement)

    def test_other_types_are_read_while_the_values_stay(self) -> None:
        self.write("a.parquet", {"v": pyarrow.array([1], "int8")})
        self.write("b.parquet", {"v": [2.0, None]})
        self.write("c.parquet", {"v": [None]})
        self.assert_everywhere("SELECT sum(v), count(v) FROM {}", "'*.parquet'", [(3, 2)])
        self.write("b.parquet", {"v": [2.5, None]})
        self.assert_refused("SELECT sum(v) FROM {}", "'*.parquet'", "b.parquet")
        united = "read_parquet('*.parquet', union_by_name = true)"
        self.assert_everywhere("SELECT sum(v) FROM {}", united, [(3.5,)])

    def test_a_column_that_a_file_lacks(self) -> None:
        self.write("t/day=1/a.parquet", {"id": [1]})
        self.write("t/day=2/a.parquet", {"id": [2], "rank": [7]})
        scan = "read_parquet('t/*/*.parquet', union_by_name = true)"
        for query, expected in (
            ("SELECT id, rank FROM {} ORDER BY id", [(1, None), (2, 7)]),
            ("SELECT max(rank), max(day) FROM {} WHERE day = 1", [(None, 1)]),
            ("SELECT count(*) FROM {} WHERE day = 1 AND rank > 0", [(0,)]),
        ):
            self.assert_everywhere(query, scan, expected)
        with self.assertRaisesRegex(kiln.InputError, "(?s)day=1.*rank"):
            self.rows("SELECT rank FROM read_parquet(['t/day=2/a.parquet', 't/day=1/a.parquet'])")

    def test_a_null_partition_leaves_the_type(self) -> None:
        self.write("t/n=9/day=2024-01-02/a.parquet", {"v": [1]})
        self.write("t/n=10/day=NULL/a.parquet", {"v": [2]})
        self.write("t/n=__HIVE_DEFAULT_PARTITION__/day=2024-01-03/a.parquet", {"v": [3]})
        query = "SELECT max(n), count(n), max(day) - min(day) FROM {}"
        self.assert_everywhere(query, "'t/*/*/*.parquet'", [(10, 2, 1)])
        self.assertEqual(
            [row[1] for row in self.rows("DESCRIBE plain")], ["BIGINT", "DATE", "BIGINT"]
        )
        self.assert_both("SELECT max(n) FROM read_parquet(?)", [(10,)], ["t/**/*.parquet"])
        self.assert_both("SELECT max(n) FROM read_parquet('t')", [(10,)])
        typed = "read_parquet('t/**/*.parquet', hive_types = {'n': 'VARCHAR'})"
        self.assert_both(query.format(typed), [("9", 2, 1)])

        starred = "SELECT *, filename FROM 't/*/*/*.parquet' WHERE n > 9"
        self.assertEqual(self.rows(starred), [(2, None, 10, "t/n=10/day=NULL/a.parquet")])
        self.db.sql("CREATE SCHEMA other")
        self.db.sql("CREATE VIEW other.v AS FROM 't/*/*/*.parquet'")
        self.assert_both("SELECT count(*) FROM other.v", [(3,)])
        with self.assertRaisesRegex(kiln.InputError, "NULL partition.*hive_types"):
            self.rows("SELECT max(n) FROM other.v")

        self.db.register("t", "t")
        self.assert_both("SELECT max(n) FROM t", [(10,)])
        self.write("t/n=x/day=NULL/a.parquet", {"v": [4]})
        for table in ("t", "plain"):
            self.assert_both(f"SELECT max(n) FROM {table}", [("x",)])

    def test_bounds_in_no_declared_order_skip_nothing(self) -> None:
        for orders in (b"", b"\x19\x1c\x2c\x00\x00"):  # None, and one from a later format.
            self.write("t.parquet", {"s": ["k1", "k5", "k9"]}, store_schema=False)
            edit_footer("t.parquet", b"\x02k9", b"\x02k2")
            edit_footer("t.parquet", b"\x19\x1c" + COLUMN_ORDER, orders)
            self.assert_everywhere("SELECT s FROM {} WHERE s = 'k5'", "'t.parquet'", [("k5",)])

    def test_the_older_bounds_of_unsigned_numbers_skip_nothing(self) -> None:
        values = [3, 2**32 - 2]
        self.write("t.parquet", {"u": pyarrow.array(values, "uint32")}, store_schema=False)
        low, high = (b"\x04" + struct.pack("<I", value) for value in values)
        newer = b"\x36\x00\x28" + high + b"\x18" + low + b"\x11\x11"
        edit_footer("t.parquet", newer, b"\x18" + low + b"\x18" + high)  # As if they were signed.
        self.assert_everywhere("SELECT u FROM {} WHERE u = 3", "'t.parquet'", [(3,)])

    def test_bounds_leave_out_nan(self) -> None:
        self.write("t.parquet", {"x": [1.0, math.nan], "y": [1.0, 2.0]})
        for query, expected in (
            ("SELECT count(*) FROM {} WHERE x > 9", [(1,)]),
            ("SELECT count(*) FROM {} WHERE x < 9", [(1,)]),
            ("SELECT max(x)::VARCHAR, max(y) FROM {}", [("nan", 2.0)]),
        ):
            self.assert_everywhere(query, "'t.parquet'", expected)
        self.assertEqual(self.rows("SELECT y FROM hidden() WHERE y > 1", "duckdb"), [(2.0,)])
        named = "SELECT t.y, filename, file_row_number FROM 't.parquet' WHERE x > 9"
        self.assertEqual(self.rows(named), [(2.0, "t.parquet", 1)])

    def test_zeros_of_either_sign_are_equal(self) -> None:
        self.db.sql("COPY (SELECT -(i % 2)::DOUBLE AS x FROM range(900) t(i)) TO 't.parquet'")
        self.assert_everywhere("SELECT count(*) FROM {} WHERE x = 0", "'t.parquet'", [(450,)])

    def test_the_least_and_greatest_text_are_whole(self) -> None:
        names = ["a rather long name", "another of the kind"]
        self.write("t.parquet", {"name": names})
        self.assert_everywhere("SELECT min(name), max(name) FROM {}", "'t.parquet'", [tuple(names)])

    def test_a_page_must_match_its_checksum(self) -> None:
        mark = 0x0123456789ABCD
        for options in (
            {"use_dictionary": True},
            {"use_dictionary": False, "data_page_version": "2.0"},
            {"use_dictionary": False, "column_encoding": {"v": "DELTA_BINARY_PACKED"}},
        ):
            columns = {"id": [1, 2], "v": [5, mark]}
            self.write(
                "t.parquet", columns, compression="none", write_page_checksum=True, **options
            )
            self.assert_everywhere("SELECT sum(v) FROM {}", "'t.parquet'", [(mark + 5,)])
            chunk = pyarrow.parquet.read_metadata("t.parquet").row_group(0).column(1)
            start = chunk.dictionary_page_offset or chunk.data_page_offset
            data = bytearray(Path("t.parquet").read_bytes())
            data[start + chunk.total_compressed_size - 1] ^= 1
            Path("t.parquet").write_bytes(data)
            self.assert_refused("SELECT sum(v) FROM {}", "'t.parquet'", "t.parquet.*checksum")
            self.assert_both("SELECT sum(id) FROM 't.parquet'", [(3,)])
        self.db.sql("CREATE TABLE target (id BIGINT, v BIGINT)")
        with self.assertRaisesRegex(kiln.InputError, "checksum"):
            self.db.sql("COPY target FROM 't.parquet'")

    def test_a_rewrite_of_the_same_size_and_time_is_seen(self) -> None:
        for groups in (1, 400):  # DuckDB may keep only a long footer.
            path = f"{groups}.parquet"
            columns = {"a": [1] * groups, "b": [2] * groups}
            for names in ("ab", "ba"):
                ordered = {name: columns[name] for name in names}
                self.write(path, ordered, row_group_size=1, compression="lz4")
                os.utime(path, (1e9, 1e9))
                self.assert_both(f"SELECT sum(a), sum(b) FROM '{path}'", [(groups, 2 * groups)])
                self.assert_both(f"FROM '{path}' LIMIT 1", [(1, 2) if names == "ab" else (2, 1)])

    def test_times_are_converted_in_the_zone_of_now(self) -> None:
        self.write("a.parquet", {"t": pyarrow.array([0], pyarrow.timestamp("us", "UTC"))})
        self.write("b.parquet", {"t": pyarrow.array([0], pyarrow.timestamp("us"))})
        for zone, hours in (("UTC", 0), ("Etc/GMT+3", 3)):
            self.db.sql(f"SET TimeZone = '{zone}'")
            self.assert_both("SELECT max(epoch_ms(t)) FROM '*.parquet'", [(hours * 3600_000,)])

    def test_prepared_statements_are_checked_as_they_run(self) -> None:
        self.write("a.parquet", {"v": [1]})
        self.db.sql("PREPARE total AS SELECT sum(v) FROM '*.parquet'")
        self.assertEqual(self.rows("EXECUTE total"), [(1,)])
        self.write("b.parquet", {"v": [0.5]})
        with self.assertRaisesRegex(kiln.InputError, "b.parquet"):
            self.db.sql("EXECUTE total")

    def test_a_folder_leaves_out_what_is_set_aside(self) -> None:
        self.write("_t/_k=1/a.parquet", {"v": [1]})
        self.db.register("t", "_t")
        for name in ("_temporary/0/_k=1/a", ".staging/_k=1/a", "_k=1/_b", "_k=1/.a"):
            self.write(f"_t/{name}.parquet", {"v": [100]})
            self.assert_both("SELECT sum(v), max(_k) FROM t", [(1, 1)])
        self.write("_t/_k=2/[a].parq", {"v": [2]})
        self.assert_both("SELECT sum(v), max(_k) FROM t", [(3, 2)])
        Path("_t/_delta_log").mkdir()
        with self.assertRaisesRegex(kiln.InputError, "_delta_log"):
            self.db.register("u", "_t")

    def test_a_rewritten_statement_means_the_same(self) -> None:
        self.write("Data.parquet", {"k": [1, 2], "x": [0.5, 1.5], "s": ["Data.parquet", "b"]})
        self.db.register("sample", "Data.parquet")
        for query, expected in (
            ("SELECT Data.k FROM Data.parquet WHERE x > 1", [(2,)]),
            ("SELECT d.k FROM d: 'Data.parquet' WHERE x > 1", [(2,)]),
            (
                "SELECT sample.k FROM sample JOIN ('Data.parquet' a CROSS JOIN range(1)) USING (x)"
                " WHERE x > 1",
                [(2,)],
            ),
            ("SELECT k FROM sample WHERE x < 9 AND s IS DISTINCT FROM 'Data.parquet'", [(2,)]),
            ("SELECT trim('D' FROM 'Data.parquet') FROM sample WHERE x > 1", [("ata.parquet",)]),
            ("WITH sample AS (SELECT 7 AS x) FROM sample WHERE x > 1", [(7,)]),
            (
                "SELECT ordinality FROM read_parquet('Data.parquet') WITH ORDINALITY WHERE x > 1",
                [(2,)],
            ),
            ("SELECT max FROM (SUMMARIZE sample) WHERE column_name = 'x'", [("1.5",)]),
            ("SELECT b FROM (PIVOT sample ON s IN ('b') USING max(x)) WHERE k = 2", [(1.5,)]),
        ):
            with self.subTest(query):
                self.assertEqual(self.rows(query, "duckdb"), expected)
        named = self.db.sql("SELECT (SELECT max(x) FROM sample)", executor="duckdb").arrow()
        self.assertEqual(named.column_names, ['(SELECT max(x) FROM "sample")'])

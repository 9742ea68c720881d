"""What passes between Kiln and DuckDB: parameters, values, names and files."""

import os
import threading
import time

import kiln
from harness import ConnectionTest


class ParameterTest(ConnectionTest):
    TEXTS = ("Nord\u00a0AS", "a\u2003b\ufeff", "it's -- /* $1 ? */", "a\0b", "\\'", "")

    def test_text_arrives_as_it_is_in_every_kind_of_statement(self):
        self.db.sql("CREATE TABLE t (s VARCHAR)")
        for text in self.TEXTS:
            remark = "/* the customer's */"
            self.db.sql("TRUNCATE t")
            self.db.sql(f"INSERT INTO t {remark} VALUES (?)", [text])
            self.db.sql(f"INSERT INTO t SELECT {remark} s || $x FROM t RETURNING $x", {"x": text})
            self.db.sql(f"SET VARIABLE v = {remark} ?", [text])
            self.assert_both(
                f"SELECT {remark} s FROM t WHERE s <> ? || '!'", [(text,), (text * 2,)], [text]
            )
            self.assertEqual(
                self.db.sql("FROM duckdb_variables()").fetchall(), [("v", text, "VARCHAR")]
            )

    def test_a_literal_keeps_its_spaces_after_a_comment(self):
        self.assert_both(
            "SELECT /* it's */ 'a\u00a0b' -- \"\n, 'c\u00a0d'", [("a\u00a0b", "c\u00a0d")]
        )

    def test_a_string_takes_the_type_of_its_place(self):
        self.db.sql("CREATE TABLE t AS SELECT DATE '2024-01-01' + i::INT AS day FROM range(9) r(i)")
        for day, count in (("2024-01-03", 2), ("2024-01-05", 4)):
            self.assert_both("SELECT count(*) FROM t WHERE day < ?", [(count,)], [day])
        self.assertEqual(self.db.sql("DELETE FROM t WHERE day < ?", ["2024-01-04"]).rows_changed, 3)

    def test_each_of_many_values_keeps_its_place_and_type(self):
        self.db.sql(
            "CREATE TABLE t AS SELECT i, DATE '2024-01-01' + i::INT AS day FROM range(500) r(i)"
        )
        keys = list(range(0, 400, 3))
        query = (
            f"SELECT sum(i) FROM t WHERE i IN ({', '.join('?' * len(keys))}) AND day < ? LIMIT ?"
        )
        self.assert_both(query, [(sum(range(0, 366, 3)),)], [*keys, "2025-01-01", 1])
        values = [*keys, 2.5, None, True, *self.TEXTS]
        self.assert_both(f"SELECT {', '.join('?' * len(values))}", [tuple(values)], values)
        self.assertEqual(self.db.sql("FROM duckdb_variables()").fetchall(), [])

    def test_paths_and_options(self):
        for name in ("it's.parquet", "it's.csv"):
            path = str(self.folder / name)
            self.db.sql("COPY (SELECT i + ? AS n FROM range(3) r(i)) TO ?", [10, path])
        self.assert_both("SELECT sum(n) FROM read_parquet(?)", [(33,)], [path[:-3] + "parquet"])
        for header, rows in ((True, 3), (False, 4)):
            self.assert_both(
                "SELECT count(#1) FROM read_csv(?, header = ?)", [(rows,)], [path, header]
            )

    def test_a_pivot_takes_parameters(self):
        query = "PIVOT (SELECT 'k' || i % 2 AS k, i FROM range(?) r(i)) ON k USING sum(i)"
        self.assertEqual(self.db.sql(query, [5]).fetchall(), [(6, 4)])

    def test_an_interval_takes_one(self):
        self.assert_both("SELECT epoch(INTERVAL ? DAY)", [(3 * 86400,)], [3])

    def test_a_definition_takes_none(self):
        for statement in ("CREATE VIEW v AS SELECT ?", "CREATE TABLE t (i INT DEFAULT ?)"):
            with self.assertRaisesRegex(kiln.InputError, "cannot hold a parameter"):
                self.db.sql(statement, [1])


class ValueTest(ConnectionTest):
    def test_an_error_gives_its_place_once(self):
        for executor in ("auto", "native"):
            with self.assertRaises(kiln.InputError) as caught:
                self.db.sql("SELECT 1 FROM FROM", executor=executor)
            self.assertEqual(str(caught.exception).count("LINE 1"), 1)

    def test_a_long_interval_is_stored_and_read_whole(self):
        self.db.sql("CREATE TABLE t AS SELECT to_hours(i * 3000000) AS x FROM range(-1, 2) r(i)")
        seconds = 3_000_000 * 3600
        self.assert_both("SELECT epoch(x) FROM t", [(-seconds,), (0,), (seconds,)])
        with self.assertRaisesRegex(kiln.ExecutionError, "column xs"):
            self.db.sql("SELECT [{'x': x}] AS xs FROM t")

    def test_a_result_names_its_types_as_duckdb_does(self):
        values = (
            "'POINT (1 2)'::GEOMETRY", "'{}'::JSON", "NULL::UUID",
            "{'a': [1.5], 'b': MAP {'x': true}}", "['x'::ENUM('x', 'y''s')]", "1::UHUGEINT",
            "'01:02:03.000000004'::TIME_NS", "union_value(n := 1)", "[1, 2]::INT[2]", "'1'::BIT",
        )  # fmt: skip
        for value in values:
            result = self.db.sql(f"SELECT {value} AS x, typeof(x)")
            self.assertEqual(result.types[0], result.arrow()[1][0].as_py())

    def test_every_power_of_two_is_written_as_itself(self):
        path = self.folder / "powers.csv"
        self.db.sql("CREATE TABLE t AS SELECT pow(2, i) AS x FROM range(-1074, 1024) r(i)")
        self.db.sql(f"INSERT INTO t VALUES (NULL); COPY t TO '{path}'")
        texts = [repr(2.0**power) for power in range(-1074, 1024)]
        self.assert_both("SELECT x::VARCHAR FROM t", [(text,) for text in [*texts, None]])
        self.assertEqual(path.read_text().split(), ["x", *texts])

    def test_a_result_has_the_sessions_time_zone(self):
        self.db.sql("CREATE TABLE t AS SELECT TIMESTAMPTZ '2024-01-01 00:00:00+00' AS moment")
        for zone in ("Asia/Tokyo", "America/Lima"):
            self.db.sql("SET TimeZone = ?", [zone])
            for executor in ("native", "native", "duckdb"):
                result = self.db.sql("SELECT max(moment) FROM t", executor=executor)
                self.assertEqual(result.arrow().schema[0].type.tz, zone)


class FreshnessTest(ConnectionTest):
    def test_a_generated_column_reads_the_clock_each_time(self):
        self.db.sql("CREATE TABLE t (id INT, seen BIGINT AS (epoch_us(now()) + id))")
        self.db.sql("INSERT INTO t VALUES (0)")
        first = self.db.sql("SELECT seen FROM t", executor="native").fetchone()
        time.sleep(0.002)
        self.assertGreater(self.db.sql("SELECT seen FROM t", executor="native").fetchone(), first)

    def test_rejected_rows_show_whichever_statement_read_them(self):
        (self.folder / "a.csv").write_text("n\n1\nx\n")
        options = "header = true, columns = {n: INT}, store_rejects = true"
        self.db.sql(f"CREATE VIEW v AS FROM read_csv('{self.folder}/a.csv', {options})")
        for count, statement in enumerate(("CREATE TABLE t AS FROM v", "FROM v", "FROM v"), 1):
            self.db.sql(statement)
            self.assertEqual(self.db.sql("SELECT count(*) FROM reject_errors").fetchone(), (count,))

    def test_the_description_of_a_file_follows_it(self):
        for name in ("a", "b"):
            (self.folder / "t.json").write_text(f'{{"{name}": 1}}')
            self.assertEqual(self.db.sql(f"FROM '{self.folder}/t.json' LIMIT 0").columns, [name])


class CsvPathTest(ConnectionTest):
    """Every statement reaches the same reader."""

    def setUp(self):
        super().setUp()
        self.late = self.folder / "late.csv"
        self.late.write_text("id,n\n" + "".join(f"{i},{i}\n" for i in range(300_000)) + "-1,2.5\n")

    def test_a_late_fraction_is_kept(self):
        for script in (
            "INSERT INTO t FROM {path}",
            "INSERT INTO t SELECT id, [n][1] FROM {path} WHERE random() < 2",
            "BEGIN; INSERT INTO t FROM {path}; COMMIT",
            "MERGE INTO t USING {path} s ON false WHEN NOT MATCHED THEN INSERT VALUES (s.id, s.n)",
            "PREPARE p AS INSERT INTO t FROM {path}; EXECUTE p",
            "CREATE MACRO m(p) AS TABLE FROM query_table(p); INSERT INTO t FROM m({path})",
            "CREATE VIEW v AS FROM {path}; INSERT INTO t SELECT id, n * 1 FROM v",
        ):
            with self.subTest(script), kiln.connect(target="cpu") as self.db:
                self.db.sql(
                    "CREATE TABLE t (id INT, n DOUBLE); " + script.format(path=f"'{self.late}'")
                )
                self.assert_both("SELECT count(*), max(n) FILTER (id < 0) FROM t", [(300_001, 2.5)])

    def test_duckdbs_own_reader_stays_within_reach(self):
        (self.folder / "a.csv").write_text("x\n1\n")
        path = f"'{self.folder}/a.csv'"
        self.db.sql(f"CREATE VIEW v AS FROM read_csv_auto({path}, header = false)")
        self.assert_both(f"SELECT count(*), sum(a.x) FROM v, {path}", [(2, 2)])
        self.assert_both(
            f"SELECT count(*) FROM read_csv_auto({path}, header = false), {path}", [(2,)]
        )

    def test_the_limits_on_access_hold(self):
        self.db.sql(f"SELECT sum(id) FROM '{self.late}'; SET enable_external_access = false")
        for executor in ("auto", "duckdb"):
            with self.assertRaisesRegex(kiln.InputError, "Permission"):
                self.db.sql(f"SELECT sum(id) FROM '{self.late}'", executor=executor)

    def test_a_pipe_is_read_once_by_each_statement(self):
        pipe = self.folder / "pipe.csv"
        os.mkfifo(pipe)
        for number, query in enumerate((
            "SELECT sum(x) FROM '{}' WHERE x > ?",
            "SELECT sum(x) FROM '{}' WHERE x > ?",
            "SELECT list_sum(list(x)) FROM '{}' WHERE x > ?",
            "SELECT sum(x) FROM read_csv('{}') WHERE x > ?",
            "SELECT sum(x) FROM read_csv('' || '{}') WHERE x > ?",
        )):  # fmt: skip
            writer = threading.Thread(
                target=pipe.write_text, args=[f"x\n{number}\n10\n"], daemon=True
            )
            writer.start()
            self.assertEqual(self.db.sql(query.format(pipe), [-1]).fetchall(), [(10 + number,)])
            writer.join()

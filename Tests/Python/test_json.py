"""JSON files, which DuckDB's reader streams into Kiln's columns."""

import gzip
import json

import kiln
from harness import ConnectionTest

ROWS = [{"k": i % 2, "s": f"é{i}", "tags": [i]} for i in range(4)]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)


class JsonTest(ConnectionTest):
    def test_every_way_to_name_a_file_is_native(self):
        (self.folder / "t.json").write_text(json.dumps(ROWS, indent=2))
        (self.folder / "t.jsonl").write_text(LINES)
        (self.folder / "t.ndjson.gz").write_bytes(gzip.compress(LINES.encode()))
        self.db.sql(f"CREATE VIEW t AS FROM '{self.folder}/t.json'")
        for table in (
            "t",
            f"'{self.folder}/t.json'",
            f"'{self.folder}/t.ndjson.gz'",
            f"'{self.folder}/*.jsonl' t",
            f"read_json('{self.folder}/t.jsonl', format = 'newline_delimited') t",
            f"read_ndjson_auto(['{self.folder}/t.jsonl']) t",
        ):
            query = f"SELECT t.k, max(s) FROM {table} GROUP BY 1 ORDER BY 1"
            self.assert_both(query, [(0, "é2"), (1, "é3")])
        nested = self.db.sql("SELECT tags FROM t WHERE s = 'é1'")
        self.assertEqual(nested.fetchall(), [([1],)])

    def test_a_temporary_table_hides_a_view_while_it_exists(self):
        (self.folder / "t.json").write_text(LINES)
        self.db.sql(f"CREATE VIEW t AS FROM '{self.folder}/t.json'")
        for statement, k in (
            ("FROM t", 1),
            ("CREATE TEMP TABLE t AS SELECT 9 AS k", 9),
            ("DROP TABLE t", 1),
        ):
            self.db.sql(statement)
            self.assert_both("SELECT max(k) FROM t", [(k,)])

    def test_a_table_of_that_name_comes_first(self):
        path = self.folder / "t.json"
        path.write_text(LINES)
        self.assert_both(f"WITH \"{path}\" AS (SELECT 7 AS k) SELECT k FROM '{path}'", [(7,)])
        self.db.sql(f'CREATE TABLE "{path}" AS SELECT 8 AS k')
        self.assert_both(f"SELECT k FROM '{path}'", [(8,)])
        self.db.sql(f'DROP TABLE "{path}"')
        self.assert_both(f"SELECT max(k) FROM '{path}'", [(1,)])

    def test_text_that_looks_like_a_path_is_only_text(self):
        self.db.sql("CREATE TABLE hits AS SELECT 'a.json' AS url, 0.75 AS share")
        self.db.sql("CREATE VIEW v AS FROM hits WHERE url IN ('a.json') AND share > 0.5")
        self.assert_both("SELECT url FROM v", [("a.json",)])

    def test_files_that_change_come_or_go_are_seen(self):
        for table in (f"'{self.folder}/*.json'", f"read_json('{self.folder}/*.json')"):
            query = f"SELECT sum(n)::INT FROM {table}"
            for name, n, total in (("a", 1, 1), ("a", 2, 2), ("b", 5, 7)):
                (self.folder / f"{name}.json").write_text(f'{{"n": {n}}}')
                self.assert_both(query, [(total,)])
            (self.folder / "b.json").unlink()
            self.assert_both(query, [(2,)])

    def test_a_late_key_is_not_dropped_from_all_columns(self):
        path = self.folder / "t.json"
        path.write_text('{"a": 1, "b": 2}\n' * 30_000 + '{"a": 1, "b": 2, "late": 3}\n')
        for column, total in (("a", 30_001), ("b", 60_002)):
            self.assert_both(f"SELECT sum({column})::INT FROM '{path}'", [(total,)])
        with self.assertRaisesRegex(kiln.InputError, "late"):
            self.db.sql(f"FROM '{path}'")

    def test_a_malformed_line_is_named(self):
        path = self.folder / "t.jsonl"
        path.write_text('{"a": 1}\n' * 30_000 + '{"a": 1\n{"a": 2}\n')
        with self.assertRaisesRegex(kiln.InputError, r"t\.jsonl.*line 3000"):
            self.db.sql(f"SELECT sum(a) FROM '{path}'")

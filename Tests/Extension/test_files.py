"""Parquet files, and the settings that limit what DuckDB may read."""

import os
import time

import duckdb
from harness import Case, engines, last_log, outcome


class FilesCase(Case):
    def write(self, name, columns="i AS k, 1 AS v", options=""):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        self.plain.execute(
            f"COPY (SELECT {columns} FROM range(40000) r(i)) TO ? (FORMAT parquet {options})",
            [str(path)],
        )
        return path


class ParquetTest(FilesCase):
    def test_kiln_reads_the_files(self):
        self.write(
            "it's.parquet", 'i AS k, i % 7 AS "a ""b""", \'x\'::BIT AS bits'.replace("'x'", "'1'")
        )
        self.agree(
            f"SELECT y, sum(x) FROM '{self.folder}/it''s.parquet' t(x, y) GROUP BY y ORDER BY y"
        )
        [(sql,)] = self.db.execute("SELECT kiln_sql FROM kiln_log()").fetchall()
        self.assertIn("read_parquet", sql)

    def test_options(self):
        self.write("year=2023/a.parquet")
        self.write("year=2024/b.parquet", "2 AS v, i AS k, 'x' AS more")
        files = f"'{self.folder}/*/*.parquet'"
        self.agree(f"SELECT year, sum(v) FROM {files} GROUP BY 1 ORDER BY 1")
        self.agree(f"SELECT count(more) FROM read_parquet({files}, union_by_name = true)")
        self.agree(
            f"SELECT sum(COLUMNS(*)) FROM read_parquet([{files}], hive_partitioning = false)"
        )
        self.assert_left(f"SELECT count(DISTINCT filename) FROM {files}", "filename")
        self.assert_left(
            f"SELECT sum(file_row_number) FROM read_parquet({files}, file_row_number = true)",
            "option",
        )

    def test_values_of_partitions(self):
        for value in ("a%20b", "NULL", "null", "__HIVE_DEFAULT_PARTITION__", "", "x=y", "é"):
            self.write(f"text/p={value}/a.parquet")
        for value in ("007", "-1", "NULL"):
            self.write(f"number/p={value}/a.parquet")
        for value in ("007", "-1", "1e3", "2024-01-01"):
            self.write(f"plain/p={value}/a.parquet")
        for name in ("text", "number", "plain"):
            self.agree(
                f"SELECT p, sum(v) FROM '{self.folder}/{name}/*/*.parquet' GROUP BY 1 ORDER BY 1",
                None,
            )

    def test_a_name_that_looks_like_a_pattern(self):
        self.write("a/[x].parquet")
        self.write("a/x.parquet", "i AS k, 2 AS v")
        self.assert_left(f"SELECT sum(v) FROM '{self.folder}/a/*.parquet'", "pattern")

    def test_a_damaged_file_gives_duckdbs_error(self):
        self.write("a.parquet")
        (self.folder / "b.parquet").write_text("not Parquet")
        self.assertIn(
            "b.parquet", self.agree(f"SELECT sum(v) FROM '{self.folder}/*.parquet'", None)
        )

    def test_files_that_change(self):
        for name in ("same", "more", "link", "wider"):
            self.write(f"{name}/a.parquet")
        self.write("other/a.parquet", "i AS k, 3 AS v")
        (self.folder / "alias").symlink_to("link")

        def relink():
            (self.folder / "alias").unlink()
            (self.folder / "alias").symlink_to("other")

        def rewrite():
            before = (self.folder / "same/a.parquet").stat()
            path = self.write("same/a.parquet", "i AS k, 2 AS v", ", USE_TMP_FILE false")
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns + 1000))

        time.sleep(3)  # Queries of newer files are always bound again.
        for name, change in {
            "same": rewrite,
            "more": lambda: self.write("more/b.parquet"),
            "alias": relink,
            "wider": lambda: self.write("wider/a.parquet", "i AS k, 1.5 AS v, 4 AS w"),
        }.items():
            sql = f"SELECT sum(COLUMNS(*)) FROM '{self.folder}/{name}/*.parquet';\n"
            self.agree(sql)
            before = self.agree(sql)
            self.assertIn("ran there before", last_log(self.db)[0][1])
            change()
            self.assertNotEqual(self.agree(sql), before, name)


class SecurityTest(FilesCase):
    SETTINGS = "SELECT name, value FROM duckdb_settings() WHERE name NOT LIKE 'kiln%' ORDER BY name"

    def test_it_loads_under_the_strictest_settings_and_changes_none(self):
        config = {
            "enable_external_access": False,
            "allow_community_extensions": False,
            "autoload_known_extensions": False,
            "autoinstall_known_extensions": False,
            "lock_configuration": True,
        }
        db, plain = self.connect(config=config), duckdb.connect(config=config)
        self.assertEqual(outcome(db, self.SETTINGS), outcome(plain, self.SETTINGS))
        db.execute("CREATE TABLE t AS FROM range(50000) r(i)")
        self.assertEqual(db.execute("SELECT sum(i) FROM t").fetchall(), [(1249975000,)])
        self.assertEqual(engines(db), ["kiln"])
        for sql in (f"SELECT sum(v) FROM '{self.write('a.parquet')}'", "SET kiln_min_rows = 1"):
            self.assertEqual(outcome(db, sql), outcome(plain, sql))
            self.assertIn("Error", outcome(db, sql)[1])

    def test_resident_files_are_forbidden_too(self):
        inside, outside = self.write("open/a.parquet"), self.write("closed/a.parquet")
        (self.folder / "open/link.parquet").symlink_to(outside)
        sums = [
            f"SELECT sum(v) FROM read_parquet({files})"
            for files in (
                [str(inside)],
                [str(outside)],
                [str(inside), str(outside)],
                [str(inside), f"{self.folder}/open/../closed/a.parquet"],
                [str(inside), f"{self.folder}/open/link.parquet"],
            )
        ]
        time.sleep(3)  # So that they are not bound again.
        for sql in sums * 2:
            self.agree(sql)
        for connection in (self.db.cursor(), self.plain):
            connection.execute(f"SET allowed_directories = ['{inside.parent}']")
            connection.execute("SET enable_external_access = false")
        self.assertEqual(self.agree(sums[0]), [(40000,)])
        for sql in sums[1:4]:
            self.assertIn("Permission Error", self.agree(sql, None))
        self.agree(sums[4], None)
        self.both("SET disabled_filesystems = 'LocalFileSystem'")
        self.assertIn("Permission Error", self.agree(sums[0], None))

    def test_a_secure_view_stays_closed(self):
        self.both("CREATE TABLE t AS FROM range(50000) r(i)")
        self.both(
            "CREATE SECURE VIEW v AS SELECT i % 5 AS k, sum(i) FROM t WHERE i <> 4711 GROUP BY 1"
        )
        self.agree("FROM v ORDER BY k", None)
        shown = self.db.execute("SELECT * EXCLUDE (query) FROM kiln_log()").fetchall()[-1]
        self.assertEqual(shown[1], "duckdb")
        self.assertNotRegex(str(shown), "4711|50000")

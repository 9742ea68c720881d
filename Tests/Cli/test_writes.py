"""What COPY TO, EXPORT DATABASE and -o leave on the disk, whether they succeed or not."""

import csv
import gzip
import io
import os
import random
import signal
import stat
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harness import PATIENCE_SECONDS, KilnTest, Terminal

ROWS = "SELECT i % 2 AS part, i AS n FROM range(4) r(i)"
# Fails once DuckDB has written a good many rows.
FAILS_LATE = """SELECT i // 100000 AS part, if(i < 250000, i, error('too late')) AS n
    FROM range(300000) r(i)"""
# DuckDB writes these as they come, for hours.
UNENDING = (
    "SELECT i % 2 AS part, md5(i::VARCHAR) AS n FROM range(1e12::BIGINT) r(i) WHERE n < '001'"
)
FOLDER_FORMS = ["PARTITION_BY part", "PER_THREAD_OUTPUT", "FILE_SIZE_BYTES 1000"]


class WriteCase(KilnTest):
    def sql(self, *arguments: str, **options: Any) -> str:
        return self.kiln("sql", "--format", "csv", *arguments, **options).stdout

    def refusal(self, *arguments: str, **options: Any) -> str:
        return self.kiln("sql", *arguments, status=1, **options).stderr

    def text(self, name: str) -> str:
        return (self.folder / name).read_text()

    def mode(self, name: str) -> int:
        return stat.S_IMODE((self.folder / name).stat().st_mode)

    def everything(self) -> dict[str, bytes | None]:
        return {
            str(path.relative_to(self.folder)): path.read_bytes() if path.is_file() else None
            for path in self.folder.rglob("*")
            if path.name != "history"
        }

    def wait_for(self, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.01)

    def staged(self) -> list[Path]:
        return list(self.folder.glob(".kiln-*/new/*"))


class FailureTest(WriteCase):
    def test_a_failed_copy_changes_nothing(self) -> None:
        self.write("old.csv", "old")
        self.write("old/part=0/data_0.csv", "old")
        self.write("old/data_0.csv", "old")
        before = self.everything()
        ends = ["'old.csv'", "'old.csv' (USE_TMP_FILE false)", "'new.parquet'", "'new.json'"]
        ends += ["'old.csv' (PARTITION_BY part, OVERWRITE)", "'new' (PARTITION_BY part)"]
        ends += [f"'old' ({form}, OVERWRITE)" for form in FOLDER_FORMS]
        ends += [f"'old' (PARTITION_BY part, {way})" for way in ["APPEND", "OVERWRITE_OR_IGNORE"]]
        for end in [*ends, "'/dev/stdout'"]:
            with self.subTest(end):
                result = self.kiln("sql", f"COPY ({FAILS_LATE}) TO {end}", status=1)
                self.assertIn("too late", result.stderr)
                self.assertEqual((result.stdout, self.everything()), ("", before))

    def test_files_that_were_moved_in_go_again_if_another_cannot(self) -> None:
        for part in range(8):
            self.write(f"out/part={part}/data_0.csv" + ("/in the way" if part == 5 else ""), "old")
        before = self.everything()
        copy = "COPY (SELECT i AS part, 1 FROM range(10) r(i)) TO 'out' (PARTITION_BY part, {})"
        self.assertIn("part=5", self.refusal(copy.format("OVERWRITE_OR_IGNORE")))
        self.assertIn("OVERWRITE", self.refusal(copy.format("OVERWRITE false")))
        self.assertEqual(self.everything(), before)

    def test_a_copy_that_could_not_be_guarded_is_refused(self) -> None:
        for start in ["PREPARE p AS", "EXPLAIN ANALYZE", "EXPLAIN (FORMAT json, ANALYZE)"]:
            self.assertIn("Run the COPY itself", self.refusal(f"{start} COPY ({ROWS}) TO 'x.csv'"))
        self.assertIn("COPY", self.sql(f"EXPLAIN COPY ({ROWS}) TO 'x.csv'"))
        for target in ["NULL", "(NULL)", "(NULL::VARCHAR)"]:
            self.assertIn("NULL", self.refusal(f"COPY ({ROWS}) TO {target}"))
        self.assertEqual(os.listdir(self.folder), ["data"])

    def test_the_output_file_waits_for_the_whole_script(self) -> None:
        self.write("out.csv", "old")
        self.refusal("SELECT 1; SELECT nope", "-o", "out.csv")
        self.assertIn("not written", self.refusal("SET threads = 1", "-o", "out.csv"))
        self.assertEqual(self.text("out.csv"), "old")
        self.sql("SELECT 1 a; SELECT 2 b; SET threads = 1", "-o", "out.csv")
        self.assertEqual(self.text("out.csv"), "b\n2\n")

    def test_status_0_means_that_every_statement_took_effect(self) -> None:
        script = "CREATE TABLE t (n INT); FROM range(200000); FROM t; INSERT INTO t VALUES (1)"
        process = self.start("sql", "--db", "my.db", "--format", "csv", script)
        assert process.stdout
        process.stdout.close()
        self.assertEqual(process.wait(PATIENCE_SECONDS), 0)
        self.assertIn("COMMIT", self.refusal("--db", "my.db", "BEGIN; INSERT INTO t VALUES (2)"))
        self.sql("--db", "my.db", "BEGIN; INSERT INTO t VALUES (3); COMMIT")
        self.assertEqual(self.sql("--db", "my.db", "FROM t"), "n\n1\n3\n")


class SignalTest(WriteCase):
    def setUp(self) -> None:
        super().setUp()
        self.write("out.csv", "old")
        (self.folder / "tmp").mkdir()
        self.before = self.everything()
        self.env = os.environ | {"TMPDIR": str(self.folder / "tmp")}

    def test_a_signal_leaves_the_old_file_and_nothing_else(self) -> None:
        for number in [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]:
            with self.subTest(number):
                process = self.start(
                    "sql",
                    f"COPY ({UNENDING}) TO 'out.csv'",
                    env=self.env,
                    preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_DFL),
                )
                self.wait_for(self.staged)
                self.assertEqual(self.mode(str(self.staged()[0].parents[1])), 0o700)
                process.send_signal(number)
                self.assertEqual(process.wait(PATIENCE_SECONDS), 128 + number)
                self.assertEqual(self.everything(), self.before)

    def test_a_statement_that_cannot_stop_leaves_nothing_either(self) -> None:
        os.mkfifo(self.folder / "unread")
        self.before = self.everything()
        for number in [signal.SIGINT, signal.SIGTERM]:
            process = self.start("sql", f"COPY ({ROWS}) TO 'unread'", env=self.env)
            self.wait_for(lambda: any(f.stat().st_size for f in self.folder.glob("tmp/*/new/*")))
            for _ in range(3 if number == signal.SIGINT else 1):
                process.send_signal(number)
                time.sleep(0.2)  # Signals that wait together count as one.
            process.wait(PATIENCE_SECONDS)
            self.assertEqual((process.returncode, self.everything()), (128 + number, self.before))

    def test_at_the_prompt(self) -> None:
        terminal = Terminal(self)
        terminal.type(f"COPY ({UNENDING}) TO 'out.csv';\r")
        self.wait_for(self.staged)
        terminal.type("\x03")
        self.assertIn("interrupted", terminal.read_to_prompt().lower())
        self.assertEqual(self.everything(), self.before)
        terminal.enter("COPY (SELECT 7 AS n) TO 'out.csv';")
        self.assertEqual(self.text("out.csv"), "n\n7\n")
        terminal.process.terminate()
        self.assertEqual(terminal.process.wait(PATIENCE_SECONDS), 128 + signal.SIGTERM)


class TargetTest(WriteCase):
    def test_every_way_to_name_a_file(self) -> None:
        home = os.environ | {"HOME": str(self.folder)}
        (self.folder / "link.csv").symlink_to("data/linked")
        targets = {"'it''s.csv'": "it's.csv", "Bare.csv": "Bare.csv", "('a' || '.csv')": "a.csv"}
        targets |= {"'~/b.csv'": "b.csv", f"'file://{self.folder}/c.csv'": "c.csv"}
        targets |= {"(getvariable('v'))": "d.csv", "'link.csv'": "data/linked"}
        copies = "".join(f"COPY t (n) TO {target}; " for target in targets)
        self.sql(
            f"""CREATE TABLE t AS SELECT 1 AS n, 2 AS m; SET VARIABLE v = 'd.csv'; {copies}
            COPY t TO 'e.csv.gz'; COPY t TO '/dev/null';
            COPY t TO 'f.txt' WITH CSV HEADER DELIMITER AS '|'""",
            env=home,
        )
        self.assertEqual({self.text(name) for name in targets.values()}, {"n\n1\n"})
        self.assertTrue((self.folder / "link.csv").is_symlink())
        self.assertEqual(gzip.decompress((self.folder / "e.csv.gz").read_bytes()), b"n,m\n1,2\n")
        self.assertEqual(self.text("f.txt"), "n|m\n1|2\n")

    def test_streams(self) -> None:
        script = "SELECT 1 a; COPY (SELECT 2 b) TO STDOUT; SELECT 3 c"
        self.assertEqual(self.sql(script), "a\n1\nb\n2\nc\n3\n")
        with open(self.folder / "log", "w") as log:
            self.sql(script, stdout=log)
        self.assertEqual(self.text("log"), "a\n1\nb\n2\nc\n3\n")
        os.mkfifo(self.folder / "pipe")
        process = self.start("sql", "COPY (SELECT 4 d) TO 'pipe' (USE_TMP_FILE)")
        self.assertEqual(self.text("pipe"), "d\n4\n")
        self.assertEqual(process.wait(PATIENCE_SECONDS), 0)

    def test_a_copy_from_a_pipe_gets_every_row(self) -> None:
        lines = "n\n" + "".join(f"{n}\n" for n in range(50000))
        for name in ["out.parquet", "out.csv", "out.json"]:
            self.sql(
                f"COPY (SELECT n::HUGEINT n FROM read_csv('/dev/stdin')) TO '{name}'", input=lines
            )
            self.assertEqual(self.sql(f"FROM '{name}'"), lines)
        objects = "".join(f'{{"n":{n}}}\n' for n in range(50000))
        self.sql("COPY (FROM read_json('/dev/stdin')) TO 'out.json'", input=objects)
        self.assertEqual(self.text("out.json"), objects)

    def test_a_copy_gets_every_row_of_a_pipe_behind_a_view(self) -> None:
        objects = "".join(f'{{"n":{n}}}\n' for n in range(50000))
        # Making the view reads the pipe, so that takes a run of its own.
        self.sql("--db", "d.db", "CREATE VIEW piped AS FROM read_json('/dev/stdin')", input=objects)
        self.sql("--db", "d.db", "COPY piped TO 'out.json'", input=objects)
        self.assertTrue(self.text("out.json") == objects)

    def test_what_becomes_of_the_files_in_a_folder(self) -> None:
        copy = "COPY (SELECT {} AS part, {} AS n) TO 'out/' (FORMAT parquet, PARTITION_BY part{})"
        for part, n, way, expected in [
            (1, 1, "", "1,1"),
            (2, 2, ", OVERWRITE_OR_IGNORE", "1,1 2,2"),
            (2, 3, ", OVERWRITE_OR_IGNORE", "1,1 2,3"),
            (2, 4, ", APPEND", "1,1 2,3 2,4"),
            (2, 5, ", OVERWRITE", "2,5"),
        ]:
            read = "SELECT part, n FROM 'out/*/*.parquet' ORDER BY n"
            rows = self.sql(f"{copy.format(part, n, way)}; {read}").split()[1:]
            self.assertEqual(rows, expected.split())
        again = "SELECT part, n + 1 AS n FROM 'out/**/*.parquet'"
        script = f"COPY ({again}) TO 'out' (FORMAT parquet, PARTITION_BY part, OVERWRITE); {read}"
        self.assertEqual(self.sql(script), "part,n\n2,6\n")

    def test_returned_names_are_the_final_ones(self) -> None:
        one = "SELECT 7 AS part, 1 AS n"
        for end, expected in [
            ("'a.csv' (RETURN_FILES)", "1,[a.csv]"),
            ("'b' (PER_THREAD_OUTPUT, RETURN_FILES true)", "1,[b/data_0.csv]"),
            (
                "'./c' (FORMAT parquet, PARTITION_BY part, RETURN_STATS)",
                "./c/part=7/data_0.parquet,1,",
            ),
        ]:
            self.assertTrue(self.sql(f"COPY ({one}) TO {end}").split("\n")[1].startswith(expected))

    def test_permissions_are_kept(self) -> None:
        modes = {"a.csv": 0o600, "b.parquet": 0o640, "c/part=0/data_0.csv": 0o604}
        for name in modes:
            self.write(name, "old")
        modes |= {"c": 0o750, "c/part=0": 0o700}
        for name, mode in modes.items():
            (self.folder / name).chmod(mode)
        script = f"""COPY ({ROWS}) TO 'a.csv'; COPY ({ROWS}) TO 'new.csv';
            COPY ({ROWS}) TO 'c' (PARTITION_BY part, OVERWRITE); {ROWS}"""
        self.sql(script, "-o", "b.parquet", umask=0o022)
        self.assertEqual({name: self.mode(name) for name in modes}, modes)
        self.assertEqual(self.mode("new.csv"), 0o644)
        self.assertEqual(self.text("c/part=0/data_0.csv"), "n\n0\n2\n")

    def test_limits_on_access_hold(self) -> None:
        self.write("open/old.csv", "old")
        self.write("closed.csv", "old")
        (self.folder / "open/link.csv").symlink_to("../closed.csv")
        (self.folder / "open/part=0").symlink_to("../data")
        limits = f"""SET allowed_directories = ['{self.folder}/open', '{self.folder}/fresh'];
            SET allowed_paths = ['{self.folder}/one.csv']; SET enable_external_access = false;"""
        before = self.everything()
        for end in [
            "'closed.csv'",
            "'open/link.csv'",
            "'open/../new.csv'",
            "'new' (PARTITION_BY part)",
            "'open' (PARTITION_BY part, APPEND)",
            "STDOUT",
        ]:
            self.refusal(f"{limits} COPY ({ROWS}) TO {end}")
        self.refusal(f"{limits} EXPORT DATABASE 'new'")
        for end in ["'fresh' (PARTITION_BY part)", "'one.csv'", "'open/old.csv'"]:
            self.assertIn("too late", self.refusal(f"{limits} COPY ({FAILS_LATE}) TO {end}"))
        self.assertEqual(self.everything(), before)
        self.sql(f"""{limits} COPY (SELECT 1 n) TO 'open/old.csv'; COPY (SELECT 1 n) TO 'one.csv';
            COPY (SELECT 1 n, 2 part) TO 'fresh' (PARTITION_BY part)""")
        for name in ["open/old.csv", "one.csv", "fresh/part=2/data_0.csv"]:
            self.assertEqual(self.text(name), "n\n1\n")

    def test_an_export_imports_and_a_failed_one_leaves_the_last(self) -> None:
        create = f"CREATE TABLE t AS SELECT {2**127 - 1}::HUGEINT AS n;"
        export = "EXPORT DATABASE 'it''s' (FORMAT parquet)"
        self.sql(create + export)
        before = self.everything()
        lossy = "CREATE TABLE u AS SELECT [to_microseconds(1)] AS waits;"
        self.assertIn('"waits" of "u"', self.refusal(create + lossy + export))
        self.assertIn("nope", self.refusal(create + "EXPORT DATABASE 'new' (nope)"))
        self.assertIn("--safe-csv", self.refusal("--safe-csv", create + "EXPORT DATABASE 'new'"))
        self.assertEqual(self.everything(), before)
        self.assertIn("FROM 'it''s/t.parquet'", self.text("it's/load.sql"))
        self.assertEqual(self.sql("IMPORT DATABASE 'it''s'; FROM t"), f"n\n{2**127 - 1}\n")


class ValueTest(WriteCase):
    NESTS = ("{}", "[{}]", "{{'a b': 1, 'with': [{}]}}", "MAP {{1: {}}}", "union_value(k := {})")

    def test_parquet_keeps_values_at_any_depth(self) -> None:
        chance = random.Random(13)
        values = [f"{10**38 - 1}::HUGEINT", f"{2**64 + 1}::UHUGEINT", "to_milliseconds(4294967295)"]
        values += ["INTERVAL '14 months 3 days'", "'12:00:00+00'::TIMETZ", "NULL::HUGEINT"]
        for _ in range(12):
            values.append(chance.choice(self.NESTS[:-1]).format(chance.choice(values)))
        query = "SELECT " + ", ".join(f"{value} AS c{i}" for i, value in enumerate(values))
        self.sql(f"COPY ({query}) TO 'a.parquet'; {query}", "-o", "b.parquet")
        self.assertEqual(self.sql("FROM 'a.parquet'; FROM 'b.parquet'"), self.sql(query) * 2)

    def test_a_value_that_would_be_altered_fails_by_its_column(self) -> None:
        cases = [(nest.format("to_hours(1194)"), "parquet") for nest in self.NESTS]
        for value in [
            f"[{10**38}::HUGEINT]::HUGEINT[1]",
            "row(1, to_microseconds(1500))",
            "-to_days(1)",
            "'12:00:00+02'::TIMETZ",
            "'infinity'::TIMESTAMP_S",
        ]:
            cases.append((value, "parquet"))
        cases += [("TIMESTAMPTZ '1900-01-01 00:00:00+00'", "csv")]
        cases += [("'[1.00000000000000000001]'::JSON", "json")]
        for value, kind in cases:
            with self.subTest(value):
                query = f'SELECT 1 AS fine, {value} AS "the one"'
                zone = "SET TimeZone = 'Asia/Kolkata';"
                self.assertIn('"the one"', self.refusal(f"{zone} COPY ({query}) TO 'x.{kind}'"))
                if not value.startswith("row"):
                    self.assertIn('"the one"', self.refusal(zone + query, "-o", f"x.{kind}"))
        copy = "COPY (SELECT 'Null' AS surname, 1) TO 'x' (PARTITION_BY surname)"
        self.assertIn('"surname"', self.refusal(copy))
        self.assertEqual(os.listdir(self.folder), ["data"])

    def test_json_keeps_every_digit(self) -> None:
        digits = "12345678901234567891"
        self.sql(f"SELECT {digits}0::HUGEINT h, [.{digits}::DECIMAL(20,20)] d", "-o", "x.json")
        self.assertEqual(self.text("x.json"), f'{{"h":{digits}0,"d":[0.{digits}]}}\n')

    def test_printed_csv_tells_null_from_text(self) -> None:
        query = "FROM (VALUES (1, ''), (NULL, 'NULL'), (NULL, NULL), (4, ' a\"b')) v(n, s)"
        self.assertEqual(self.sql(query), 'n,s\n1,""\n,NULL\n,\n4," a""b"\n')
        self.assertEqual(self.sql(query, "--null", "NULL").split("\n")[2], 'NULL,"NULL"')

    def test_printed_csv_reads_back(self) -> None:
        for table in [
            "(VALUES (1), (NULL), (3), (NULL)) v(n)",
            "(VALUES (''), (NULL), ('a;b'), ('c|d')) v(s)",
            "(VALUES ('1.50', ' 1', '01/02/2020'), ('1e3', ' 2', '03/04/2020')) v(s, t, u)",
            "(VALUES ('a;b', 1), ('c;d', 2)) v(\"x;y\", n)",
            '(VALUES (5, 6), (3, 4)) v("1", "2")',
        ]:
            with self.subTest(table):
                self.write("printed.csv", self.sql(f"FROM {table}"))
                read = self.kiln("sql", "--format", "json", "FROM 'printed.csv'").stdout
                self.assertEqual(read, self.kiln("sql", "--format", "json", f"FROM {table}").stdout)

    def test_every_csv_is_safe_by_one_rule(self) -> None:
        chance = random.Random(3)
        texts = ["".join(chance.choices('=+-@\t\r\n a;,"', k=3)) for _ in range(60)]
        rows = ", ".join(f"('{text}', -{i}, DATE '2020-01-02', 1)" for i, text in enumerate(texts))
        query = f'FROM (VALUES {rows}) v("=s", "a;=n", day, part)'
        script = f"""COPY ({query}) TO 'a.txt'; COPY ({query}) TO 'b' (PARTITION_BY part);
            COPY ({query}) TO 'c.csv' (DATEFORMAT '%d/%m', DELIMITER ';'); {query}"""
        self.sql("--safe-csv", script, "-o", "d.csv")
        with open(self.folder / "printed", "w") as file:
            self.sql("--safe-csv", query, stdout=file)
        files = self.everything()
        safe = ["'" * text.lstrip(" ").startswith(tuple("=+-@\t\r\n")) + text for text in texts]
        for name, separator, day in [
            ("a.txt", ",", "2020-01-02"),
            ("b/part=1/data_0.csv", ",", "2020-01-02"),
            ("c.csv", ";", "02/01"),
            ("d.csv", ",", "2020-01-02"),
            ("printed", ",", "2020-01-02"),
        ]:
            text = (files[name] or b"").decode()
            self.assertTrue(text.startswith(f'"\'=s"{separator}"a;=n"'), text)
            read = [
                row[:3] for row in csv.reader(io.StringIO(text, newline=""), delimiter=separator)
            ]
            self.assertEqual(read[1:], [[text, str(-i), day] for i, text in enumerate(safe)])
        self.sql("--safe-csv", "SELECT 1 AS n LIMIT 0", "-o", "none.csv")
        self.assertEqual(self.text("none.csv"), '"n"\n')
        self.assertIn("QUOTE", self.refusal("--safe-csv", f"COPY ({query}) TO 'x' (QUOTE '')"))

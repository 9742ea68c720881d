"""Scripts: where their errors lie, dot commands, parameters and EXPLAIN."""

import json
import re

from harness import ENDLESS, SETUP_ENDLESS, KilnTest

WRONG_ON_11 = (
    "-- a; b\nSELECT 'x\n.y' AS a;\n.timer off\n\n/*\n.c */ SELECT 2 b; SELECT\n1,\n\n2,\nnope;\n"
)


class PlaceTest(KilnTest):
    def error(self, *arguments: str, status: int = 1, **options: str) -> str:
        return self.kiln("sql", *arguments, status=status, **options).stderr

    def test_an_error_gives_its_file_and_line(self) -> None:
        self.write("a.sql", WRONG_ON_11)
        self.write("windows.sql", "\ufeff.timer off" + WRONG_ON_11[7:].replace("\n", "\r\n"))
        self.write("outer.sql", "SELECT 1;\n.read a.sql\n")
        for name, error in [
            ("a.sql", self.error("-f", "a.sql")),
            ("windows.sql", self.error("-f", "windows.sql")),
            ("a.sql", self.error("-f", "outer.sql")),
            ("<stdin>", self.error(input=WRONG_ON_11)),
            ("<argument>", self.error(WRONG_ON_11)),
            ("a.sql", self.kiln("explain", "-f", "a.sql", status=1).stderr),
        ]:
            self.assertTrue(error.startswith(f"kiln: {name}:11: Binder Error"), error)
            self.assertTrue(error.endswith("LINE 11: nope\n         ^\n"), error)
        self.assertTrue(self.error("SELECT nope").startswith("kiln: Binder Error"))

    def test_a_refused_argument_shows_no_credential(self) -> None:
        url = "http://me:hidden@127.0.0.1:1/a.xyz?signature=hidden"
        for before in ("-o", "--table", "SELECT 2"):
            error = self.error("SELECT 1", before, url, status=2)
            self.assertNotIn("hidden", error)

    def test_other_errors_give_the_first_line_of_their_statement(self) -> None:
        self.write("ok.sql", "\n\n\nSELECT 1;")
        late = "SELECT (i - 9000000)::UTINYINT FROM range(9000000, 9000300) r(i)"
        self.assertIn("<stdin>:2: ", self.error(input=f".read ok.sql\n{late}"))
        self.assertIn("<stdin>:2: Unknown command .no", self.error(input="\n.no\nSELECT 1"))
        self.assertIn("<stdin>:1: Usage: .timer on|off", self.error(input=".timer maybe"))
        script = f"{SETUP_ENDLESS};\n{ENDLESS}"
        self.assertIn("<stdin>:2: ", self.error("--timeout", "2", input=script, status=124))

    def test_rows_for_a_file_fail_at_their_own_statement(self) -> None:
        late = "SELECT (i // 20000)::UTINYINT FROM range(6000000) r(i);\n"
        for rest in ["", "SELECT 1;"]:
            self.assertIn("<stdin>:2: ", self.error("-o", "x.csv", input=f"\n{late}{rest}"))


class DotCommandTest(KilnTest):
    def test_a_report(self) -> None:
        self.write("parts/in ner.sql", ".print inner; part\nSELECT NULL AS n, 2 AS two;\n.quit\n")
        script = """
            .mode csv
            .output out.csv
            SELECT name FROM pets WHERE legs = 6;
            .headers off
            SELECT 'more';
            .output
            .once once.csv
            SELECT 1;
            .tables
            .mode line
            .nullvalue '-'
            .read 'parts/in ner.sql'
            SELECT error('not reached');"""
        self.write("report.sql", script)
        for options in [{"input": script}, {}]:
            arguments = [] if options else ["-f", "report.sql"]
            output = self.csv("--data", "data", *arguments, **options)
            self.assertEqual(output, "pets\ninner; part\n  n = -\ntwo = 2\n")
            self.assertEqual((self.folder / "out.csv").read_text(), "name\nant\nmore\n")
            self.assertEqual((self.folder / "once.csv").read_text(), "1\n")

    def test_a_dot_inside_a_statement_is_sql(self) -> None:
        self.assertEqual(self.csv("SELECT ('a')\n.upper() AS u;\n.print done"), "u\nA\ndone\n")

    def test_refusals(self) -> None:
        self.write("loop.sql", ".read ./loop.sql")
        self.csv("--db", "my.db", "CREATE TABLE t AS SELECT 7 AS i")
        for cause, script in [
            ("reads itself", ".read loop.sql"),
            ("missing.sql", ".read missing.sql"),
            ("nowhere/x.csv", ".output nowhere/x.csv"),
            ("COPY", ".output x.parquet"),
            ("no programs", ".output |less"),
            ("open database", ".output ./my.db"),
            ("No space left", ".output /dev/full\nFROM t"),
            ("Usage: .maxrows", ".maxrows 0"),
        ]:
            self.assertIn(cause, self.kiln("sql", "--db", "my.db", script, status=1).stderr)
        self.assertEqual(self.csv("--db", "my.db", "FROM t"), "i\n7\n")

    def test_schema_and_changes(self) -> None:
        script = ".changes on\nCREATE TABLE t AS FROM pets;\n.schema"
        result = self.kiln("sql", "--data", "data", "--format", "csv", script)
        self.assertEqual(result.stderr, "4 rows written\n")
        self.assertLessEqual({"pets,legs,BIGINT", "t,name,VARCHAR"}, set(result.stdout.split()))


class ParameterTest(KilnTest):
    def test_each_statement_takes_those_that_it_names(self) -> None:
        script = """
            SELECT count(*) AS n FROM pets WHERE legs > $Least AND name <> $who;
            SELECT $who AS who, $zip AS zip, $code || 'x' AS code, DATE '2024-01-02' - $day AS d;
            .param least = 5
            SELECT name FROM pets WHERE legs >= $least LIMIT $least;
            SELECT ? + $2 AS total"""
        values = ["least=3.5", "who=x'; DROP --=", "zip=007", "code:TEXT=1e3", "1=1", "2=-.5"]
        options = [f"--param={value}" for value in [*values, "day:DATE=2024-01-01"]]
        output = self.csv("--data", "data", *options, ".headers off" + script)
        self.assertEqual(output, '3\nx\'; DROP --=,"007","1e3x",1\nant\n0.5\n')

    def test_a_missing_or_malformed_one(self) -> None:
        self.assertIn("--param a=VALUE", self.kiln("sql", "SELECT $a", status=1).stderr)
        self.assertIn("NAME=VALUE", self.kiln("sql", "--param", "a", status=2).stderr)
        self.assertEqual(self.csv("PREPARE p AS SELECT $1 + 1 AS a; EXECUTE p(1)"), "a\n2\n")


class ReadOnlyTest(KilnTest):
    def test_two_processes_read_and_neither_writes(self) -> None:
        self.csv("--db", "my.db", "CREATE TABLE t AS FROM 'data/pets.csv'")
        before = (self.folder / "my.db").read_bytes()
        options = ["--db", "my.db", "--read-only"]
        other = self.start("sql", *options)
        assert other.stdin and other.stdout
        print(".print ready", file=other.stdin, flush=True)
        self.assertEqual(other.stdout.readline(), "ready\n")
        self.assertEqual(self.csv(*options, "SELECT sum(legs) AS s FROM t"), "s\n16\n")
        self.assertIn("read-only", self.kiln("sql", *options, "DELETE FROM t", status=1).stderr)
        self.assertEqual((self.folder / "my.db").read_bytes(), before)
        self.assertIn("--db", self.kiln("sql", "--read-only", status=2).stderr)


class ExplainTest(KilnTest):
    QUERY = "SELECT legs, count(*) FROM 'data/pets.csv' WHERE legs > $n GROUP BY 1 ORDER BY 2"

    def test_explain_prints_the_plan_as_text(self) -> None:
        plan = self.kiln("explain", "--param", "n=2", self.QUERY).stdout
        script = f"EXPLAIN {self.QUERY}"
        self.assertEqual(self.kiln("sql", "--param", "n=2", script).stdout, plan)
        rows = json.loads(self.kiln("sql", "--param", "n=2", "--format", "json", script).stdout)
        self.assertEqual(rows, [{"explain_key": "physical_plan", "explain_value": plan}])

    def test_each_step_has_a_bar_for_its_share(self) -> None:
        text = self.kiln("sql", "--param", "n=2", f"EXPLAIN ANALYZE {self.QUERY}").stdout
        bars = re.findall(r"(?m)^ +(█*)░* (\d+)%$", text)
        self.assertEqual(len(bars), len(re.findall(r"(?m)^(Pipeline \d+|Step): ", text)))
        self.assertAlmostEqual(sum(int(percent) for _, percent in bars), 100, delta=len(bars))
        for filled, percent in bars:
            self.assertAlmostEqual(len(filled) * 2.5, int(percent), delta=2)

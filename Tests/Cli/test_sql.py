"""`kiln sql`, `kiln explain` and `kiln devices`, as a script would use them."""

import json
import os
import signal

from harness import ENDLESS, PATIENCE_SECONDS, SETUP_ENDLESS, KilnTest

ODD_VALUES = """
    CREATE TABLE t (id INTEGER, s VARCHAR, x DOUBLE, d DECIMAL(2,2), b BOOLEAN);
    INSERT INTO t VALUES (1, 'a,"b"', 1.5, -0.5, true), (2, '', 'nan', 0.25, false),
        (3, NULL, NULL, NULL, NULL), (4, e'日本\\n', '-inf', 0, true);
    SELECT * FROM t"""
NO_GPU = os.environ | {"CUDA_VISIBLE_DEVICES": ""}


class FormatTest(KilnTest):
    def test_csv(self) -> None:
        self.assertEqual(
            self.csv(ODD_VALUES, "--null", "?"),
            'id,s,x,d,b\n1,"a,""b""",1.5,-.50,true\n2,,nan,.25,false\n3,?,?,?,?\n'
            '4,"日本\n",-inf,.00,true\n',
        )

    def test_json(self) -> None:
        self.assertEqual(
            json.loads(self.kiln("sql", ODD_VALUES, "--format", "json").stdout),
            [
                {"id": 1, "s": 'a,"b"', "x": 1.5, "d": -0.5, "b": True},
                {"id": 2, "s": "", "x": "nan", "d": 0.25, "b": False},
                {"id": 3, "s": None, "x": None, "d": None, "b": None},
                {"id": 4, "s": "日本\n", "x": "-inf", "d": 0, "b": True},
            ],
        )

    def test_box_aligns_wide_and_control_characters(self) -> None:
        script = ODD_VALUES.replace("SELECT *", "SELECT id, s") + " WHERE id > 2"
        self.assertEqual(
            self.kiln("sql", script).stdout.splitlines(),
            [
                "┌─────────┬─────────┐",
                "│      id │ s       │",
                "│ INTEGER │ VARCHAR │",
                "├─────────┼─────────┤",
                "│       3 │ NULL    │",
                "│       4 │ 日本\\n  │",
                "└─────────┴─────────┘",
            ],
        )

    def test_no_rows(self) -> None:
        query = "SELECT name FROM 'data/pets.csv' WHERE legs = 3"
        self.assertEqual(self.csv(query), "name\n")
        self.assertEqual(self.kiln("sql", query, "--format", "json").stdout, "[]\n")
        self.assertIn("0 rows", self.kiln("sql", query).stdout)

    def test_output_files_read_back(self) -> None:
        for name in ["out.parquet", "out.csv", "out.json"]:
            self.assertEqual(self.csv("FROM 'data/pets.csv' WHERE legs > 4", "-o", name), "")
            result = self.kiln("sql", "--format", "csv", f"FROM '{name}'")
            self.assertEqual(result.stdout, "name,legs\nant,6\n")


class InputTest(KilnTest):
    def test_argument_file_and_stdin_agree(self) -> None:
        script = (
            "-- pets;\nSELECT ';\n' AS s, max(legs) AS m FROM pets;\n"
            "/* a;\nb */ SELECT min(legs) m FROM pets"
        )
        self.write("script.sql", script)
        expected = 's,m\n";\n",6\nm\n2\n'
        self.assertEqual(self.csv("--data", "data", script), expected)
        self.assertEqual(self.csv("--data", "data", "-f", "script.sql"), expected)
        self.assertEqual(self.csv("--data", "data", input=script), expected)

    def test_tables_from_folders_and_options(self) -> None:
        self.write("data/parts/1.csv", "n\n1\n")
        self.write("data/parts/2.csv", "n\n2\n")
        self.write("data/notes/readme.txt", "not a table")
        self.write("other.csv", "legs\n100\n")
        script = "SELECT sum(n) AS s FROM parts; SELECT legs FROM pets"
        output = self.csv("--data", "data", "--table", "pets=other.csv", script)
        self.assertEqual(output, "s\n3\nlegs\n100\n")

    def test_database_outlives_the_process(self) -> None:
        self.csv("--db", "my.db", "CREATE TABLE t AS FROM 'data/pets.csv'")
        self.assertEqual(self.csv("--db", "my.db", "SELECT sum(legs) AS s FROM t"), "s\n16\n")

    def test_timer_and_fallback_stay_off_stdout(self) -> None:
        query = "SELECT list(legs ORDER BY legs) AS l FROM 'data/pets.csv' WHERE stats(legs) > ''"
        result = self.kiln("sql", "--format", "csv", "--timer", query)
        self.assertEqual(result.stdout, 'l\n"[2, 4, 4, 6]"\n')
        self.assertRegex(result.stderr, r"\Akiln: fallback to DuckDB: .+\nTime: .+\n\Z")
        self.assertEqual(self.kiln("sql", "--no-fallback", query, status=1).stdout, "")

    def test_delegation_is_reported_or_refused(self) -> None:
        query = "SELECT hex(i * 1000000) AS h FROM range(1, 3) r(i) ORDER BY h"
        result = self.kiln("sql", "--format", "csv", query)
        self.assertEqual(result.stdout.split(), ["h", '"1E8480"', "F4240"])
        self.assertIn("kiln: delegated to DuckDB: hex(i * 1000000)", result.stderr)
        self.assertIn("hex", self.kiln("sql", "--no-delegation", query, status=1).stderr)


class FailureTest(KilnTest):
    def test_wrong_usage(self) -> None:
        for cause, *arguments in [
            ["Usage"],
            ["frobnicate", "frobnicate"],
            ["--tim", "sql", "--tim"],
            ["xml", "sql", "--format", "xml"],
            ["tpu", "sql", "--target", "tpu"],
            ["-1", "sql", "--threads", "-1"],
            ["nan", "sql", "--timeout", "nan"],
            ["4XB", "sql", "--memory-limit", "4XB"],
            ["NAME=PATH", "sql", "--table", "x.csv"],
            ["out.txt", "sql", "-o", "out.txt"],
            ["second", "sql", "first", "second"],
            ["not both", "sql", "SELECT 1", "-f", "x.sql"],
            ["volta", "explain", "SELECT 1", "--arch", "volta"],
            ["query", "explain"],
            ["--queries", "bench", "sql"],
        ]:
            with self.subTest(arguments):
                result = self.kiln(*arguments, status=2)
                self.assertIn(cause, result.stderr)
                self.assertEqual(result.stdout, "")

    def test_bad_input(self) -> None:
        self.write("damaged.parquet", "PAR1 is not enough")
        for cause, *arguments in [
            ["SELEC", "SELEC 1"],
            ["missing.csv", "FROM 'missing.csv'"],
            ["damaged.parquet", "--table", "t=damaged.parquet", "FROM t"],
            ["missing.sql", "-f", "missing.sql"],
            ["nowhere", "--data", "nowhere", "SELECT 1"],
            ["nowhere", "-o", "nowhere/out.csv", "FROM 'data/pets.csv'"],
            ["overflow", "SELECT legs * 9223372036854775807 FROM 'data/pets.csv'"],
            ["gpu", "--target", "gpu", "SELECT 1"],
        ]:
            with self.subTest(arguments):
                result = self.kiln("sql", *arguments, status=1, env=NO_GPU)
                self.assertIn(cause.lower(), result.stderr.lower())
                self.assertEqual(result.stdout, "")

    def test_a_script_stops_at_its_first_failure(self) -> None:
        result = self.kiln(
            "sql", "--format", "csv", "SELECT 1 a; SELECT nope; SELECT 2 b", status=1
        )
        self.assertEqual(result.stdout, "a\n1\n")

    def test_timeout(self) -> None:
        self.csv("--db", "my.db", SETUP_ENDLESS)
        self.kiln("sql", "--db", "my.db", "--no-fallback", "--timeout", "0.5", ENDLESS, status=124)

    def test_ctrl_c_stops_a_query_or_the_wait_for_one(self) -> None:
        for rest in [f"{ENDLESS};", ""]:
            process = self.start("sql", "--no-fallback", "--timer")
            assert process.stdin and process.stderr
            print(f"{SETUP_ENDLESS}; {rest}", file=process.stdin, flush=True)
            self.assertIn("Time", process.stderr.readline())
            process.send_signal(signal.SIGINT)
            self.assertEqual(process.wait(PATIENCE_SECONDS), 130)

    def test_closed_pipe(self) -> None:
        process = self.start("sql", "--format", "csv", f"{SETUP_ENDLESS}; FROM big")
        assert process.stdout and process.stderr
        self.assertEqual(process.stdout.readline(), "i\n")
        process.stdout.close()
        self.assertEqual(process.wait(PATIENCE_SECONDS), 0)
        self.assertEqual(process.stderr.read(), "")

    def test_full_disk(self) -> None:
        with open("/dev/full", "w") as full:
            result = self.kiln("sql", "FROM 'data/pets.csv'", stdout=full, status=1)
        self.assertIn("No space left", result.stderr)


class OtherCommandsTest(KilnTest):
    def test_help(self) -> None:
        self.assertIn("bench sql", self.kiln("--help").stdout)
        self.assertIn("--no-fallback", self.kiln("sql", "--help").stdout)
        self.assertRegex(self.kiln("--version").stdout, r"kiln \d+\.\d+")

    def test_explain_needs_no_gpu(self) -> None:
        script = "CREATE TABLE t AS FROM 'data/pets.csv'; SELECT sum(legs) FROM t WHERE legs > 2"
        for expected, *options in [
            ["legs"],
            [" ms", "--analyze"],
            ["define ", "--emit", "ir"],
            [".target sm_80", "--emit", "ptx", "--arch", "sm_80"],
        ]:
            with self.subTest(options):
                self.assertIn(expected, self.kiln("explain", script, *options, env=NO_GPU).stdout)

    def test_devices(self) -> None:
        self.assertRegex(self.kiln("devices").stdout, r"(?m)^cpu .* threads$")
        listing = json.loads(self.kiln("devices", "--json", env=NO_GPU).stdout)
        self.assertEqual([device["target"] for device in listing["devices"]], ["cpu"])
        self.assertTrue(listing["why_no_gpu"])

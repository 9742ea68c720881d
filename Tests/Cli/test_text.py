"""Text stays text: no value, name or path is ever taken for SQL, code, markup or a command."""

import csv
import io
import json
import os
import resource
import signal

from harness import KilnTest, Terminal

AWKWARD = [
    "it's",
    'a"b',
    "'); DROP TABLE t; --",
    '"; SELECT 1; /*',
    "back\\slash\\",
    "$$ ? $1 :x %s {0}",
    "line\n.entry injected()\n; ret void",
    "</text><script>&amp;",
    "\x1b]0;title\x07\x9b2J",
]


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def name(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


class TextTest(KilnTest):
    def test_names_and_values_come_back_as_they_were(self) -> None:
        script, expected = "", []
        for text in AWKWARD:
            it, value = name(text), literal(text)
            script += f"""CREATE TABLE {it} AS FROM (VALUES ({value}), ('other')) v({it});
                SELECT {it}, reverse(reverse({it} || {value})) AS twice FROM {it}
                WHERE {it} = {value} OR contains({it}, {value});"""
            expected += [[text, "twice"], [text, text + text]]
        result = self.kiln("sql", "--format", "csv", "--no-fallback", script)
        self.assertEqual(list(csv.reader(io.StringIO(result.stdout))), expected)

    def test_json_holds_any_text(self) -> None:
        query = "SELECT " + ", ".join(f"{literal(text)} AS {name(text)}" for text in AWKWARD)
        output = self.kiln("sql", "--format", "json", query).stdout
        self.assertEqual(json.loads(output), [{text: text for text in AWKWARD}])

    def test_paths_are_not_sql(self) -> None:
        for text in ["it's", 'a"b c', "'); --", "[x]"]:
            self.write(f"{text}/{text}.csv", "n\n7\n")
            table = f"{text}={text}/{text}.csv"
            self.csv("--table", table, f"FROM {name(text)}", "-o", f"{text}/out.parquet")
            self.assertEqual(self.csv("--table", f"t={text}/out.parquet", "FROM t"), "n\n7\n")

    def test_no_text_reaches_ir_or_ptx_outside_a_comment(self) -> None:
        text = "marker\n.entry marker()\r; marker"
        it, pattern = name(text), literal(f"%{text}_")
        script = f"""CREATE TABLE {it} AS SELECT 'x' || i AS {it} FROM range(9) r(i);
            SELECT count(*) FROM {it} WHERE {it} || 'y' LIKE {pattern}"""
        for emit, comment in [("ir", "; kernel"), ("ptx", "// kernel")]:
            code = self.kiln("explain", "--emit", emit, script).stdout
            self.assertIn("kiln_pipeline", code)
            lines = [line for line in code.splitlines() if not line.startswith(comment)]
            self.assertEqual([line for line in lines if "marker" in line], [])

    def test_a_terminal_gets_no_control_characters(self) -> None:
        terminal = Terminal(self)
        text = "(chr(27) || ']0;title' || chr(155))"
        terminal.enter(f"CREATE TABLE t AS SELECT {text} AS s;")
        for keys in [
            "FROM t;",
            ".format csv\rFROM t;",
            "SELECT s::INTEGER FROM t;",
            f".explain FROM t WHERE s <> {text}",
        ]:
            terminal.type(keys + "\r")
            self.assertNotRegex(terminal.read_to("]0;title"), "\x1b\\Z")
            self.assertNotIn("\x9b", terminal.read_to_prompt())

    def test_csv_is_faithful_unless_made_safe(self) -> None:
        query = """SELECT * FROM (VALUES ('=1+1', -1), (' @x', NULL), ('a;=b', 2)) v("-s", n)"""
        self.assertEqual(self.csv(query), "-s,n\n=1+1,-1\n @x,\na;=b,2\n")
        safe = '"\'-s","n"\n"\'=1+1",-1\n"\' @x",\n"a;=b",2\n'
        self.assertEqual(self.csv(query, "--safe-csv"), safe)
        self.csv(query, "--safe-csv", "-o", "out.csv")
        self.assertEqual((self.folder / "out.csv").read_text(), safe)


class SavedFileTest(KilnTest):
    def test_sql_with_a_byte_order_mark_and_crlf(self) -> None:
        script = "\ufeff-- note\r\nSELECT 1 AS a;\r\nSELECT\r\n2 AS b\r\n"
        (self.folder / "script.sql").write_bytes(script.encode())
        self.assertEqual(self.csv("-f", "script.sql"), "a\n1\nb\n2\n")
        self.assertEqual(self.csv(input=script), "a\n1\nb\n2\n")
        (self.folder / "wide.sql").write_bytes(script.encode("utf-16-le"))
        self.assertIn("UTF-16", self.kiln("sql", "-f", "wide.sql", status=1).stderr)

    def test_a_write_that_runs_out_of_room_keeps_the_old_file(self) -> None:
        def limit_files() -> None:
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

        query = "SELECT i * i * 7919 % 1000003 FROM range(50000) r(i)"
        for file, *options in [["a.csv"], ["a.csv", "--safe-csv"], ["a.parquet"], ["a.json"]]:
            self.write(f"out/{file}", "old")
            arguments = ["sql", query, "-o", f"out/{file}", *options]
            self.assertIn(file, self.kiln(*arguments, status=1, preexec_fn=limit_files).stderr)
            self.assertEqual(os.listdir(self.folder / "out"), [file])
            self.assertEqual((self.folder / "out" / file).read_text(), "old")
            (self.folder / "out" / file).unlink()

"""What a person sees at the prompt, in an emulated terminal of 80 columns."""

import re
import unittest

from harness import ENDLESS, SETUP_ENDLESS, KilnTest, Terminal

try:
    import pyte
except ImportError:  # As in the bundle for a GPU machine.
    raise unittest.SkipTest("pyte is not installed") from None

CTRL_C, LEFT, UP = "\x03", "\x1b[D", "\x1b[A"

VALUES = ["i * 1000003", "'text of row ' || i", "DATE '2024-01-01' + i::INT"]
WIDE = ", ".join(f"{VALUES[n % 3]} AS column_{n:02}" for n in range(27))
SETUP_WIDE = f"CREATE TABLE wide AS SELECT {WIDE} FROM range(100) r(i)"


class Screen(Terminal):
    def __init__(self, test: KilnTest, *arguments: str) -> None:
        self.screen = pyte.Screen(80, 200)
        self._stream = pyte.ByteStream(self.screen)
        super().__init__(test, *arguments)

    def notice(self, data: bytes) -> None:
        self._stream.feed(data)

    def lines(self) -> list[str]:
        return [line.rstrip() for line in self.screen.display[: self.screen.cursor.y + 1]]

    def wait_for(self, pattern: str) -> None:
        """Until the cursor's line matches."""
        while not re.fullmatch(pattern, self.lines()[-1]):
            self.read_more(pattern)

    def clear(self) -> None:
        self.screen.reset()
        self.notice(b"kiln> ")

    def show(self, line: str) -> list[str]:
        """What an input of one line leaves on the screen."""
        self.clear()
        self.enter(line)
        return self.lines()[1:-1]

    def complete(self, keys: str, expected: str) -> None:
        """Presses Tab after `keys`, and waits for the input to become `expected`."""
        self.clear()
        self.type(keys + "\t")
        self.wait_for(re.escape("kiln> " + expected))
        self.type(CTRL_C)
        self.read_to_prompt()


class WideTableTest(KilnTest):
    def setUp(self) -> None:
        super().setUp()
        self.kiln("sql", "--db", "my.db", SETUP_WIDE)
        self.terminal = Screen(self, "--db", "my.db")

    def assert_aligned(self, box: list[str]) -> None:
        """The box, which begins on the screen's second line, has straight lines."""
        cells = self.terminal.screen.buffer
        places = {
            tuple(x for x in range(80) if cells[y][x].data in set("┌┬┐│├┼┤└┴┘"))
            for y in range(1, len(box) + 1)
        }
        self.assertEqual(len(places), 1, "\n".join(box))

    def test_many_rows_keep_the_columns_at_each_end(self) -> None:
        *box, rows, columns = self.terminal.show("FROM wide;")
        self.assert_aligned(box)
        self.assertEqual(len(box), 4 + 41 + 1)
        names = box[1].replace("│", " ").split()
        self.assertEqual(
            names, ["column_00", "column_01", "column_02", "…", "column_25", "column_26"]
        )
        self.assertRegex(box[-2], r"^│ +99000297 │ text of row.* 2024-04-09 │$")
        self.assertEqual(rows, "100 rows (40 shown)")
        self.assertEqual(columns, "27 columns (5 shown); .mode line shows all")

    def test_few_rows_show_a_field_on_each_line(self) -> None:
        values = ["7000021", "text of row 7", "2024-01-08"]
        expected = [f"column_{n:02} = {values[n % 3]}" for n in range(27)]
        lines = self.terminal.show("FROM wide LIMIT 2 OFFSET 6;")
        self.assertEqual(lines[27:], ["", *expected])
        self.terminal.enter(".mode line")
        self.terminal.enter(".maxrows 16")
        self.terminal.screen.resize(600, 80)
        lines = self.terminal.show("FROM wide;")
        self.assertEqual(lines[7 * 28 : 8 * 28 + 1], [*expected, "", "···"])
        self.assertEqual(lines[-1], "100 rows (16 shown)")

    def test_wide_and_control_characters(self) -> None:
        self.write(
            "odd.sql",
            "CREATE TABLE odd AS SELECT repeat('日本語', 30 + i) AS \"名\x1b[2J\n前\", "
            "repeat('e\u0301🙂\a\u202e', 20) AS b, "
            "10::HUGEINT << (100 + i) AS n FROM range(5) r(i)",
        )
        self.terminal.enter(".read odd.sql")
        box = self.terminal.show("FROM odd;")
        self.assert_aligned(box)
        self.assertEqual(len(box), 10)
        self.assertIn(r"名\x1b[2J\n前", box[1])
        self.assertIn(r"\x07\u202e", box[4])
        self.assertIn(str(10 << 100), box[4])
        lines = self.terminal.show("FROM odd LIMIT 1;")
        self.assertEqual("".join(line.strip() for line in lines).count("日本語"), 30)
        self.assertTrue(lines[1].startswith(" " * 16), lines)

    def test_a_file_gets_all_rows_and_columns(self) -> None:
        self.terminal.enter(".output all.txt")
        self.assertEqual(self.terminal.show("FROM wide;"), [])
        self.terminal.enter(".output")
        lines = (self.folder / "all.txt").read_text().splitlines()
        self.assertEqual((len(lines), lines[1].count("column_")), (4 + 100 + 2, 27))
        self.assertIn(
            "│ 100 │", " ".join(self.terminal.enter("SELECT count(*) FROM wide;").split())
        )

    def test_writes_count_their_rows(self) -> None:
        for statement, expected in [
            ("CREATE TABLE t (i INT)", []),
            ("INSERT INTO t SELECT column_00 + 1 FROM wide", ["100 rows inserted"]),
            ("UPDATE t SET i = 0 WHERE i = 1", ["1 row updated"]),
            ("DELETE FROM t WHERE i < 0", ["0 rows deleted"]),
            ("COPY t TO 't.csv'", ["100 rows written"]),
        ]:
            self.assertEqual(self.terminal.show(statement + ";"), expected)


class CompletionTest(KilnTest):
    def test_tab(self) -> None:
        self.write("more/owners.csv", "owner,Zip Code,order,größe\nann,1,2,3\n")
        terminal = Screen(self, "--data", "data", "--table", "Owners=more/owners.csv")
        terminal.enter("CREATE TABLE petals (colour TEXT, length INT);")
        for keys, expected in [
            ("sel", "select"),
            ("SEL", "SELECT"),
            ("FROM ow", "FROM Owners"),
            ("FROM pets WHERE leg", "FROM pets WHERE legs"),
            ("FROM petals p, pets q WHERE p.l", "FROM petals p, pets q WHERE p.length"),
            ("FROM owners SELECT zi", 'FROM owners SELECT "Zip Code"'),
            ('FROM owners SELECT "ord', 'FROM owners SELECT "order"'),
            ("FROM owners SELECT grö", "FROM owners SELECT größe"),
            ("FROM pets GROU", "FROM pets GROUP"),
            ("SELECT date_tru", "SELECT date_trunc("),
            ("FROM 'data/p", "FROM 'data/pets.csv"),
            ("SELECT nam FROM 'data/pets.csv'" + LEFT * 21, "SELECT name FROM 'data/pets.csv'"),
            (".ta", ".tables"),
            (".read mo", ".read more/"),
        ]:
            terminal.complete(keys, expected)
        terminal.type("FROM pet\t")
        self.assertEqual(terminal.read_to("kiln> ").split()[2:4], ["petals", "pets"])

    def test_pasted_tabs_stay_and_a_transaction_is_unharmed(self) -> None:
        self.write("damaged.parquet", "PAR1")
        terminal = Screen(self, "--data", "data")
        terminal.enter("BEGIN;")
        terminal.complete("FROM 'damaged.parquet' WHER", "FROM 'damaged.parquet' WHERE")
        self.assertIn(" 16 │", terminal.enter("SELECT\r\tsum(legs)\tle\tFROM pets;"))


class HistoryTest(KilnTest):
    def test_credentials_stay_out_of_the_file(self) -> None:
        terminal = Screen(self)
        for line in [
            "SELECT 'https://ann:hunter2@127.0.0.1/a.csv';",
            "SELECT 'https://127.0.0.1/a.csv?X-Amz-Signature=hunter2';",
            "SET VARIABLE s3_secret_access_key = 'hunter2';",
            ".param password=hunter2",
            "SELECT 'plain';",
            "SELECT 'hunter' || 2 AS secret, 'hunter2';",
        ]:
            terminal.enter(line)
        self.assertIn("│ hunter2", terminal.enter(UP))
        history = (self.folder / "history").read_text()
        self.assertIn("plain", history)
        self.assertNotIn("hunter2", history)


class ProgressTest(KilnTest):
    def test_a_long_statement_shows_progress_and_leaves_none(self) -> None:
        terminal = Screen(self)
        terminal.enter(SETUP_ENDLESS + ";")
        slow = f"UPDATE big SET i = ({ENDLESS})"
        for statement, doing in [
            (ENDLESS, r"Running step \d+ of \d+"),
            (slow, "Running in DuckDB"),
        ]:
            terminal.clear()
            terminal.type(statement + ";\r")
            terminal.wait_for(rf" *\d+\.\d s  ([█░]{{20}} +\d+%  )?{doing}")
            terminal.type(CTRL_C)
            terminal.read_to_prompt()
            self.assertNotIn("Running", "".join(terminal.lines()))
            self.assertRegex(terminal.lines()[-2], "(?i)kiln: .*interrupted")

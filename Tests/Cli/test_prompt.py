"""The prompt of `kiln sql`, as a person at a terminal would use it."""

from harness import ENDLESS, PATIENCE_SECONDS, SETUP_ENDLESS, KilnTest, Terminal

UP, CTRL_C, CTRL_D, BACKSPACE = "\x1b[A", "\x03", "\x04", "\x7f"


class PromptTest(KilnTest):
    def test_commands_and_errors(self) -> None:
        terminal = Terminal(self, "--data", "data")
        self.assertIn("pets", terminal.enter(".tables"))
        self.assertIn("BIGINT", terminal.enter(".schema pets"))
        self.assertIn(".quit", terminal.enter(".help"))
        self.assertIn("Unknown command", terminal.enter(".nope"))
        self.assertIn("does not exist", terminal.enter("FROM nope;"))
        self.assertIn(" 16 │", terminal.enter("SELECT sum(legs) FROM pets;"))
        self.assertIn("│ Ü ", terminal.enter("SELECT upper('ü');"))
        terminal.type(".quit\r")
        self.assertEqual(terminal.process.wait(PATIENCE_SECONDS), 0)

    def test_an_earlier_line_can_be_edited(self) -> None:
        terminal = Terminal(self)
        keys = f"SELECT 1000 +\r        23;{UP}{BACKSPACE * 2}99"  # Up lands behind "1000".
        self.assertIn(" 1122 │", terminal.enter(keys))

    def test_history_keeps_whole_statements_between_runs(self) -> None:
        first = Terminal(self)
        self.assertIn(" 42 │", first.enter("SELECT 6 *\r7;"))
        first.type(CTRL_D)
        self.assertEqual(first.process.wait(PATIENCE_SECONDS), 0)
        self.assertIn(" 42 │", Terminal(self).enter(UP))

    def test_long_results_are_shortened(self) -> None:
        terminal = Terminal(self)
        terminal.enter(SETUP_ENDLESS + ";")
        output = terminal.enter("SELECT i, repeat('x', 200) AS s FROM big;")
        self.assertIn("300000 rows (40 shown)", output)
        rows = [line for line in output.splitlines() if "x…" in line]
        shown = [*range(20), *range(299980, 300000)]
        self.assertEqual([int(row.split("│")[1]) for row in rows], shown)
        self.assertEqual({len(row) for row in rows}, {80})

    def test_ctrl_c_discards_input_and_stops_a_query(self) -> None:
        terminal = Terminal(self, "--no-fallback", "--timer")
        terminal.type("SELECT unfinished")
        terminal.read_to("unfinished")
        terminal.type(CTRL_C)
        terminal.read_to_prompt()
        terminal.enter(SETUP_ENDLESS + ";")
        terminal.type(f"SELECT 1; {ENDLESS};\r")
        terminal.read_to("Time:")
        terminal.type(CTRL_C)
        self.assertIn("interrupted", terminal.read_to_prompt().lower())
        self.assertIn(" 299999 │", terminal.enter("SELECT max(i) FROM big;"))

    def test_the_statement_after_a_timeout_works(self) -> None:
        self.csv("--db", "my.db", SETUP_ENDLESS)
        terminal = Terminal(self, "--db", "my.db", "--no-fallback", "--timeout", "3")
        self.assertRegex(terminal.enter(ENDLESS + ";"), "(?i)kiln: .*(time|deadline)")
        self.assertIn(" 299999 │", terminal.enter("SELECT max(i) FROM big;"))

"""`kiln functions`."""

from harness import KilnTest


class FunctionsTest(KilnTest):
    def test_lists_each_kind(self) -> None:
        rows = [line.split(maxsplit=2) for line in self.kiln("functions").stdout.splitlines()]
        self.assertIn(["scalar", "sqrt", "DOUBLE -> DOUBLE"], rows)
        self.assertIn(["aggregate", "count", "any|UNKNOWN -> BIGINT"], rows)
        self.assertIn(["window", "rank", "-> BIGINT"], rows)

    def test_shows_one_function(self) -> None:
        self.assertRegex(self.kiln("functions", "sqrt").stdout, r"\Ascalar +sqrt .*\n\Z")
        self.assertIn("'soundex'", self.kiln("functions", "soundex", status=1).stderr)

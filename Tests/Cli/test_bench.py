"""`kiln bench sql`."""

import json
from typing import Any

from harness import KilnTest

BENCH = ["bench", "sql", "--data", "data", "--queries", "queries", "--json", "report.json"]


class BenchTest(KilnTest):
    def bench(
        self, *options: str, status: int = 0, floor: bool = False
    ) -> tuple[str, dict[str, Any]]:
        options += () if floor else ("--no-floor",)
        output = self.kiln(*BENCH, "--runs", "2", *options, status=status).stdout
        report = json.loads((self.folder / "report.json").read_text())
        self.assertEqual(report["version"], 1)
        return output, {query["name"]: query for query in report["queries"]}

    def test_answers_match_whichever_columns_they_read(self) -> None:
        self.write("queries/count.sql", "SELECT count(*) FROM pets;")
        self.write("queries/groups.sql", "SELECT legs, count(*) FROM pets GROUP BY legs")
        self.write("queries/star.sql", "SELECT * FROM pets ORDER BY legs DESC LIMIT 2")
        for only, names in [("*", ["count", "groups", "star"]), ("count", ["count"])]:
            _, queries = self.bench("--against", "duckdb", "--only", only, "--analyze", "plans.txt")
            self.assertEqual(list(queries), names)
            for name, query in queries.items():
                self.assertTrue(query["native"] and query["matches"], query)
                self.assertGreater(min(query["hot_ms"], query["first_ms"], query["baseline_ms"]), 0)
                self.assertIn(f"== {name} ==", (self.folder / "plans.txt").read_text())

    def test_the_floor_stands_beside_the_time(self) -> None:
        self.write("queries/sum.sql", "SELECT sum(legs) FROM pets")
        output, queries = self.bench(floor=True)
        self.assertRegex(output, r"hot ms +floor ms +gap .*\nsum .*x")
        self.assertGreater(queries["sum"]["floor_ms"], 0)
        self.kiln("bench", "compare", "report.json", "report.json")

    def test_a_fallback_or_failure_fails_the_run_but_not_the_other_queries(self) -> None:
        self.write("queries/a.sql", "SELECT list(name) FROM pets")
        self.write("queries/b.sql", "SELECT nope FROM pets")
        self.write("queries/c.sql", "SELECT max(legs) FROM pets")
        output, queries = self.bench(status=1)
        self.assertRegex(output, r"a +FALLBACK")
        self.assertRegex(output, r"b +FAILED")
        self.assertEqual([query["native"] for query in queries.values()], [False, False, True])
        self.assertIsNone(queries["c"]["matches"])

    def test_a_mismatch_fails_the_run(self) -> None:
        # The clock gives each engine another answer.
        self.write("queries/clock.sql", "SELECT epoch_us(now()) + max(legs) FROM pets")
        output, queries = self.bench("--against", "duckdb", "--baseline-runs", "0", status=1)
        self.assertIn("MISMATCH", output)
        self.assertIs(queries["clock"]["matches"], False)

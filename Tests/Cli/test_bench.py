"""`kiln bench sql`."""

import json
from pathlib import Path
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
                for time in ["hot_ms", "first_ms", "baseline_ms", "baseline_first_ms"]:
                    self.assertGreater(query[time], 0)
                self.assertIn(f"== {name} ==", (self.folder / "plans.txt").read_text())

    def test_the_floor_stands_beside_the_time(self) -> None:
        self.write("queries/sum.sql", "SELECT sum(legs) FROM pets")
        output, queries = self.bench(floor=True)
        self.assertRegex(output, r"hot ms +floor ms +gap .*\nsum .*x")
        self.assertGreater(queries["sum"]["floor_ms"], 0)
        self.assertGreater(queries["sum"]["first_bytes"], 0)
        self.assertGreater(queries["sum"]["first_floor_ms"], queries["sum"]["floor_ms"])
        self.kiln("bench", "compare", "report.json", "report.json")

    def test_a_fallback_or_failure_fails_the_run_but_not_the_other_queries(self) -> None:
        self.write("queries/a.sql", "SELECT stats(name) FROM pets")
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

    def test_a_first_run_is_never_given_as_hot(self) -> None:
        self.write("queries/sum.sql", "SELECT sum(legs) FROM pets")
        output, queries = self.bench("--against", "duckdb", "--baseline-runs", "0")
        self.assertRegex(output, r"first ms +DuckDB ms .*\nsum .*matches")
        self.assertNotRegex(output, r"hot ms +DuckDB ms")
        self.assertIsNone(queries["sum"]["baseline_ms"])
        self.assertGreater(queries["sum"]["baseline_first_ms"], 0)


class FirstReleaseReportTest(KilnTest):
    """The files in Reports are as the first release wrote them. Never write them anew."""

    REPORTS = Path(__file__).parent / "Reports"

    def test_a_report_of_queries_compares_with_one_of_today(self) -> None:
        self.write("queries/squares.sql", "SELECT sum(legs * legs) FROM pets")
        self.write("queries/broken.sql", "SELECT 1")
        self.kiln(*BENCH, "--no-floor")
        old = str(self.REPORTS / "sql.json")
        output = self.kiln("bench", "compare", old, "report.json", "--threshold", "1000000").stdout
        self.assertRegex(output, r"\nbroken +failed +\d.*\nsquares +hot +1\.26\d* ms .* same\n")
        before, now = (
            json.loads((self.folder / name).read_text()) for name in [old, "report.json"]
        )
        self.assertLessEqual(before.keys(), now.keys())
        self.assertLessEqual(before["queries"][0].keys(), now["queries"][0].keys())

    def test_a_report_of_kernels_shows_a_regression(self) -> None:
        old = self.REPORTS / "kernel.json"
        slower = json.loads(old.read_text())
        slower["measurements"][0]["hot_ms"] *= 100
        self.write("slower.json", json.dumps(slower))
        output = self.kiln("bench", "compare", str(old), "slower.json", status=1).stdout
        self.assertRegex(output, r"size=1Mi +cold +158 us .* same\n.* hot .* \+9900.0% +SLOWER\n")

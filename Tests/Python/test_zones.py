"""A scan of resident columns leaves out the zones that its filter rules out."""

import re

from harness import ConnectionTest

ROWS = 500_000


class ZonesTest(ConnectionTest):
    def setUp(self) -> None:
        super().setUp()
        self.db.sql(f"""
            CREATE TABLE t AS SELECT k, 'week ' || lpad((k // 10000)::VARCHAR, 2, '0') AS week,
              CASE WHEN k NOT BETWEEN 100000 AND 300000 THEN -k END AS falling,
              to_days((k // 10000)::INTEGER) AS age
            FROM range({ROWS}) r(k)""")

    def scanned(self, query: str) -> int:
        found = re.search(r"rows ([\d,]+) ->", self.db.explain(query, analyze=True))
        assert found is not None
        return int(found[1].replace(",", ""))

    def test_only_the_zones_that_may_match_are_scanned(self) -> None:
        for condition, wanted in (
            ("k BETWEEN 196607 AND 196608", [196607, 196608]),
            ("k IN (0, 5)", [0, 5]),
            (f"k >= {ROWS - 1}", [ROWS - 1]),
            ("k < 0", []),
            ("week = 'week 31' AND k % 10000 = 7", [310007]),
            ("falling = -400000 OR k = 399999", [399999, 400000]),
        ):
            with self.subTest(condition):
                query = f"SELECT k FROM t WHERE {condition}"
                self.assert_both(query, [(k,) for k in wanted])
                self.assertLess(self.scanned(query), ROWS * 0.9)
        self.assertLess(self.scanned("SELECT sum(k) FROM t WHERE k BETWEEN 9 AND 99"), 70_000)

    def test_sinks_see_the_same_rows(self) -> None:
        rows = "t WHERE k BETWEEN 310000 AND 329999"
        for query, wanted in (
            (f"SELECT k FROM {rows} LIMIT 1 OFFSET 19999", [(329999,)]),
            (f"SELECT k FROM {rows} ORDER BY falling LIMIT 1", [(329999,)]),
            (f"SELECT min(week), count(*) FROM {rows}", [("week 31", 20000)]),
            (f"SELECT max(n) FROM (SELECT row_number() OVER () AS n FROM {rows})", [(20000,)]),
            (f"SELECT count(*) FROM t a JOIN (FROM {rows}) b ON a.falling = -b.k", [(20000,)]),
            ("SELECT count(*), sum(k) FROM t WHERE k < 0", [(0, None)]),
            ("SELECT count(*) FROM t WHERE falling IS NULL", [(200001,)]),
            ("SELECT count(*) FROM t WHERE age = INTERVAL 1 MONTH", [(10000,)]),
        ):
            with self.subTest(query):
                self.assert_both(query, wanted)


class GpuZonesTest(ZonesTest):
    target = "gpu"

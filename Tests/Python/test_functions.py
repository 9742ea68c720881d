"""Functions and aggregates that Numba compiles."""

import math
import re

import kiln
from harness import ConnectionTest, needs

WORDS = ["", "a,b", " zwölf ", "Straße,ÿ,Ā", "日本,語", "😀,x", "long," * 200, None]


def describe(word: str | None, count: int | None) -> str | None:
    if word is None:
        return None if count is None else "none"
    return word.split(",")[-1].strip().upper() + "é" * (1 if count is None else count)


def moments_update(state, x: float, weight: int):
    return state[0] + x * weight, state[1] + weight


def moments_merge(a, b):
    return a[0] + b[0], a[1] + b[1]


def moments_finish(state) -> float | None:
    return state[0] / state[1] if state[1] else None


MOMENTS = (lambda: (0.0, 0), moments_update, moments_merge, moments_finish)


@needs("numba")
class FunctionTest(ConnectionTest):
    def test_numbers_by_annotations_or_by_names(self) -> None:
        def scaled(x: float, steps: int, negate: bool) -> float:
            return (-1 if negate else 1) * math.sqrt(x) * 2.0 ** float(steps)

        self.db.create_function("scaled", scaled)
        self.db.create_function("is_odd", lambda n: n % 2 == 1, ["UTINYINT"], "BOOLEAN")
        self.db.create_function(
            "or_zero", lambda x: 0 if x is None else x, ["INT"], "SMALLINT", sees_nulls=True
        )
        self.assert_both(
            "SELECT scaled(i * i, 3, is_odd(i::UTINYINT)), or_zero(i::INT) "
            "FROM (VALUES (2), (3), (NULL)) t(i)",
            [(16.0, 2), (-24.0, 3), (None, 0)],
        )

    def test_text_and_nulls_are_as_in_python(self) -> None:
        self.db.create_function("described", describe)
        self.db.create_function("is_twelve", lambda s: s == " zwölf " and len(s) == 7, [str], bool)
        rows = [(word, count) for word in WORDS for count in (None, 0, 300)]
        self.db.sql(
            "CREATE TABLE t AS SELECT unnest($1) AS word, unnest($2) AS n",
            list(map(list, zip(*rows, strict=True))),
        )
        self.assert_both(
            "SELECT described(word, n), is_twelve(word) FROM t",
            [(describe(w, n), None if w is None else w == " zwölf ") for w, n in rows],
        )

    def test_aggregates(self) -> None:
        self.db.create_aggregate("weighted", *MOMENTS)
        self.db.create_aggregate(
            "span",
            lambda: (math.inf, -math.inf),
            lambda s, x: (min(s[0], x), max(s[1], x)),
            lambda a, b: (min(a[0], b[0]), max(a[1], b[1])),
            lambda s: str(int(s[0])) + ".." + str(int(s[1])),
            [float],
            str,
        )
        self.db.create_aggregate(
            "ored", lambda: 0, lambda s, x: s | x, lambda a, b: a | b, lambda s: s, [int], int
        )
        self.db.sql(
            "CREATE TABLE t AS SELECT i, i % 1000 AS g, nullif(i % 7, 3) AS x "
            "FROM range(99000) r(i)"
        )
        expected = self.db.sql(
            """SELECT g, sum(x * (g % 3)) / nullif(sum(g % 3 + 0 * x), 0),
                 min(x) || '..' || max(x), bit_or(i)
               FROM t GROUP BY g ORDER BY g"""
        ).fetchall()
        query = "SELECT g, weighted(x, g % 3), span(x), ored(i) FROM t GROUP BY g ORDER BY g"
        self.assert_both(query, expected)
        self.assert_both("SELECT ored(i) FROM t WHERE x = 3", [(None,)])

    def test_an_exception_or_an_overflow_fails_the_query(self) -> None:
        self.db.create_function("inverse", lambda x: 300 // x, [int], "TINYINT")
        self.assert_both("SELECT inverse(i) FROM range(3, 5) t(i)", [(100,), (75,)])
        for start in (0, 1):
            with self.assertRaisesRegex(kiln.ExecutionError, "The function inverse failed"):
                self.db.sql(f"SELECT inverse(i) FROM range({start}, {start} + 1) t(i)")

    def test_what_cannot_work_is_refused_with_its_cause(self) -> None:
        def raising(state, x):
            if x < 0:
                raise ValueError
            return state

        def same(state, _):
            return state

        def aggregate(update, initial=0, parameter=float):
            self.db.create_aggregate(
                "a", lambda: initial, update, same, lambda s: s, [parameter], float
            )

        create = self.db.create_function
        for attempt, cause in (
            (lambda: create("f", lambda x: x), "annotate x"),
            (lambda: create("f", lambda x: x, ["DATE"], int), "not 'DATE'"),
            (lambda: create("f(", lambda x: x, [int], int), "unlike 'f('"),
            (lambda: create("f", math.sqrt, [int], int), "own functions"),
            (lambda: create("sqrt", lambda x: x, [int], int), "SQL has a function sqrt"),
            (lambda: create("f", lambda x: x, [int, int], int), "Numba cannot compile f"),
            (lambda: create("f", lambda x: open(x), [int], int), "Numba cannot compile f"),  # noqa: SIM115
            (lambda: create("f", lambda x: x / 2, [int], int), "float64, which is no BIGINT"),
            (lambda: create("f", lambda x: len([x] * x), [int], int), "makes a str, list or array"),
            (lambda: create("f", lambda x: math.erf(x), [float], float), "calls erf"),
            (lambda: aggregate(lambda s, x: s + x), "float64 for a field that starts as 0"),
            (lambda: aggregate(raising), "may raise"),
            (lambda: aggregate(same, initial="s"), "not 's'"),
            (lambda: aggregate(same, parameter=str), "cannot take text"),
        ):
            with self.subTest(cause), self.assertRaisesRegex(kiln.Error, re.escape(cause)):
                attempt()


class FunctionOnGpuTest(FunctionTest):
    target = "gpu"

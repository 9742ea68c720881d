"""Frames' values reach SQL as they are, and results arrive in each library's own types."""

import contextlib
import datetime
import uuid
from decimal import Decimal
from typing import Any

import kiln
import pyarrow
from harness import ConnectionTest, needs

with contextlib.suppress(ImportError):
    import numpy
    import pandas
    import polars

LEVELS = ["small", "large", "huge"]
WEST = datetime.timezone(datetime.timedelta(hours=-3, minutes=-30))
NOON = datetime.datetime(2023, 5, 6, 12)
KEY = uuid.UUID("f00dfeed-0000-4000-8000-00000000beef")


@needs("numpy", "pandas", "polars")
class SnapshotTest(ConnectionTest):
    def test_memory_that_is_shared_with_numpy(self) -> None:
        def coded(numbers: Any) -> Any:
            return pyarrow.DictionaryArray.from_arrays([0, 1, 2], numbers)

        makers: dict[str, Any] = {
            "array": lambda x: x,
            "dict": lambda x: {"v": x},
            "pandas": lambda x: pandas.DataFrame({"v": x}, copy=False),
            "polars": lambda x: polars.DataFrame({"v": x}),
            "table": lambda x: pyarrow.table({"v": x}),
            "batch": lambda x: pyarrow.record_batch({"v": x}),
            "stream": lambda x: pyarrow.table({"v": x}).to_reader(max_chunksize=2),
            "entries": lambda x: pyarrow.table({"v": coded(x)}),
        }
        for name, make in makers.items():
            with self.subTest(name):
                numbers = numpy.array([4, 5, 6])
                self.db.register("t", make(numbers))
                numbers[:] = 0
                self.assert_both("FROM t", [(4,), (5,), (6,)])

    def test_edits_in_pandas(self) -> None:
        frame = pandas.DataFrame({"c": pandas.Categorical(["a", "b"]), "s": ["x", "y"]})
        frame["n"] = pandas.array([1, None], "Int64")
        self.db.register("t", frame)
        frame.loc[0] = ["b", "z", 9]
        self.assert_both("FROM t", [("a", "x", 1), ("b", "y", None)])

    def test_text_is_not_copied(self) -> None:
        table = pyarrow.table({"s": ["x" * 1000] * 1000})
        before = pyarrow.total_allocated_bytes()
        self.db.register("t", table)
        self.assertLess(pyarrow.total_allocated_bytes() - before, 10_000)


@needs("numpy", "pandas", "polars")
class InputValuesTest(ConnectionTest):
    def test_categories_keep_their_order(self) -> None:
        sizes = ["huge", None, "small", "large"]
        for frame in (
            pandas.DataFrame({"c": pandas.Categorical(sizes, LEVELS, ordered=True)}),
            pandas.DataFrame({"c": pandas.Categorical(sizes, LEVELS)}),
            polars.DataFrame({"c": polars.Series(sizes, dtype=polars.Enum(LEVELS))}),
        ):
            self.db.register("t", frame)
            self.assert_both("FROM t ORDER BY c", [(size,) for size in [*LEVELS, None]])
            self.assert_both("SELECT min(c), max(c) FROM t", [("small", "huge")])
            for executor in ("native", "duckdb"):
                result = self.db.sql("FROM t", executor=executor)
                self.assertEqual(result.pandas().c.dtype, pandas.CategoricalDtype(LEVELS, True))
                self.assertEqual(result.polars()["c"].dtype, polars.Enum(LEVELS))
                self.assertEqual(result.polars()["c"].to_list(), sizes)

    def test_bands_sort_by_their_bounds(self) -> None:
        bands = pandas.cut([12, 7, 1, 13], [0, 5, 10, 15])
        expected = [("(0, 5]", 1), ("(5, 10]", 1), ("(10, 15]", 2)]
        for column in (bands, pandas.arrays.IntervalArray(list(bands))):
            self.db.register("t", pandas.DataFrame({"b": column}))
            self.assert_both("SELECT b, count(*) FROM t GROUP BY b ORDER BY b", expected)

    def test_values_arrive_as_they_are(self) -> None:
        fine = pandas.Timestamp("2023-05-06 12:00:00.000000007")
        cases: list[tuple[Any, Any]] = [
            ([NOON.date(), NOON], ["2023-05-06 00:00:00", "2023-05-06 12:00:00"]),
            ([NOON, fine], ["2023-05-06 12:00:00", "2023-05-06 12:00:00.000000007"]),
            ([2**64 - 1, 1], [str(2**64 - 1), "1"]),
            ([-(10**30) - 1, None], [str(-(10**30) - 1), None]),
            ([2, 0.5], ["2.0", "0.5"]),
            ([Decimal("0.25"), 3], ["0.25", "3.00"]),
            ([KEY, pandas.NA], [str(KEY), None]),
            ([[2**63], None, []], [f"[{2**63}]", None, "[]"]),
            ([{"a": [NOON.date()]}, None], ["{'a': [2023-05-06]}", None]),
            ([{1: "x"}, {}], ["{1=x}", "{}"]),
            ([pandas.Period("2023Q2"), pandas.NaT], ["2023Q2", None]),
            (pandas.period_range("2023-11", periods=2, freq="M"), ["2023-11", "2023-12"]),
            (pandas.Categorical([3, 1], ordered=True), ["3", "1"]),
            (pandas.arrays.SparseArray([0, 8]), ["0", "8"]),
            (numpy.array(["a\0b"]), ["a\0b"]),
            (numpy.array([1, 258], ">i4"), ["1", "258"]),
            (numpy.array([0.5], "float16"), ["0.5"]),
            (numpy.array(["2023-05-06T07"], "M8[h]"), ["2023-05-06 07:00:00"]),
        ]
        for values, texts in cases:
            column = pandas.Series(values, dtype=object if isinstance(values, list) else None)
            for data in ({0: values}, pandas.DataFrame({0: column})):
                with self.subTest(values=values, within=type(data)):
                    self.db.register("t", data)
                    rows = self.db.sql('SELECT "0"::VARCHAR FROM t').fetchall()
                    self.assertEqual([text for (text,) in rows], texts)

    def test_polars_own_types(self) -> None:
        big = polars.Series([2**100, None], dtype=polars.Int128)
        keys = polars.Series([KEY, None], dtype=polars.Object)
        self.db.register("t", polars.DataFrame({"big": big, "key": keys, "none": [None, None]}))
        self.assertEqual(self.db.sql("FROM t").fetchall(), [(2**100, KEY, None), (None,) * 3])

    def test_times_with_nanoseconds(self) -> None:
        self.db.register("t", polars.DataFrame({"x": polars.Series([5, None], dtype=polars.Time)}))
        rows = self.db.sql("SELECT x::VARCHAR FROM t").fetchall()
        self.assertEqual(rows, [("00:00:00.000000005",), (None,)])

    def test_what_sql_cannot_hold_is_refused_by_name(self) -> None:
        cases: list[tuple[Any, Any]] = [
            ([NOON, 5], "mixes"),
            (["a", b"b"], "mixes"),
            ([0.5, True], "mixes"),
            ([[NOON.date()], [3]], "mixes"),
            ([0.5, 2**53 + 1], "exactly"),
            ([10**38], "38 digits"),
            ([NOON, NOON.replace(tzinfo=WEST)], "time zone"),
            ([datetime.time(8, tzinfo=WEST)], "time zone"),
            ([1j], "complex"),
            ([pandas.Timedelta(1001)], "finer"),
            (pandas.to_datetime([1001], utc=True), "finer"),
            (pandas.Categorical([1, 2], [2, 1], ordered=True), "natural order"),
        ]
        for values, reason in cases:
            column = pandas.Series(values, dtype=object if isinstance(values, list) else None)
            self.db.register("t", pandas.DataFrame({"odd": column, "good": 1}))
            self.assertEqual(self.db.sql("SELECT count(*) FROM t").fetchall(), [(len(column),)])
            self.assert_both("SELECT max(good) FROM t", [(1,)])
            for executor in ("auto", "duckdb"):
                with (
                    self.subTest(values=values, executor=executor),
                    self.assertRaisesRegex(kiln.Error, f"odd.*{reason}"),
                ):
                    self.db.sql("SELECT odd FROM t", executor=executor)

    def test_periods_in_arrow_are_not_read_as_numbers(self) -> None:
        frame = pandas.DataFrame({"month": pandas.period_range("2023-11", periods=2, freq="M")})
        self.db.register("t", pyarrow.table(frame))
        self.assertRaisesRegex(kiln.Error, "month.*periods", self.db.sql, "FROM t")

    def test_a_dict_holds_columns(self) -> None:
        for values in ({0: 7, 1: 8}, "ab", {7, 8}, 7, [NOON, 7]):
            with self.subTest(values), self.assertRaisesRegex(kiln.InputError, "values of odd"):
                self.db.register("t", {"odd": values})


@needs("numpy", "pandas", "polars")
class ResultValuesTest(ConnectionTest):
    def assert_everywhere(self, result: kiln.Result, expected: Any) -> None:
        self.assertEqual([value for (value,) in result], expected)
        self.assertEqual([None if pandas.isna(x) else x for x in result.pandas().x], expected)
        self.assertEqual(result.polars()["x"].to_list(), expected)

    def test_durations(self) -> None:
        self.db.sql("CREATE TABLE t (x INTERVAL)")
        self.db.sql("INSERT INTO t VALUES ('1 month -2 days 3 us'), (NULL), ('-36 hours')")
        spans = [datetime.timedelta(28, 0, 3), None, datetime.timedelta(hours=-36)]
        for executor in ("native", "duckdb"):
            result = self.db.sql("FROM t", executor=executor)
            self.assert_everywhere(result, spans)
            self.assertEqual(result.pandas().x.dtype, "timedelta64[us]")
            self.assertEqual(result.arrow()[0][0].as_py(), (1, -2, 3000))
        self.assertEqual(self.db.sql("FROM t LIMIT 0").polars()["x"].dtype, polars.Duration("us"))

    def test_a_duration_too_long_for_arrow(self) -> None:
        query = "SELECT to_hours(i * 4000000) AS x FROM range(-1, 1) r(i)"
        result = self.db.sql(query)
        self.assert_everywhere(result, [datetime.timedelta(hours=h) for h in (-4_000_000, 0)])
        self.assertRaisesRegex(kiln.ExecutionError, "column x", result.arrow)
        self.assertIn("-166667 days", repr(result))

    def test_the_time_zone(self) -> None:
        self.db.sql("CREATE TABLE t AS SELECT TIMESTAMPTZ '2023-05-06 12:00:00Z' AS x")
        for zone, shown in (("Asia/Kolkata", "17:30:00+05:30"), ("PST", "12:00:00+00:00")):
            self.db.sql(f"SET TimeZone = '{zone}'")
            for executor in ("native", "duckdb"):
                result = self.db.sql("FROM t", executor=executor)
                for value in (
                    result.fetchall()[0][0],
                    result.pandas().x[0],
                    result.polars()["x"][0],
                ):
                    self.assertEqual(str(value), f"2023-05-06 {shown}")

    def test_nested_durations_and_uuids(self) -> None:
        result = self.db.sql(
            f"""SELECT key, [key, NULL] AS keys, [{{'d': d}}, NULL] AS spans, [d]::INTERVAL[1]
                FROM (SELECT UUID '{KEY}' AS key, INTERVAL 2 DAYS AS d)"""
        )
        span = datetime.timedelta(2)
        spans = [{"d": span}, None]
        self.assertEqual(result.fetchall(), [(KEY, [KEY, None], spans, (span,))])
        self.assertEqual(result.polars().rows(), [(str(KEY), [str(KEY), None], spans, [span])])
        self.assertEqual(result.pandas().iloc[0, :2].tolist(), [KEY, [KEY, None]])
        others = self.db.sql("SELECT MAP {1: d}, union_value(d := d) FROM (SELECT to_days(2) d)")
        self.assertEqual(others.fetchall(), [({1: span}, span)])

    def test_types_that_arrow_lacks(self) -> None:
        for sql, value in (
            (f"{2**128 - 1}::UHUGEINT", 2**128 - 1),
            ("TIMETZ '08:15:00-03:30'", datetime.time(8, 15, tzinfo=WEST)),
            ("'0010110011'::BIT", "0010110011"),
            ("(-70000)::BIGNUM", "-70000"),
            ("70000::BIGNUM", "70000"),
            ("'[1]'::JSON", "[1]"),
        ):
            with self.subTest(sql):
                result = self.db.sql(f"SELECT {sql} AS x")
                self.assertEqual(result.fetchall(), [(value,)])
                self.assertEqual(result.pandas().x[0], value)
                self.assertEqual(result.polars()["x"][0], str(value))

    def test_nothing_is_rounded(self) -> None:
        nested = self.db.sql(f"SELECT [{2**62 + 1}, NULL] AS x").pandas().x[0]
        self.assertEqual(list(nested), [2**62 + 1, None])
        moment = self.db.sql("SELECT {'t': TIMESTAMP_NS '1970-01-01 00:00:00.000000009'} AS x")
        self.assertEqual(moment.pandas().x[0], {"t": pandas.Timestamp(9)})
        late = self.db.sql("SELECT TIME '24:00:00' AS late")
        for convert in (late.fetchall, late.pandas, late.polars):
            self.assertRaisesRegex(kiln.ExecutionError, "column late", convert)
        result = self.db.sql("SELECT TIME_NS '01:02:03.000000004' AS fine")
        self.assertRaisesRegex(kiln.ExecutionError, "column fine", result.fetchall)

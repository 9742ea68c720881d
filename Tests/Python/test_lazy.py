"""Tables of which a query reads only its columns."""

import kiln
from harness import ConnectionTest, needs


@needs("polars")
class LazyFrameTest(ConnectionTest):
    def test_only_the_columns_in_use_are_computed(self):
        import polars

        failing = polars.col("name").cast(polars.Int64).alias("bad")
        lazy = polars.LazyFrame({"^a.*$": [1, 2], "name": ["x", "y"]}).with_columns(failing)
        self.db.register("t", lazy)
        self.assert_both('SELECT name, "^a.*$" FROM t', [("x", 1), ("y", 2)])
        self.assert_both("SELECT count(*) FROM t", [(2,)])
        self.assertEqual(self.db.sql("SELECT max(name) FROM lazy").fetchall(), [("y",)])
        for executor in ("native", "duckdb"):
            with self.assertRaisesRegex(kiln.InputError, "conversion from `str`") as caught:
                self.db.sql("SELECT bad FROM t", executor=executor)
            self.assertNotIn("Traceback", str(caught.exception))
        with self.assertRaisesRegex(kiln.InputError, "LazyFrame cannot be read.*nothing"):
            self.db.register("t", lazy.select("nothing"))

    def test_rows_stay_whole_though_their_order_changes(self):
        import polars

        frame = polars.LazyFrame({"a": range(500), "b": range(500)})
        self.db.register("t", frame.sort(polars.col("a").shuffle()))
        self.assert_both("SELECT sum(a) FROM t", [(124750,)])
        self.assert_both("SELECT count(*) FROM t WHERE a = b", [(500,)])
        self.assert_both("SELECT sum((x.a = y.b)::INT) FROM t x JOIN t y USING (a)", [(500,)])

    def test_it_has_the_types_of_its_data_frame(self):
        import polars

        columns = {
            "e": polars.Series(["L", "S"], dtype=polars.Enum(["S", "M", "L"])),
            "c": polars.Series(["y", None], dtype=polars.Categorical),
            "t": polars.Series([1000, None], dtype=polars.Time),
            "n": [None, None],
            "s": [{"l": ["a"]}, None],
            "d": polars.Series([1, 2], dtype=polars.Duration("ms")),
        }
        for extra in ({}, {"big": polars.Series([2**100, 1], dtype=polars.Int128)}):
            frame = polars.DataFrame({**columns, **extra})
            self.db.register("eager", frame).register("t", frame.lazy())
            expected, found = (self.db.sql(f"FROM {name} ORDER BY e") for name in ("eager", "t"))
            self.assertEqual((found.types, found.fetchall()), (expected.types, expected.fetchall()))
            self.assert_both("SELECT e, c FROM t ORDER BY e", [("S", None), ("L", "y")])
        self.db.register("t", polars.LazyFrame(columns).head(0))
        self.assert_both("SELECT e FROM t", [])


@needs("pandas")
class LongFrameTest(ConnectionTest):
    def test_its_text_in_objects_is_converted_by_the_query_that_uses_it(self):
        import pandas

        texts = pandas.Series([None, "a", float("nan"), "é"] * 5000, dtype=object)
        sizes = pandas.Categorical(["S", "L"] * 10000, ["S", "L"], ordered=True)
        frame = pandas.DataFrame({"s": texts, "odd": texts.fillna(5), "size": sizes, "z": 1j})
        frame = frame.rename_axis("id")
        self.db.register("whole", frame)
        for executor in ("auto", "duckdb"):
            found = self.db.sql("SELECT * EXCLUDE (odd, z) FROM frame", executor=executor)
            expected = self.db.sql("SELECT * EXCLUDE (odd, z) FROM whole", executor=executor)
            self.assertEqual((found.types, found.fetchall()), (expected.types, expected.fetchall()))
            for query, message in (("odd", "odd.*mixes"), ("z", "z.*numpy type")):
                with self.assertRaisesRegex(kiln.Error, message):
                    self.db.sql(f"SELECT {query} FROM frame", executor=executor)
        self.assertEqual(frame.s.tolist()[1], "a")


class DatasetTest(ConnectionTest):
    def test_each_query_reads_its_columns_anew(self):
        import pyarrow.dataset
        import pyarrow.parquet

        path = self.folder / "day=3/a.parquet"
        path.parent.mkdir()
        pyarrow.parquet.write_table(pyarrow.table({"a": [1, 2], "b": [3, 4]}), path)
        files = pyarrow.dataset.dataset(self.folder, partitioning="hive")
        self.db.register("t", files)
        self.assert_both("SELECT day, sum(b) FROM t GROUP BY day", [(3, 7)])

        data = bytearray(path.read_bytes())
        start = pyarrow.parquet.read_metadata(path).row_group(0).column(1).dictionary_page_offset
        data[start : start + 20] = b"\xff" * 20
        path.write_bytes(data)
        self.assert_both("SELECT sum(a) FROM t", [(3,)])
        self.assertRaises(kiln.InputError, self.db.sql, "SELECT day, sum(b) FROM t GROUP BY day")
        scanner = files.scanner(columns=["a"], filter=pyarrow.dataset.field("a") > 1)  # noqa: F841
        self.assertEqual(self.db.sql("FROM scanner").fetchall(), [(2,)])

    def test_ordered_categories(self):
        import pyarrow.dataset

        sizes = pyarrow.DictionaryArray.from_arrays([1, 0], ["S", "L"], ordered=True)
        self.db.register("t", pyarrow.dataset.dataset(pyarrow.table({"size": sizes})))
        self.assert_both("FROM t ORDER BY size", [("S",), ("L",)])

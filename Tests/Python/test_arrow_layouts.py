"""Random nested and sliced Arrow arrays survive a query, a fallback and a copy."""

import contextlib
import os
from typing import Any

import kiln
import pyarrow as pa
from harness import ConnectionTest, needs

with contextlib.suppress(ImportError):
    import numpy as np

ROWS = 300_123
SEED = int(os.environ.get("KILN_TEST_SEED", "1"))
WORDS = ["", "é", "twelve bytes", "just past twelve", "a string of a good many more bytes"]


class Generator:
    """Each array, at any depth, is a slice of a longer one, and most have NULLs."""

    LEAVES = ("int8", "int64", "double", "bool", "date32", "string", "large_string", "string_view")
    NESTED = ("struct", "list", "list_view", "fixed_list", "map", "sparse", "dense")
    ENCODED = ("dictionary", "runs")

    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)

    def pick(self, choices: Any) -> Any:
        return choices[self.random.integers(len(choices))]

    def absent(self, rows: Any) -> Any:
        return self.random.random(rows) < self.pick([0, 0.02, 0.4])

    def any(self, rows: Any, depth: int) -> Any:
        kinds = self.NESTED + self.ENCODED if depth > 0 else (*self.LEAVES, "binary_view", "null")
        return self.of(self.pick(kinds), rows, depth)

    def of(self, kind: str, rows: Any, depth: int) -> Any:
        skip = int(self.random.integers(20))
        count = rows + skip + 3
        if kind in self.NESTED + self.ENCODED:
            array = getattr(self, kind)(count, lambda rows: self.any(int(rows), depth - 1))
        else:
            array = self.leaf(kind, count)
        return array.slice(skip, rows)

    def leaf(self, kind: str, rows: Any) -> Any:
        if kind == "null":
            return pa.nulls(rows)
        numbers = self.random.integers(-100, 100, rows, dtype="int32")
        if "string" in kind or "binary" in kind:
            words = pa.array([f"{word}{i or ''}" for word in WORDS for i in range(40)])
            return words.take(pa.array(numbers + 100, mask=self.absent(rows))).cast(kind)
        return pa.array(numbers % 2 if kind == "bool" else numbers, mask=self.absent(rows)).cast(
            kind
        )

    def offsets(self, rows: Any) -> Any:
        return np.cumsum(self.random.integers(0, 3, rows + 1), dtype="int32")

    def struct(self, rows: Any, child: Any) -> Any:
        mask = pa.array(self.absent(rows))
        return pa.StructArray.from_arrays([child(rows), child(rows)], ["a", "b"], mask=mask)

    def list(self, rows: Any, child: Any) -> Any:
        offsets, maker = self.offsets(rows), self.pick([pa.ListArray, pa.LargeListArray])
        return maker.from_arrays(offsets, child(offsets[-1]), mask=pa.array(self.absent(rows)))

    def list_view(self, rows: Any, child: Any) -> Any:
        starts, sizes = self.random.integers(0, 5000, rows), self.random.integers(0, 3, rows)
        maker = self.pick([pa.ListViewArray, pa.LargeListViewArray])
        return maker.from_arrays(starts, sizes, child(5002), mask=pa.array(self.absent(rows)))

    def fixed_list(self, rows: Any, child: Any) -> Any:
        return pa.FixedSizeListArray.from_arrays(
            child(2 * rows), 2, mask=pa.array(self.absent(rows))
        )

    def map(self, rows: Any, child: Any) -> Any:
        offsets = self.offsets(rows)
        keys, mask = pa.array(np.arange(offsets[-1])), pa.array(self.absent(rows))
        return pa.MapArray.from_arrays(offsets, keys, child(len(keys)), mask=mask)

    def sparse(self, rows: Any, child: Any) -> Any:
        tags = pa.array(self.random.choice([5, 2], rows), pa.int8())
        return pa.UnionArray.from_sparse(tags, [child(rows), child(rows)], ["a", "b"], [5, 2])

    def dense(self, rows: Any, child: Any) -> Any:
        tags = self.random.integers(0, 2, rows, dtype="int8")
        places = np.where(tags, np.cumsum(tags), np.cumsum(1 - tags)).astype("int32") - 1
        members = [child(rows - tags.sum()), child(tags.sum())]
        return pa.UnionArray.from_dense(pa.array(tags), pa.array(places), members, ["a", "b"])

    def dictionary(self, rows: Any, child: Any) -> Any:
        width = self.pick(["int8", "uint8", "int32", "uint64"])
        indices = pa.array(self.random.integers(0, 100, rows), width, mask=self.absent(rows))
        return pa.DictionaryArray.from_arrays(indices, child(100))

    def runs(self, rows: Any, child: Any) -> Any:
        ends = np.unique(np.append(self.random.integers(1, rows + 1, rows // 9), rows))
        values = child(len(ends))
        while pa.types.is_run_end_encoded(values.type):  # Arrow forbids runs of runs.
            values = child(len(ends))
        return pa.RunEndEncodedArray.from_arrays(pa.array(ends, self.pick(["i4", "i8"])), values)


def through(rows: Any, table: Any) -> Any:
    """Looks up each row that is not -1."""
    return np.where(rows < 0, -1, np.append(np.asarray(table, "int64"), -1)[rows])


def flattened(array: Any, rows: Any) -> Any:
    """The values at `rows`, where -1 is a NULL, as flat arrays that do not depend on the layout."""
    kind = array.type
    if pa.types.is_dictionary(kind):
        entries = through(rows, array.indices.cast("int64").fill_null(-1))
        return flattened(array.dictionary, entries)
    if pa.types.is_run_end_encoded(kind):
        runs = np.searchsorted(array.run_ends, array.offset + np.arange(len(array)), "right")
        return flattened(array.values, through(rows, runs))
    if pa.types.is_union(kind):
        shown = slice(array.offset, array.offset + len(array))
        tags = through(rows, np.frombuffer(array.buffers()[1], "int8")[shown])
        if kind.mode == "dense":
            rows = through(rows, np.frombuffer(array.buffers()[2], "int32")[shown])
        return [
            part
            for member, tag in enumerate(kind.type_codes)
            for part in flattened(array.field(member), np.where(tags == tag, rows, -1))
        ]
    if kind.num_fields == 0:
        plain = {"string_view": "string", "binary_view": "binary", "large_string": "string"}
        values = array.cast({**plain, "null": "int32"}.get(str(kind), kind))
        return [values.take(pa.array(rows, mask=rows < 0))]

    rows = np.where(through(rows, array.is_valid().cast("int8")) == 1, rows, -1)
    if pa.types.is_struct(kind):
        members = (flattened(array.field(i), rows) for i in range(kind.num_fields))
        return [pa.array(rows < 0), *(part for member in members for part in member)]
    if pa.types.is_fixed_size_list(kind):
        offsets = (array.offset + np.arange(len(array) + 1)) * kind.list_size
    else:
        offsets = np.asarray(array.offsets)
    sizes = through(rows, array.sizes if hasattr(array, "sizes") else np.diff(offsets))
    counts = sizes.clip(0)
    shifts = through(rows, offsets) - (np.cumsum(counts) - counts)
    elements = np.repeat(shifts, counts) + np.arange(counts.sum())
    return [pa.array(sizes), *flattened(array.values, elements)]


def contents(column: Any) -> Any:
    parts = (flattened(chunk, np.arange(len(chunk))) for chunk in column.chunks)
    return [pa.chunked_array(same) for same in zip(*parts, strict=True)]


@needs("numpy")
class LayoutsTest(ConnectionTest):
    def check(self, arrays: Any, first_executor: Any) -> None:
        whole = pa.table(arrays)
        table = pa.concat_tables([whole.slice(0, 1001), whole.slice(1001)])
        expected = [contents(column) for column in whole.columns]
        self.db.register("t", table)
        self.db.sql("CREATE OR REPLACE TABLE copied AS FROM t")
        ways: list[tuple[str, Any]] = [("t", first_executor), ("t", "duckdb"), ("copied", "auto")]
        for name, executor in ways:
            result = self.db.sql(f"FROM {name}", executor=executor).arrow()
            for field, column, right in zip(table.schema, result.columns, expected, strict=True):
                self.assertTrue(contents(column) == right, f"{field} of {name}, by {executor}")

    def test_flat_columns(self) -> None:
        make = Generator(SEED)
        arrays = {kind: make.of(kind, ROWS, 0) for kind in make.LEAVES}
        for kind in make.LEAVES:
            coded = make.dictionary(ROWS + 5, lambda rows, kind=kind: make.of(kind, rows, 0))
            arrays[f"coded_{kind}"] = coded.slice(5)
        self.check(arrays, "native")

    def test_nested_columns(self) -> None:
        make = Generator(SEED)
        for kind in make.NESTED + make.ENCODED:
            with self.subTest(kind):
                self.check({kind: make.of(kind, ROWS, 2)}, "auto")

    def test_deeper_columns_of_fewer_rows(self) -> None:
        make = Generator(SEED)
        self.check({f"c{i}": make.any(5000, 3) for i in range(30)}, "auto")

    def test_a_device_array_is_copied(self) -> None:
        make = Generator(SEED)
        columns = [make.any(500, i % 4) for i in range(40)]
        rows = pa.StructArray.from_arrays(columns, [f"c{i}" for i in range(40)]).slice(11, 470)
        exporter = type("Exporter", (), {"__arrow_c_device_array__": rows.__arrow_c_device_array__})
        self.db.register("t", exporter())
        for column, right in zip(self.db.sql("FROM t").arrow().columns, columns, strict=True):
            self.assertTrue(
                contents(column) == contents(pa.chunked_array([right[11:481]])), right.type
            )

    def test_each_string_is_checked_for_utf8_by_itself(self) -> None:
        def read(pieces: Any) -> Any:
            self.db.register("t", pa.table({"s": pa.array(pieces, "binary").view("string")}))
            return self.db.sql("FROM t", executor="duckdb").fetchall()

        words = [*WORDS, None, "é" * 6, "é" * 7]
        self.assertEqual(read([w and w.encode() for w in words]), [(w,) for w in words])
        first, second = (bytes([byte]) for byte in "é".encode())
        for pieces in [[first, second], [first, b"", None, second], [b"a", first], [second, b"a"]]:
            with self.assertRaisesRegex(kiln.InputError, '"s": a string is not valid UTF-8'):
                read(pieces)

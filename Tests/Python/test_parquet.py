"""Kiln's own reader of Parquet, on files that pyarrow and DuckDB write."""

import datetime
import itertools
import random
from decimal import Decimal
from typing import Any

import kiln
import pyarrow
import pyarrow.parquet
from harness import ConnectionTest, edit_footer


def sample(rows: int, null_share: float) -> Any:
    """Every type that Kiln decodes, with many values and with few."""
    generator = random.Random(rows)

    def integers(low: int, high: int) -> list[int]:
        return [low, high - 1, *(generator.randrange(low, high) for _ in range(rows - 2))]

    def decimals(digits: int) -> list[Decimal]:
        return [Decimal(f"{n}e-2") for n in integers(1 - 10**digits, 10**digits)]

    columns: list[tuple[Any, list[Any]]] = [
        *((f"int{n}", integers(-(2 ** (n - 1)), 2 ** (n - 1))) for n in (8, 16, 32, 64)),
        *((f"uint{n}", integers(0, 2**n)) for n in (8, 16, 32, 64)),
        *((pyarrow.decimal128(n, 2), decimals(n)) for n in (4, 9, 15, 18, 19, 38)),
        *((pyarrow.timestamp(unit), integers(0, 2**55)) for unit in ("us", "ns")),
        (pyarrow.timestamp("us", "UTC"), integers(0, 2**55)),
        ("date32", integers(-(10**5), 10**5)),
        ("bool", [n == 0 for n in integers(0, 3)]),
        ("int64", [n // 100 for n in range(rows)]),
        ("int32", [7] * rows),
        ("float", [n / 8 for n in integers(-999, 999)]),
        ("double", [n / 7 for n in integers(-(2**60), 2**60)]),
        ("string", ["é" * n for n in integers(0, 40)]),
        ("string", [str(n) * (n % 5) for n in integers(0, 10**12)]),
    ]
    fields: list[Any] = []
    arrays = []
    for kind, values in columns:
        fields.append(pyarrow.field(f"c{len(fields)}", kind, nullable=null_share > 0))
        kept = [None if generator.random() < null_share else value for value in values]
        arrays.append(pyarrow.array(kept, kind))
    return pyarrow.table(arrays, schema=pyarrow.schema(fields))


class ParquetTest(ConnectionTest):
    def write(self, table: Any, name: str = "t.parquet", **options: Any) -> str:
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        pyarrow.parquet.write_table(table, path, **options)
        return str(path)

    def assert_as_duckdb(self, query: str) -> None:
        native = self.db.sql(query, executor="native").arrow()
        expected = self.db.sql(query, executor="duckdb").arrow()
        self.assertEqual(native.num_rows, expected.num_rows)
        for name in native.column_names:
            self.assertTrue(native[name].cast(expected[name].type).equals(expected[name]), name)

    def test_every_layout_of_pages(self) -> None:
        codecs = itertools.cycle(["snappy", "zstd", "none", "gzip", "lz4"])
        for null_share in (0, 1e-9, 0.3, 1):
            table = sample(3000, null_share)
            for version, dictionary in itertools.product(("1.0", "2.0"), (True, False)):
                self.write(
                    table,
                    f"{null_share}-{version}-{dictionary}.parquet",
                    compression=next(codecs),
                    data_page_version=version,
                    use_dictionary=dictionary,
                    store_decimal_as_integer=dictionary == (version == "1.0"),
                    dictionary_pagesize_limit=2000,  # So that chunks go on without one.
                    data_page_size=1000,
                    write_batch_size=333,
                    row_group_size=1700,
                )
        self.assert_as_duckdb(f"FROM '{self.folder}/*.parquet'")

    def test_codes_of_every_width(self) -> None:
        rows = 2**17 + 3
        columns = {f"c{bits}": [i * 7919 % 2**bits for i in range(rows)] for bits in range(19)}
        path = self.write(pyarrow.table(columns), dictionary_pagesize_limit=2**24)
        read = self.db.sql(f"FROM '{path}'", executor="native").arrow()
        self.assertTrue(read.to_pydict() == columns)

    def test_deltas_and_split_bytes(self) -> None:
        choices = {
            "INT32": ("DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"),
            "INT64": ("DELTA_BINARY_PACKED", "BYTE_STREAM_SPLIT"),
            "FLOAT": ("BYTE_STREAM_SPLIT",) * 2,
            "DOUBLE": ("BYTE_STREAM_SPLIT",) * 2,
            "BYTE_ARRAY": ("DELTA_LENGTH_BYTE_ARRAY", "DELTA_BYTE_ARRAY"),
            "FIXED_LEN_BYTE_ARRAY": ("DELTA_BYTE_ARRAY", "BYTE_STREAM_SPLIT"),
            "BOOLEAN": ("PLAIN", "RLE"),
        }
        tables = []
        for null_share, choice in itertools.product((0, 0.3, 0.999), (0, 1)):
            tables.append(sample(1500, null_share))
            tables[-1] = tables[-1].cast(sample(2, 1).schema)
            schema = pyarrow.parquet.ParquetFile(self.write(tables[-1], "plain.pq")).schema
            self.write(
                tables[-1],
                f"{len(tables)}.parquet",
                use_dictionary=False,
                column_encoding={leaf.name: choices[leaf.physical_type][choice] for leaf in schema},
                data_page_version=("1.0", "2.0")[choice],
                max_rows_per_page=(1025, 129)[choice],
            )
        expected = pyarrow.concat_tables(tables)
        read = self.db.sql(f"FROM '{self.folder}/*.parquet'", executor="native").arrow()
        for name in expected.column_names:
            self.assertTrue(read[name].cast(expected[name].type).equals(expected[name]), name)

    def test_int96_timestamps(self) -> None:
        nanos = [0, 1999, -1, -86_400 * 10**9 - 1001, None, 1_700_000_000_123_456_789] * 9
        table = pyarrow.table({"t": pyarrow.array(nanos, pyarrow.timestamp("ns"))})
        expected = [(None if n is None else n // 1000,) for n in nanos]
        for dictionary in (True, False):
            path = self.write(
                table, use_deprecated_int96_timestamps=True, use_dictionary=dictionary
            )
            self.assert_both(f"SELECT epoch_us(t) FROM '{path}'", expected)

    def test_a_footers_bounds_only_suggest_the_encoding(self) -> None:
        """The step of the first group fails in the second, and its greatest value is denied."""
        values = [*range(1000, 9000, 40), None, *range(5000, 5199), 123_456_789]
        for dictionary, claimed in itertools.product((True, False), (9000, 123_456_789, 2**40)):
            table = pyarrow.table({"v": values})
            path = self.folder / f"{dictionary}-{claimed}.parquet"
            self.write(table, path.name, use_dictionary=dictionary, row_group_size=201)
            edit_footer(str(path), *(n.to_bytes(8, "little") for n in (123_456_789, claimed)))
            read = self.db.sql(f"FROM '{path}'", executor="native").arrow()
            self.assertEqual(read["v"].to_pylist(), values)

    def test_strings_may_outgrow_their_pages(self) -> None:
        """Later groups are all NULL, or have a dictionary that expands, or do not fit the guess."""
        unique = [f"{i:x}" * (i % 7) if i % 11 else None for i in range(70_000)]
        for repeated in ("", "abc", "long " * 50):
            texts = [*unique, *[None] * 70_000, *[repeated] * 70_000, *unique]
            table = pyarrow.table({"s": texts})
            path = self.folder / str(len(repeated))
            for i in range(4):
                self.write(
                    table.slice(70_000 * i, 70_000),
                    f"{path.name}/{i}.parquet",
                    use_dictionary=i == 2,
                )
            read = self.db.sql(f"FROM '{path}/*.parquet'", executor="native").arrow()
            self.assertTrue(read["s"].cast("string").equals(table["s"]), len(repeated))

    def test_strings_around_a_group_that_was_read_before(self) -> None:
        texts = [f"text {i * 7919}" for i in range(60_000)]
        table = pyarrow.table({"k": range(len(texts)), "s": texts})
        for group in range(3):
            path = self.write(
                table, f"{group}.parquet", use_dictionary=False, row_group_size=20_000
            )
            row = 20_000 * group + 5
            self.assert_both(f"SELECT s FROM '{path}' WHERE k = {row}", [(texts[row],)])
            read = self.db.sql(f"SELECT s FROM '{path}'", executor="native").arrow()
            self.assertTrue(read["s"].to_pylist() == texts, group)

    def test_pages_and_dictionaries_longer_than_a_segment(self) -> None:
        generator = random.Random(1)
        words = ["slyly", "a", "ironic", "é", "x" * 70, "deposits"]
        few = sample(700, 0.2)
        table = few.take([generator.randrange(len(few)) for _ in range(150_000)])
        texts = (" ".join(generator.choices(words, k=i % 12)) or None for i in range(len(table)))
        table = table.append_column("text", pyarrow.array(texts))
        table = table.append_column("k", pyarrow.array(range(0, 3 * len(table), 3)))
        for dictionary in (True, False):
            path = self.write(
                table,
                f"{dictionary}.parquet",
                use_dictionary=dictionary,
                dictionary_pagesize_limit=2**24,
                data_page_size=2**24,
                max_rows_per_page=100_001,
            )
            self.assert_as_duckdb(f"FROM '{path}' LIMIT 9 OFFSET 16000")
            self.assert_as_duckdb(f"FROM '{path}'")

    def test_duckdbs_own_files(self) -> None:
        self.db.register("rows", sample(5000, 0.1))
        for version in ("v1", "v2"):
            path = self.folder / f"{version}.parquet"
            self.db.sql(f"COPY rows TO '{path}' (PARQUET_VERSION {version}, ROW_GROUP_SIZE 2048)")
            self.assert_as_duckdb(f"FROM '{path}'")

    def test_duckdb_reads_what_kiln_does_not(self) -> None:
        rows = 150_000
        table = pyarrow.table(
            {
                "nested": [{"a": 1, "b": [2]}] * rows,
                "i": range(rows),
                "brotli": range(rows),
                "millis": pyarrow.array(range(rows), pyarrow.timestamp("ms")),
                "year": [1] * rows,
            }
        )
        options = {"use_dictionary": False, "row_group_size": 40_000}
        self.write(table, "year=5/a.parquet", compression={"brotli": "brotli"}, **options)
        narrow = table.set_column(1, "I", table["i"].cast("int32"))
        self.write(narrow.select([4, 3, 2, 1, 0]), "year=6/b.parquet", compression="lz4", **options)
        for column in ("i", "brotli", "millis", "year"):
            self.assert_as_duckdb(
                f"SELECT {column} FROM '{self.folder}/*/*.parquet' WHERE i > 90000"
            )

    def test_only_the_row_groups_that_may_match_are_read(self) -> None:
        day = datetime.date(2024, 1, 1)
        keys = range(1000)
        table = {
            "k": keys,
            "u": pyarrow.array([2**63 - 500 + k for k in keys], "uint64"),
            "price": [Decimal(k - 500) / 4 for k in keys],
            "day": [day + datetime.timedelta(k) for k in keys],
            "name": [f"{'aé'[k // 500]}{k:03}" for k in keys],
        }
        path = self.write(pyarrow.table(table), row_group_size=100)
        # With this group's pages destroyed, only a query that needs them can fail.
        chunk = pyarrow.parquet.read_metadata(path).row_group(3).column(0)
        with open(path, "r+b") as file:
            file.seek(chunk.dictionary_page_offset)
            file.write(b"\xff" * chunk.total_compressed_size)

        for condition, wanted in (
            ("k < 300", keys[:300]),
            ("k <= 100", keys[:101]),
            ("k >= 899", keys[899:]),
            ("k IN (5, 499, 900) OR k = 7", [5, 7, 499, 900]),
            ("k > 5000", []),
            (f"u BETWEEN {2**63 - 1} AND {2**63}", [499, 500]),
            ("price < -100", keys[:100]),
            ("day = '2024-01-03'", [2]),
            ("name > 'z'", keys[500:]),
        ):
            with self.subTest(condition), kiln.connect(target="cpu") as db:
                rows = db.sql(f"SELECT k FROM '{path}' WHERE {condition}", executor="native")
                self.assertEqual([k for (k,) in rows], list(wanted))
        both = f"SELECT count(*) FROM '{path}' a, '{path}' b WHERE a.k < 2 AND b.k >= 997"
        self.assertEqual(self.db.sql(both, executor="native").fetchall(), [(6,)])
        with self.assertRaisesRegex(kiln.InputError, "Cannot read .*t.parquet"):
            self.db.sql(f"SELECT k FROM '{path}' WHERE k <= 300")

    def test_later_queries_see_the_groups_that_earlier_ones_skipped(self) -> None:
        self.db.register("t", self.write(pyarrow.table({"k": range(1000)}), row_group_size=100))
        for low, high in ((0, 99), (50, 60), (50, 150), (400, 999), (0, 999), (990, 995)):
            query = "SELECT count(*), min(k) FROM t WHERE k BETWEEN ? AND ?"
            self.assert_both(query, [(high - low + 1, low)], [low, high])

    def test_damage_is_an_error_and_never_a_crash(self) -> None:
        table = sample(200, 0.2).select(["c3", "c13", "c18", "c23", "c24"])
        path = self.folder / "t.parquet"
        generator, failures = random.Random(1), 0
        for version, codec in (("1.0", "none"), ("2.0", "none"), ("1.0", "snappy")):
            self.write(table, compression=codec, data_page_version=version)
            original = path.read_bytes()
            footer = int.from_bytes(original[-8:-4], "little")
            for _ in range(15):
                data = bytearray(original)
                for _ in range(10):
                    data[generator.randrange(4, len(data) - footer - 8)] = generator.randrange(256)
                path.write_bytes(data)
                try:
                    self.assertEqual(len(self.db.sql(f"FROM '{path}'", executor="native")), 200)
                except kiln.InputError:
                    failures += 1
        self.assertGreater(failures, 0)

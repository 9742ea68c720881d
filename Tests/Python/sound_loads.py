"""Input that kernels must load by themselves. `test_device_loads` runs this."""

import itertools
import random
from decimal import Decimal
from typing import Any

import kiln
import pyarrow
import pyarrow.parquet
from harness import ConnectionTest

CODECS = ("none", "snappy", "zstd", "gzip", "lz4")
WORDS = ["the", "kiln", "fires", "é", "日本語", "🙂", "", "a" * 70, "carefully", "slyly"]


def sample(rows: int, null_share: float) -> Any:
    draw = random.Random(rows)

    def some(low: int, high: int) -> list[int]:
        return [low, high - 1, *(draw.randrange(low, high) for _ in range(rows - 2))]

    columns: dict[str, tuple[Any, list[Any]]] = {
        "int8": ("int8", some(-128, 128)),
        "uint32": ("uint32", some(0, 2**32)),
        "int64": ("int64", some(-(2**63), 2**63)),
        "uint64": ("uint64", some(0, 2**63)),
        "stepped": ("int64", [n * 300 - 7 for n in some(-99, 99)]),
        "runs": ("int32", [n // 100 for n in range(rows)]),
        "key": ("int64", [3 * n + n % 2 for n in range(rows)]),
        "same": ("int32", [7] * rows),
        "flag": ("bool", [n == 0 for n in some(0, 3)]),
        "day": ("date32", some(-(10**5), 10**5)),
        "moment": (pyarrow.timestamp("ms"), some(0, 2**42)),
        "price": (pyarrow.decimal128(9, 2), [Decimal(n) / 100 for n in some(-(10**8), 10**8)]),
        "wide": (pyarrow.decimal128(38, 0), [Decimal(n) for n in some(-(2**63), 2**63)]),
        "float": ("float", [n / 8 for n in some(-999, 999)]),
        "double": ("double", [n / 7 for n in some(-(2**60), 2**60)]),
        "word": ("string", [draw.choice(WORDS) for _ in range(rows)]),
        "text": (
            "string",
            [" ".join(draw.choices(WORDS, k=n % 9)) + str(n) for n in some(0, 10**9)],
        ),
    }
    arrays = [
        pyarrow.array([None if draw.random() < null_share else x for x in values], kind)
        for kind, values in columns.values()
    ]
    fields = [
        pyarrow.field(n, a.type, null_share > 0) for n, a in zip(columns, arrays, strict=True)
    ]
    return pyarrow.table(arrays, schema=pyarrow.schema(fields))


class SoundLoadTest(ConnectionTest):
    files = itertools.count()

    def write(self, table: Any, **options: Any) -> str:
        path = self.folder / f"{next(self.files)}.parquet"
        pyarrow.parquet.write_table(table, path, **options)
        return f"'{path}'"

    def assert_rows(self, source: str, table: Any) -> None:
        rows = self.db.sql(f"FROM {source}", executor="native").arrow()
        for name in table.column_names:
            self.assertTrue(rows[name].cast(table[name].type).equals(table[name]), name)

    def assert_as_duckdb(self, query: str) -> None:
        self.assert_both(query, self.db.sql(query, executor="duckdb").fetchall())

    def test_a_column_that_kernels_cannot_load_is_noticed(self) -> None:
        with self.assertRaisesRegex(kiln.ExecutionError, "left to the host"):
            self.db.sql(f"FROM {self.write(pyarrow.table({'n': [Decimal(2**64)]}))}")

    def test_codecs_page_versions_and_nulls(self) -> None:
        tables = [sample(3000, share) for share in (0, 0.3, 1)]
        cases = itertools.product(CODECS, ("1.0", "2.0"), (True, False))
        for (codec, version, codes), table in zip(cases, itertools.cycle(tables), strict=False):
            with self.subTest(codec=codec, version=version, codes=codes):
                path = self.write(
                    table,
                    compression=codec,
                    data_page_version=version,
                    use_dictionary=codes,
                    dictionary_pagesize_limit=4000,
                    write_batch_size=333,
                    data_page_size=3000,
                    row_group_size=1777,
                    write_page_checksum=True,
                    write_statistics=codes,
                )
                self.assert_rows(path, table)

    def test_long_pages_at_each_level_of_compression(self) -> None:
        draw = random.Random(1)
        texts = ["x" * 200_000, "ab" * 70_000, *(draw.randbytes(20_000).hex() for _ in range(4))]
        table = sample(30_000, 0).select(["runs", "key", "double", "float", "text"])
        table = table.append_column("long", pyarrow.array(texts + [""] * (30_000 - len(texts))))
        levels = {"zstd": (-5, 1, 3, 19), "gzip": (1, 9), "lz4": (1, 9), "snappy": (None,)}
        for codec, level in ((c, level) for c, some in levels.items() for level in some):
            with self.subTest(codec=codec, level=level):
                options = {"compression_level": level, "data_page_size": 1 << 22}
                path = self.write(table, compression=codec, use_dictionary=False, **options)
                self.assert_rows(path, table)

    def test_encodings(self) -> None:
        integers = ["int8", "uint32", "int64", "uint64", "stepped", "runs", "same", "day", "moment"]
        choices = {
            "DELTA_BINARY_PACKED": integers,
            "BYTE_STREAM_SPLIT": [*integers, "float", "double", "price", "wide"],
            "DELTA_LENGTH_BYTE_ARRAY": ["word", "text"],
            "DELTA_BYTE_ARRAY": ["word", "text", "price", "wide"],
            "RLE": ["flag"],
        }
        for table in (sample(2500, 0), sample(2501, 0.4), sample(40, 1)):
            for encoding, names in choices.items():
                with self.subTest(encoding=encoding, rows=len(table)):
                    options = {"column_encoding": encoding, "data_page_size": 2000}
                    path = self.write(table.select(names), use_dictionary=False, **options)
                    self.assert_rows(path, table.select(names))
            moments = table.select(["moment"])
            self.assert_rows(self.write(moments, use_deprecated_int96_timestamps=True), moments)

    def test_files_that_duckdb_writes(self) -> None:
        table = sample(5000, 0.1)
        self.db.register("t", table)
        for codec, version in itertools.product(("snappy", "zstd", "gzip", "lz4"), ("v1", "v2")):
            path = f"'{self.folder}/{codec}{version}.parquet'"
            self.db.sql(f"COPY t TO {path} (COMPRESSION {codec}, PARQUET_VERSION {version})")
            self.assert_rows(path, table)

    def test_arrow_batches_at_any_offset(self) -> None:
        table = sample(20_000, 0.2)
        table = table.append_column("large", table["text"].cast("large_string"))
        table = table.append_column("coded", table["word"].dictionary_encode())
        table = table.append_column("viewed", table["text"].cast("string_view"))
        table = pyarrow.concat_tables([table.slice(3, 9001), table.slice(0, 0), table.slice(77)])
        self.db.register("t", table)
        plain = table.cast(
            table.schema.set(len(table.schema) - 2, pyarrow.field("coded", "string"))
        )
        self.assert_rows("t", plain)

    def test_statistics_and_samples_serve_queries(self) -> None:
        rows = range(140_000)
        keys = {"key": [3 * n + n % 2 for n in rows], "name": [f"name {n * 7919}" for n in rows]}
        others = {"few": [n % 5 for n in rows], "hashed": [n * 2654435761 % 2**40 for n in rows]}
        path = self.write(pyarrow.table({**keys, **others}), row_group_size=50_000)
        self.db.sql(f"CREATE VIEW t AS FROM {path}")
        for query in (
            "SELECT count(*), sum(b.few) FROM t a JOIN t b ON a.key + 4 = b.key",
            "SELECT count(*), sum(b.few) FROM t a JOIN t b ON a.key = b.hashed",
            "SELECT count(*), max(n) FROM (SELECT name, few, count(*) n FROM t GROUP BY ALL)",
            "SELECT min(name), count(*) FROM t WHERE name LIKE '%77%' AND key > 400000",
            "SELECT sum(n) FROM (SELECT key, sum(few) n FROM t GROUP BY key)",
        ):
            self.assert_as_duckdb(query)

    def test_chunks_that_one_table_has_loaded_serve_the_next(self) -> None:
        table = sample(6000, 0.2).append_column("row", pyarrow.array(range(6000)))
        path = self.write(table, row_group_size=1000)
        for first, end in ((0, 2000), (1000, 4000), (500, 6000)):
            rows = f"(FROM {path} WHERE row >= {first} AND row < {end} ORDER BY row)"
            self.assert_rows(rows, table.slice(first, end - first))


class SoundLoadOnGpuTest(SoundLoadTest):
    target = "gpu"

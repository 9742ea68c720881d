"""Random tables that pandas, Polars and DuckDB write as Parquet read back equal, or are refused."""

import datetime
import random
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import Any

import kiln
import pyarrow
from harness import ConnectionTest, needs

EPOCH = datetime.datetime(1970, 1, 1)
Kind = tuple[Any, Callable[[random.Random], Any]]

# In the files of one table, a column has any of the kinds of one family.
FAMILIES: list[list[Kind]] = [
    [
        (pyarrow.int8(), lambda r: r.randrange(-128, 128)),
        (pyarrow.uint32(), lambda r: r.choice([0, 7, 2**32 - 1])),
        (pyarrow.int64(), lambda r: r.choice([-(2**63), 3, 2**53 + 1])),
        (pyarrow.float32(), lambda r: r.randrange(-99, 99) / 4),
        (pyarrow.float64(), lambda r: r.choice([2.0, -0.0, 1e300, float("inf"), 2**-30])),
    ],
    [
        (pyarrow.decimal128(9, 1), lambda r: Decimal(r.randrange(-999, 999)) / 10),
        (pyarrow.decimal128(30, 4), lambda r: Decimal(r.randrange(10**20)) / 10**4),
        (pyarrow.int16(), lambda r: r.randrange(999)),
    ],
    [
        (pyarrow.timestamp("ms"), lambda r: EPOCH + datetime.timedelta(r.randrange(-999, 9999))),
        (pyarrow.timestamp("us"), lambda r: EPOCH + datetime.timedelta(0, 0, r.randrange(10**15))),
    ],
    [(pyarrow.date32(), lambda r: EPOCH.date() + datetime.timedelta(r.randrange(-9999, 9999)))],
    [(pyarrow.string(), lambda r: r.choice(["", "007", "NULL", "é" * 50, "it's\n", "z" * 9]))],
    [(pyarrow.bool_(), lambda r: r.random() < 0.5)],
    [
        (pyarrow.list_(pyarrow.int32()), lambda r: [r.randrange(9)] * r.randrange(3)),
        (pyarrow.list_(pyarrow.float64()), lambda r: [r.randrange(9) / 2]),
    ],
]


@needs("pandas", "polars", "duckdb")
class RandomParquetTest(ConnectionTest):
    def write(self, table: Any, path: Path, generator: random.Random) -> None:
        import duckdb
        import pandas
        import polars

        codec: Any = generator.choice(["snappy", "zstd", "gzip", "lz4"])
        writer = generator.randrange(3)
        if writer == 0:
            frame = table.to_pandas(types_mapper=pandas.ArrowDtype)
            frame.to_parquet(path, compression=codec, row_group_size=7, write_page_checksum=True)
        elif writer == 1:
            polars.DataFrame(table).write_parquet(path, compression=codec, row_group_size=7)
        else:
            duckdb.from_arrow(table).write_parquet(str(path), compression=codec)

    def check(self, seed: int) -> int:
        """Returns how many columns were read, and not refused."""
        generator = random.Random(seed)
        folder = self.folder / str(seed)
        folder.mkdir()
        families = {f"c{i}": generator.choice(FAMILIES) for i in range(3)}
        values: dict[str, list[Any]] = {name: [] for name in ("id", *families)}
        types: dict[str, set[Any]] = {name: set() for name in families}
        for file in range(generator.randint(1, 3)):
            ids = range(len(values["id"]), len(values["id"]) + generator.randint(1, 20))
            values["id"] += ids
            columns = [("id", pyarrow.array(ids))]
            for name, family in families.items():
                kind, draw = generator.choice(family)
                nulls = generator.choice([0, 0, 0.3, 1])
                drawn = [None if generator.random() < nulls else draw(generator) for _ in ids]
                values[name] += drawn
                types[name].add(kind)
                columns.append((generator.choice([name, name.upper()]), pyarrow.array(drawn, kind)))
            generator.shuffle(columns)
            self.write(pyarrow.table(dict(columns)), folder / f"{file}.parquet", generator)

        self.db.register("t", str(folder))
        united = f"read_parquet('{folder}/*.parquet', union_by_name = true)"
        read = 0
        for name in families:
            table = generator.choice(["t", f"'{folder}/*.parquet'", united])
            start = generator.randrange(len(values["id"]))
            query = f"SELECT {name} FROM {table} WHERE id >= {start} ORDER BY id"
            for executor in ("auto", "duckdb"):
                try:
                    rows = self.db.sql(query, executor=executor).fetchall()
                except kiln.InputError as error:
                    self.assertGreater(len(types[name]), 1, error)
                    self.assertRegex(str(error), rf'(?i)\d\.parquet.*"{name}"')
                else:
                    self.assertEqual([value for (value,) in rows], values[name][start:], query)
                    read += 1
        return read

    def test_tables_read_back_equal_or_are_refused_by_name(self) -> None:
        read = 0
        for seed in range(40):
            with self.subTest(seed=seed):
                read += self.check(seed)
        self.assertGreater(read, 160)

"""CSV files through SQL, and as pandas, Polars and DuckDB write them."""

import datetime
import math
import random
import struct
from decimal import Decimal
from pathlib import Path
from typing import Any

import kiln
import pyarrow
from harness import ConnectionTest, needs

EPOCH = datetime.datetime(1970, 1, 1)
PIECES = ["a", "Bc", " ", ",", ";", "|", "\t", '"', "'", "\n", "\r\n", "#", "\\", "é", "語", "7"]


def any_double(r: random.Random) -> Any:
    return r.choice(
        [
            struct.unpack("d", r.randbytes(8))[0],
            r.random() * 10 ** r.randrange(-9, 18),
            round(r.uniform(-1e4, 1e4), r.randrange(5)),
            2.0 ** r.randrange(-1074, 81),  # DuckDB misprints 2^81 and a few larger powers.
            r.choice([math.inf, -math.inf, -0.0, 1e-7, 1e22]),
        ]
    )


def any_moment(r: random.Random) -> datetime.datetime:
    return EPOCH + datetime.timedelta(microseconds=r.randrange(-(2**52), 2**52))


KINDS: list[tuple[Any, Any]] = [
    (pyarrow.bool_(), lambda r: r.random() < 0.5),
    (pyarrow.int64(), lambda r: r.randrange(-(2**63), 2**63) >> r.randrange(64)),
    (pyarrow.uint64(), lambda r: r.randrange(2**64)),
    (pyarrow.float64(), lambda r: x if (x := any_double(r)) == x else 0.0),
    (pyarrow.decimal128(9, 3), lambda r: Decimal(f"{r.randrange(-(10**8), 10**8)}e-3")),
    (pyarrow.decimal128(38, 10), lambda r: Decimal(f"{r.randrange(-(10**37), 10**37)}e-10")),
    (pyarrow.date32(), lambda r: any_moment(r).date()),
    (pyarrow.time64("us"), lambda r: any_moment(r).time()),
    (pyarrow.timestamp("us"), any_moment),
    (pyarrow.timestamp("us", "Etc/GMT-5"), lambda r: any_moment(r).replace(tzinfo=datetime.UTC)),
    (pyarrow.string(), lambda r: "".join(r.choices(PIECES, k=r.randrange(4))) + r.choice("xyé")),
    (pyarrow.string(), lambda r: f"0{r.randrange(1000)}"),
    (pyarrow.string(), lambda r: ",".join(str(r.randrange(100, 999)) for _ in range(3))),
]


def any_table(r: random.Random) -> Any:
    rows = r.choice([1, 2, 5, 60])
    columns = {}
    for i in range(r.choice([1, 2, 3, 8])):
        kind, value = r.choice(KINDS)
        nulls = r.choice([0, 0, 0.4])
        values = [None if r.random() < nulls else value(r) for _ in range(rows)]
        columns[r.choice(["c", "Größe ", "a, b "]) + str(i)] = pyarrow.array(values, kind)
    return pyarrow.table(columns)


def comparable(value: Any) -> Any:
    """A number counts by its digits, whichever type holds them."""
    return Decimal(repr(value)) if isinstance(value, float) else value


class RoundTripTest(ConnectionTest):
    def check(self, write: Any, null_text: str | None = None) -> None:
        refusals = []
        for seed in range(150):
            r = random.Random(seed)
            table, path = any_table(r), self.folder / f"{seed}.csv"
            # Nothing in a file of one column shows another separator.
            write(table, path, r.choice(",,;\t|") if table.num_columns > 1 else ",")
            try:
                result = self.db.sql(f"FROM '{path}'", executor="duckdb")
            except kiln.InputError as error:
                self.assertIn(f"{path.name}, line ", str(error))
                refusals.append(str(error))
                continue
            got = pyarrow.table(result)
            with self.subTest(seed=seed, text=path.read_text()[:300]):
                self.assertEqual(got.column_names, table.column_names)
                for read, written in zip(got.columns, table.columns, strict=True):
                    values = read.to_pylist()
                    if table.num_columns == 1:
                        values = [None if value == null_text else value for value in values]
                    self.assertEqual(
                        [*map(comparable, values)], [*map(comparable, written.to_pylist())]
                    )
        self.assertLess(len(refusals), 10, refusals)

    @needs("pandas")
    def test_pandas(self) -> None:
        import pandas

        def write(table: Any, path: Path, separator: str) -> None:
            frame = pandas.DataFrame(table.to_pydict(), dtype=object)
            frame.to_csv(path, sep=separator, index=False)

        # In a table of one column, pandas writes a missing value as it does the empty string.
        self.check(write, null_text="")

    @needs("polars")
    def test_polars(self) -> None:
        import polars

        def write(table: Any, path: Path, separator: str) -> None:
            polars.from_arrow(table).write_csv(path, separator=separator)

        self.check(write)

    @needs("duckdb")
    def test_duckdb(self) -> None:
        import duckdb

        with duckdb.connect() as db:
            db.sql("SET TimeZone = 'Etc/GMT+3'")
            self.check(lambda table, path, sep: db.from_arrow(table).write_csv(str(path), sep=sep))


class FilesTest(ConnectionTest):
    def save(self, name: str, data: bytes) -> str:
        (self.folder / name).write_bytes(data)
        return f"'{self.folder / name}'"

    def test_a_late_value_widens_its_column(self) -> None:
        rows = b"id,n,code\n" + b"".join(b"%d,1,2\n" % i for i in range(200_000)) + b"-1,2.5,007\n"
        query = "SELECT sum(n), min(code) FROM "
        for executor in ("native", "duckdb"):
            path = self.save(f"{executor}.csv", rows)
            result = self.db.sql(query + path, executor=executor)
            self.assertEqual(result.fetchall(), [(200_002.5, "007")])

    def test_compressed_files_are_read_whole_or_refused(self) -> None:
        first, second = b"n;x\n" + b"1;0,5\n" * 300_000, b"2;1\n" * 100
        for suffix, codec in [("gz", "gzip"), ("zst", "zstd")]:
            data = b"".join(pyarrow.compress(part, codec, asbytes=True) for part in (first, second))
            path = self.save(f"whole.csv.{suffix}", data)
            self.assert_both(f"SELECT sum(n), sum(x) FROM {path}", [(300_200, 150_100.0)])
            with self.assertRaisesRegex(kiln.InputError, "cut.csv.*damaged or cut short"):
                self.db.sql("SELECT sum(n) FROM " + self.save(f"cut.csv.{suffix}", data[:-5]))

    def test_other_encodings(self) -> None:
        for encoding, words in [
            ("cp1252", ["“Größe”", "5 €", "l’été"]),  # noqa: RUF001
            ("cp1251", ["это было не так просто", "и они пошли по дороге", "что он не приехал"]),
            ("cp932", ["おおさかの店", "とうきょうの店です", "カタカナ"]),
            ("gbk", ["北京市的人口", "上海是一个大城市", "中国人民"]),
            ("utf-16", ["語", "🙂"]),
            ("utf-32", ["語", "🙂"]),
        ]:
            rows = list(enumerate(words * 3))
            text = "id,words\n" + "".join(f"{i},{word}\n" for i, word in rows)
            self.assert_both("FROM " + self.save(f"{encoding}.csv", text.encode(encoding)), rows)

    def test_a_neighbour_of_an_encoding_is_not_taken_for_it(self) -> None:
        for encoding, words in [
            ("cp1250", "Rano pociąg wyjechał z miasta i wieczorem dotarł do brzegu jeziora"),
            ("cp1250", "Ráno vlak vyjel z města a večer dorazil ke břehu velkého jezera"),
            ("cp1254", "Sabah tren şehirden ayrıldı ve akşam büyük gölün kıyısına ulaştı"),  # noqa: RUF001
            ("cp866", "Поезд вышел из города и добрался до большого озера"),
        ]:
            with self.assertRaisesRegex(kiln.InputError, "line 2: .*encoding"):
                self.db.sql(
                    "FROM " + self.save("t.csv", ("words\n" + f"{words}\n" * 20).encode(encoding))
                )

    def test_the_option_in_a_refusal_reads_the_file(self) -> None:
        for data, option, row in [
            (b"d\n01/02/2024\n", "dateformat = '%d/%m/%Y'", (datetime.date(2024, 2, 1),)),
            (b"a;b\n1;1,234\n", "decimal_separator = ','", (1, 1.234)),
            (b"a,b\n1,2\n3,4\n5\n", "null_padding = true", (5, None)),
            (b'a,b\n1,2\n3,"x" y\n', "quote = ''", (3, '"x" y')),
            (b"Ann,2020\nBob,5\n", "header = true", ("Bob", 5)),
        ]:
            path = self.save("t.csv", data)
            with self.assertRaisesRegex(kiln.InputError, f"t.csv, line .*{option}"):
                self.db.sql(f"FROM {path}")
            self.assertEqual(self.db.sql(f"FROM read_csv({path}, {option})").fetchall()[-1], row)

"""A query reads only the rows that it needs, and no chunk of a Parquet file twice."""

import datetime
import math
import random
from pathlib import Path
from typing import Any

import kiln
import pyarrow
import pyarrow.parquet
from harness import ConnectionTest


def bytes_read() -> int:
    return int(Path("/proc/self/io").read_text().split()[1])


def destroy(path: Path, group: int) -> None:
    """After this, only a query that needs the row group can fail."""
    chunks = pyarrow.parquet.read_metadata(path).row_group(group)
    with open(path, "r+b") as file:
        for chunk in map(chunks.column, range(chunks.num_columns)):
            file.seek(chunk.dictionary_page_offset or chunk.data_page_offset)
            file.write(b"\xff" * chunk.total_compressed_size)


class ReadingTest(ConnectionTest):
    def write(self, table: Any, name: str = "t.parquet", **options: Any) -> Path:
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        pyarrow.parquet.write_table(pyarrow.table(table), path, **options)
        return path

    def rows(self, query: str) -> list[Any]:
        return self.db.sql(query, executor="native").fetchall()


class LimitTest(ReadingTest):
    ROWS = 600_000

    def assert_limits(self, table: str) -> None:
        for query, wanted in (
            ("SELECT k FROM {} LIMIT 3", [0, 1, 2]),
            ("SELECT k + 1 FROM {} LIMIT 2 OFFSET 16383", [16384, 16385]),
            ("SELECT k FROM {} WHERE k % 7 = 3 LIMIT 2", [3, 10]),
            ("SELECT k FROM {} WHERE k % 10000 = 9999 LIMIT 2 OFFSET 1", [19999, 29999]),
            ("SELECT count(*) FROM (SELECT 1 FROM {} LIMIT 20000)", [20000]),
            ("SELECT sum(k) FROM (FROM {0} LIMIT 5) JOIN (FROM {0} LIMIT 30000) USING (k)", [10]),
        ):
            with self.subTest(query):
                self.assertEqual([k for (k,) in self.rows(query.format(table))], wanted)

    def assert_whole_follows(self, table: str) -> None:
        last = self.ROWS - 1
        query = f"SELECT k FROM {table} WHERE k % {last} = 0 LIMIT 5"
        self.assertEqual(self.rows(query), [(0,), (last,)])
        self.assertEqual(self.rows(f"SELECT count(*) FROM {table}"), [(self.ROWS,)])

    def test_parquet(self) -> None:
        for codec in ("snappy", "lz4"):  # DuckDB decodes the second.
            name = f"{codec}.parquet"
            path = self.write(
                {"k": range(self.ROWS)}, name, row_group_size=50_000, compression=codec
            )
            self.assert_limits(f"'{path}'")
            self.assert_whole_follows(f"'{path}'")
            destroy(path, 3)
            self.assert_limits(f"'{path}'")
            with self.assertRaises(kiln.Error):
                self.rows(f"SELECT sum(k) FROM '{path}'")

    def test_csv(self) -> None:
        path = self.folder / "t.csv"
        path.write_text("k,note\n" + "".join(f"{k},{k:030}x\n" for k in range(self.ROWS)))
        before = bytes_read()
        self.assertEqual(self.rows(f"SELECT k FROM '{path}' LIMIT 1"), [(0,)])
        self.assertLess(bytes_read() - before, path.stat().st_size * 0.6)
        for table in (f"'{path}'", f"read_csv('{path}')"):
            self.assert_limits(table)
            self.assert_whole_follows(table)

    def test_a_type_widens_when_a_later_wave_meets_the_value(self) -> None:
        path = self.folder / "t.csv"
        lines = (f"{k},{0.5 if k == 120_000 else 10**9}\n" for k in range(200_000))
        path.write_text("k,x\n" + "".join(lines))
        self.assertEqual(self.rows(f"FROM '{path}' LIMIT 1"), [(0, 10**9)])
        self.assertEqual(self.rows(f"FROM '{path}' WHERE x < 5 LIMIT 1"), [(120_000, 0.5)])

    def test_stored_and_registered_tables(self) -> None:
        self.db.register("lent", pyarrow.table({"k": range(self.ROWS)}))
        self.db.sql(f"CREATE TABLE stored AS FROM range({self.ROWS}) r(k)")
        self.db.sql("BEGIN")
        self.db.sql(f"CREATE TABLE uncommitted AS FROM range({self.ROWS}) r(k)")
        self.assert_limits("uncommitted")
        self.db.sql("COMMIT")
        for table in ("lent", "stored", "uncommitted"):
            self.assert_limits(table)
            self.assert_whole_follows(table)

    def test_another_scan_of_the_table_sees_all_rows(self) -> None:
        path = self.write({"k": range(self.ROWS)})
        query = f"SELECT k, (SELECT max(k) FROM '{path}') FROM (FROM '{path}' LIMIT 1)"
        self.assertEqual(self.rows(query), [(0, self.ROWS - 1)])


class SkippingTest(ReadingTest):
    def test_times_of_every_unit(self) -> None:
        self.db.sql("SET TimeZone = 'UTC'")
        seconds = range(-500, 500)
        for unit, ticks in (("ms", 10**3), ("us", 10**6), ("ns", 10**9)):
            time = pyarrow.time32(unit) if unit == "ms" else pyarrow.time64(unit)
            table = {
                "k": seconds,
                "plain": pyarrow.array([s * ticks - 1 for s in seconds], pyarrow.timestamp(unit)),
                "zoned": pyarrow.array(
                    [s * ticks - 1 for s in seconds], pyarrow.timestamp(unit, "UTC")
                ),
                "clock": pyarrow.array([(s + 500) * ticks + 1 for s in seconds], time),
            }
            path = self.write(table, f"{unit}.parquet", row_group_size=100)
            whole = f"SELECT k, epoch_ns(plain), epoch_us(zoned), clock FROM '{path}'"
            expected = self.db.sql(whole, executor="duckdb").fetchall()
            self.assertEqual(self.db.sql(whole).fetchall(), expected)
            destroy(path, 8)
            for condition, wanted in (
                ("plain < TIMESTAMP '1969-12-31 23:51:42.5'", [-500, -499, -498]),
                ("zoned > TIMESTAMPTZ '1970-01-01 00:08:17.5'", [498, 499]),
                ("clock BETWEEN '00:01:38.5' AND '00:01:40.5'", [-401, -400]),
            ):
                with self.subTest(unit=unit, condition=condition):
                    rows = self.rows(f"SELECT k FROM '{path}' WHERE {condition}")
                    self.assertEqual([k for (k,) in rows], wanted)

    def test_infinite_and_impossible_milliseconds(self) -> None:
        def write(name: str, *values: int) -> Path:
            times = pyarrow.array(values, pyarrow.timestamp("ms"))
            return self.write({"t": times}, name, write_statistics=False)

        path = write("a.parquet", 2**63 - 1, 1000, 1 - 2**63)
        self.assertEqual(
            self.rows(f"SELECT t FROM '{path}' WHERE t > '-infinity' AND t < 'infinity'"),
            [(datetime.datetime(1970, 1, 1, 0, 0, 1),)],
        )
        with self.assertRaisesRegex(kiln.InputError, "b.parquet: a timestamp is out of range"):
            self.rows(f"FROM '{write('b.parquet', 2**62)}'")

    def test_floats_and_booleans(self) -> None:
        table = {"x": [0.0, math.nan, 2.0, 3.0, 4.0, 5.0], "flag": [True, True] + [False] * 4}
        path = self.write(table, row_group_size=2)
        for condition, count in (("x > 4.5", 2), ("x = 'nan'", 1), ("x <= 'nan'", 6)):
            self.assertEqual(
                self.rows(f"SELECT count(*) FROM '{path}' WHERE {condition}"), [(count,)]
            )
        destroy(path, 2)
        for condition, count in (("x < 3", 2), ("x = '-0.0'", 1), ("flag", 2)):
            self.assertEqual(
                self.rows(f"SELECT count(*) FROM '{path}' WHERE {condition}"), [(count,)]
            )


class KeptSegmentsTest(ReadingTest):
    WEEKS, ROWS = 8, 20_000

    def week(self, week: int) -> dict[str, Any]:
        generator = random.Random(week)

        def column(make: Any, kind: Any = None) -> Any:
            values = (None if generator.random() < 0.1 else make() for _ in range(self.ROWS))
            return pyarrow.array(values, kind)

        return {
            "k": range(week * self.ROWS, (week + 1) * self.ROWS),
            "stepped": column(lambda: 10**week * generator.randrange(-99, 99)),
            "wide": column(
                lambda: generator.randrange(50) * (3 if week else 10**30), pyarrow.decimal128(38, 0)
            ),
            "real": column(generator.random, "float"),
            "tag": column(lambda: f"{week}-{generator.randrange(30)}"),
            "note": column(lambda: f"{generator.getrandbits(90):x}"),
            "missing": column(lambda: "x" if week == 5 else None, "string"),
        }

    def test_windows_that_overlap_read_each_chunk_once(self) -> None:
        weeks = [pyarrow.table(self.week(week)) for week in range(self.WEEKS)]
        whole = pyarrow.concat_tables(weeks)
        paths = [self.write(rows, f"week={i}/a.parquet") for i, rows in enumerate(weeks)]
        single = self.write(whole, row_group_size=self.ROWS)
        columns = ", ".join(whole.column_names)
        for table, condition, size in (
            (f"'{single}'", "k >= {0} * 20000 AND k < {1} * 20000", single.stat().st_size),
            (
                f"'{self.folder}/*/a.parquet'",
                "week >= {0} AND week < {1}",
                sum(path.stat().st_size for path in paths),
            ),
        ):
            seen: set[int] = set()
            for first, end in ((0, 7), (1, 8), (0, 7), (0, 1), (1, 8), (0, 8), (2, 4), (3, 5)):
                query = f"SELECT {columns} FROM {table} WHERE {condition.format(first, end)}"
                before = bytes_read()
                rows = self.db.sql(query, executor="native").arrow()
                fresh = set(range(first, end)) - seen
                seen |= fresh
                with self.subTest(query):
                    self.assertLess(bytes_read() - before, (len(fresh) + 0.9) * size / self.WEEKS)
                    wanted = whole.slice(first * self.ROWS, (end - first) * self.ROWS)
                    self.assertTrue(rows.cast(whole.schema).equals(wanted))

    def test_a_changed_file_is_read_again_and_the_others_are_not(self) -> None:
        large = self.write({"k": random.Random(1).sample(range(10**9), 200_000)}, "a.parquet")
        query = f"SELECT count(*), min(k) FROM '{self.folder}/*.parquet'"
        self.write({"k": [-1]}, "b.parquet")
        self.assertEqual(self.rows(query), [(200_001, -1)])
        self.write({"k": [-2, -3]}, "b.parquet")
        before = bytes_read()
        self.assertEqual(self.rows(query), [(200_002, -3)])
        self.assertLess(bytes_read() - before, large.stat().st_size / 2)

    def test_a_change_is_seen_however_many_files_were_read_before(self) -> None:
        """With many, the search for changed files rests between statements."""
        (self.folder / "many").mkdir()
        for kind in ("parquet", "csv", "json"):
            path = self.folder / f"one.{kind}"
            self.db.sql(f"COPY (SELECT 0 AS n) TO '{path}'")
            for i in range(1500):
                (self.folder / "many" / f"{i}.{kind}").write_bytes(path.read_bytes())
            self.assert_both(f"SELECT max(n) FROM '{self.folder}/many/*.{kind}'", [(0,)])
            with kiln.connect() as writer:
                for n in range(1, 6):
                    writer.sql(f"COPY (SELECT {n} AS n) TO '{path}'")
                    self.assert_both(f"SELECT max(n) FROM '{path}'", [(n,)])

    def check_random_ranges(self, seed: int) -> None:
        """Each file has its own layout and spread of values, and ranges come in any order."""
        generator = random.Random(seed)
        folder = self.folder / str(seed)
        folder.mkdir()
        rows: list[tuple[Any, ...]] = []
        for file in range(generator.randint(1, 5)):
            spread = generator.choice([1, 9, 400, 2**40])
            step, base = generator.choice([1, 100]), generator.choice([0, -77, 10**9])
            nulls = generator.choice([0, 0, 0.2, 1])
            first = len(rows)
            for k in range(first, first + generator.choice([1, 3000, 20_000])):
                n = base + step * generator.randrange(spread)
                rows.append(
                    (k, *((None,) * 3 if generator.random() < nulls else (n, n / 8, f"é{n}")))
                )
            types = {"k": "int64", "n": "int64", "x": "double", "s": "string"}
            pyarrow.parquet.write_table(
                pyarrow.table(list(zip(*rows[first:], strict=True)), pyarrow.schema(types)),
                folder / f"{file}.parquet",
                compression=generator.choice(["snappy", "lz4", "brotli"]),
                use_dictionary=generator.random() < 0.5,
                dictionary_pagesize_limit=generator.choice([2000, 2**20]),
                row_group_size=generator.choice([1500, 8000]),
                write_statistics=generator.random() < 0.8,
            )
        with kiln.connect(target="cpu", threads=generator.choice([1, 2, 8])) as db:
            for last in (False, False, False, True):
                low = 0 if last else generator.randrange(len(rows))
                high = len(rows) if last else generator.randint(low, len(rows))
                query = f"FROM '{folder}/*.parquet' WHERE k >= {low} AND k < {high}"
                read = db.sql(query, executor="native").fetchall()
                self.assertTrue(read == rows[low:high], f"seed {seed}: {query}")

    def test_random_ranges_of_files_that_differ(self) -> None:
        for seed in range(15):
            self.check_random_ranges(seed)

    def test_spare_entries_of_a_dictionary_do_not_make_a_column_unique(self) -> None:
        codes = pyarrow.array([0, 1, 1], "int32")
        names = pyarrow.DictionaryArray.from_arrays(codes, ["a", "b", "c"])
        path = self.write({"name": names}, store_schema=False)
        self.assertEqual(
            self.rows(f"SELECT name, count(*) FROM '{path}' GROUP BY 1 ORDER BY 1"),
            [("a", 1), ("b", 2)],
        )
        self.assertEqual(
            self.rows(f"SELECT count(*) FROM '{path}' a JOIN '{path}' b USING (name)"), [(5,)]
        )

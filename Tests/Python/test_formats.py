"""Registered JSON and Arrow files, empty files in a glob, and paths in a variable."""

import datetime
import decimal
import gzip
import itertools
import json
import random

import kiln
import pyarrow
import pyarrow.feather
import pyarrow.ipc
from harness import ConnectionTest, needs

RECORDS = [{"id": 1, "tags": ["a"], "at": {"x": 1.5}}, {"id": 2, "tags": [], "at": None}]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
SUMMARY = "SELECT sum(id), sum(len(tags)), sum(t.at.x) FROM t"


def sample(rows):
    columns = {
        "i": pyarrow.array(range(rows)),
        "s": [None if i % 5 == 0 else f"text number {i}" for i in range(rows)],
        "kind": pyarrow.array(["ab"[i % 2] for i in range(rows)]).dictionary_encode(),
        "day": [datetime.date(2024, 1, 1 + i % 28) for i in range(rows)],
        "price": [decimal.Decimal(i) / 4 for i in range(rows)],
        "list": [[i, None][: i % 3] for i in range(rows)],
        "point": [{"x": i / 2, "on": i % 2 == 0} for i in range(rows)],
    }
    return pyarrow.table(columns)


class JsonFilesTest(ConnectionTest):
    def test_each_name_and_layout(self):
        files = {
            "lines.jsonl": LINES.encode(),
            "lines.NDJSON": LINES.encode(),
            "lines.json": LINES.encode(),
            "lines.jsonl.gz": gzip.compress(LINES.encode()),
            "marked.json": json.dumps(RECORDS).encode("utf-8-sig"),
            "marked.jsonl": LINES.encode("utf-8-sig"),
            "array.json": json.dumps(RECORDS, indent=2).encode(),
        }
        for name, data in files.items():
            (self.folder / name).write_bytes(data)
            self.db.register("t", self.folder / name)
            self.assert_both(SUMMARY, [(3, 1, 1.5)])

    def test_no_date_is_guessed_at(self):
        path = self.folder / "t.json"
        for text in ("01-02-2024", "10-03-24", "1-2-3", "10-03-24 10:00:00"):
            path.write_text(json.dumps([{"a": text, "b": [text]}], indent=1))
            self.db.register("t", path)
            self.assert_both("FROM t", [(text, [text])])
        path.write_text('{"a": "2024-01-02"}')
        self.assert_both("FROM t", [(datetime.date(2024, 1, 2),)])

    def test_what_is_no_table_is_refused_by_its_name(self):
        for text, cause in (("", "no record"), ("[]", "no record"), ("```json\n{}", "Malformed")):
            (self.folder / "t.json").write_text(text)
            with self.assertRaisesRegex(kiln.InputError, cause) as caught:
                self.db.register("t", self.folder / "t.json")
            self.assertIn("t.json", str(caught.exception))

    def test_a_folder_follows_its_files_and_passes_over_empty_ones(self):
        for name, text in {
            "a.jsonl": "",
            "b.jsonl": LINES,
            "c.jsonl": "\n",
            "_d.jsonl": "?",
        }.items():
            (self.folder / name).write_text(text)
        self.db.register("t", self.folder)
        self.assert_both(SUMMARY, [(3, 1, 1.5)])
        (self.folder / "e.jsonl").write_text(LINES)
        self.assert_both(SUMMARY, [(6, 2, 3.0)])

    def test_json_beside_other_files_only_describes_them(self):
        (self.folder / "info.json").write_text(LINES)
        pyarrow.feather.write_feather(pyarrow.table({"a": [1]}), self.folder / "rows.arrow")
        self.db.register("t", self.folder)
        self.assert_both("SELECT a FROM t", [(1,)])
        (self.folder / "rows.csv").write_text("c\n2\n")
        self.assert_both("SELECT c FROM t", [(2,)])


class ManyFilesTest(ConnectionTest):
    def test_an_empty_text_file_in_a_glob_is_passed_over(self):
        texts = {"csv": "id,name\n3,a\n", "jsonl": '{"id": 3}\n', "json": '[{"id": 3}]'}
        for (kind, text), empties in itertools.product(texts.items(), ([0], [1], [2], range(40))):
            folder = self.folder / f"{kind}{sum(empties)}"
            folder.mkdir()
            for number in {0, 1, 2, *empties, 50}:
                (folder / f"{number:02}.{kind}").write_text("" if number in empties else text)
            expected = [(3 * len({0, 1, 2, 50} - set(empties)),)]
            glob = f"'{folder}/*.{kind}'"
            self.db.register("t", folder)
            for table in ("t", glob, f"read_{'csv' if kind == 'csv' else 'json'}({glob})"):
                with self.subTest(table, empties=empties):
                    self.assert_both(f"SELECT sum(id) FROM {table}", expected)

    def test_an_empty_file_counts_once_it_is_filled(self):
        (self.folder / "a.csv.gz").write_bytes(gzip.compress(b""))
        (self.folder / "b.csv.gz").write_bytes(gzip.compress(b"name\tn\nAnn\t1\n"))
        query = f"SELECT count(name) FROM read_csv('{self.folder}/*.gz', delim = ?)"
        self.assert_both(query, [(1,)], ["\t"])
        self.assertTrue(self.db.sql(query, ["\t"]).native)
        (self.folder / "a.csv.gz").write_bytes(gzip.compress(b"name\tn\nBo\t2\n"))
        self.assert_both(query, [(2,)], ["\t"])

    def test_an_empty_parquet_file_stays_an_error(self):
        self.db.sql(f"COPY (SELECT 1 AS id) TO '{self.folder}/a.parquet'")
        (self.folder / "b.parquet").touch()
        for executor in ("auto", "duckdb"):
            with self.assertRaisesRegex(kiln.InputError, r"b\.parquet"):
                self.db.sql(f"SELECT sum(id) FROM '{self.folder}/*.parquet'", executor=executor)

    def test_paths_in_a_variable_or_a_parameter(self):
        for kind in ("parquet", "csv", "json"):
            paths = [f"{self.folder}/it's {number}.{kind}" for number in (1, 2, 4)]
            for number, path in zip((1, 2, 4), paths, strict=True):
                self.db.sql(f"COPY (SELECT {number} AS id) TO ?", [path])
            call = f"read_{kind}(getvariable('files'))"
            for value, total in (
                (paths, 7),
                (paths[:2], 3),
                (paths[2], 4),
                (f"{self.folder}/*.{kind}", 7),
            ):
                with self.subTest(kind, value=value):
                    self.db.sql("SET VARIABLE files = ?", [value])
                    self.db.sql(f"CREATE OR REPLACE VIEW v AS FROM {call}")
                    self.assert_both(f"SELECT sum(id) FROM {call}", [(total,)])
                    self.assert_both("SELECT sum(id) FROM v", [(total,)])
                    self.assert_both(f"SELECT sum(id) FROM read_{kind}(?)", [(total,)], [value])


class ArrowFilesTest(ConnectionTest):
    def assert_reads(self, path, table):
        self.db.register("t", path)
        self.db.register("expected", table)
        self.assert_both("FROM t ORDER BY i", self.db.sql("FROM expected ORDER BY i").fetchall())
        query = "SELECT kind::VARCHAR, max(s) FROM {} GROUP BY 1 ORDER BY 1"
        self.assert_both(query.format("t"), self.db.sql(query.format("expected")).fetchall())

    def test_files_and_streams_under_each_codec(self):
        table = sample(100)
        writers = {"arrow": pyarrow.ipc.new_file, "arrows": pyarrow.ipc.new_stream}
        for (extension, new), codec in itertools.product(writers.items(), (None, "lz4", "zstd")):
            for path in (self.folder / f"t.{extension}", self.folder / "unnamed"):
                options = pyarrow.ipc.IpcWriteOptions(compression=codec)
                with new(path, table.schema, options=options) as writer:
                    writer.write_table(table, max_chunksize=30)
                self.assert_reads(path, table)

    @needs("polars", "pandas")
    def test_as_polars_and_pandas_write_them(self):
        import polars

        table, path = sample(100), self.folder / "t.ipc"
        frame = polars.from_arrow(table)
        for write in (
            frame.write_ipc,
            frame.write_ipc_stream,
            frame.lazy().sink_ipc,
            table.to_pandas().to_feather,
        ):
            with self.subTest(write.__name__):
                write(path)
                self.assert_reads(path, table)
        frame.head(0).write_ipc(path)
        self.assert_both("SELECT count(i) FROM t", [(0,)])

    def test_a_long_stream_whose_dictionary_changes(self):
        schema = pyarrow.schema({"i": "int64", "kind": pyarrow.dictionary("int32", "string")})
        rows, path = 1 << 20, self.folder / "t.arrows"
        with pyarrow.ipc.new_stream(path, schema) as writer:
            for number, kind in enumerate("aabcc"):
                kinds = pyarrow.repeat(kind, rows).dictionary_encode()
                writer.write_batch(
                    pyarrow.record_batch([pyarrow.repeat(number, rows), kinds], schema)
                )
        self.db.register("t", path)
        expected = [("a", rows), ("b", 2 * rows), ("c", 7 * rows)]
        self.assert_both("SELECT kind, sum(i) FROM t GROUP BY 1 ORDER BY 1", expected)
        self.assert_both("SELECT i, kind FROM t LIMIT 1", [(0, "a")])

    def test_a_glob_follows_its_files(self):
        def write(name, **columns):
            pyarrow.feather.write_feather(pyarrow.table(columns), self.folder / name)

        write("a.arrow", x=[1, 2])
        write("b.arrow", x=pyarrow.array([], "int64"))
        self.db.register("t", f"{self.folder}/*.arrow")
        self.assert_both("SELECT sum(x) FROM t", [(3,)])
        write("a.arrow", x=[10])
        write("c.arrow", x=[5])
        self.assert_both("SELECT sum(x) FROM t", [(15,)])
        write("d.arrow", y=[1])
        with self.assertRaisesRegex(kiln.InputError, r'd\.arrow: its columns are "y"'):
            self.db.sql("SELECT sum(x) FROM t")

    def test_the_limits_on_access_hold(self):
        pyarrow.feather.write_feather(sample(3), self.folder / "t.arrow")
        self.db.register("t", self.folder / "t.arrow")
        self.assert_both("SELECT sum(i) FROM t", [(3,)])
        self.db.sql("SET enable_external_access = false")
        with self.assertRaisesRegex(kiln.InputError, "disabled by configuration"):
            self.db.sql("SELECT sum(i) FROM t")

    def test_a_damaged_file_is_an_error_that_names_it(self):
        path, draw = self.folder / "t.arrow", random.Random(1)
        pyarrow.feather.write_feather(sample(20), path, compression="uncompressed")
        whole = path.read_bytes()
        for length in (0, 7, 8, 100, len(whole) // 2, len(whole) - 1):
            path.write_bytes(whole[:length])
            with self.assertRaisesRegex(kiln.InputError, r"t\.arrow: it is cut off"):
                self.db.register("t", path)
        refused = 0
        for _ in range(150):  # Whatever else comes of it, the process lives.
            data = bytearray(whole)
            data[draw.randrange(len(data))] ^= 1 << draw.randrange(8)
            path.write_bytes(data)
            try:
                self.db.register("t", path)
                self.db.sql("FROM t", executor="duckdb").arrow()
            except kiln.Error:
                refused += 1
        self.assertGreater(refused, 10)

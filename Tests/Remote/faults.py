"""What a web server and an S3 server are both put through."""

import itertools
import os
import tempfile
import threading
import unittest
from dataclasses import replace
from pathlib import Path

import kiln
from front import Front, Reply, forget_other_hosts

ROWS = 200_000
TOTALS = "SELECT count(*), sum(i), sum(length(s)) FROM '{}'"


def rows(first=0):
    return f"SELECT i + {first} AS i, md5(i::VARCHAR) AS s, i % 7 AS g FROM range({ROWS}) r(i)"


def totals(first=0):
    return [(ROWS, ROWS * (ROWS - 1) // 2 + first * ROWS, 32 * ROWS)]


def without(headers, name):
    return {key: value for key, value in headers.items() if key != name}


def half(reply):
    return reply.body[: len(reply.body) // 2]


def shifted(reply):
    first, rest = reply.headers["content-range"].removeprefix("bytes ").split("-")
    moved = {"content-range": f"bytes {int(first) + 1}-{rest}"}
    return replace(reply, headers=reply.headers | moved, body=reply.body[1:] + b"\0")


# How each spoils a reply, and a word of the error if it never ends.
FAULTS = {
    "timeout": (lambda r: replace(r, body=b"", stalls=True), "Timeout"),
    "slow down": (lambda r: Reply(503, {"content-length": "0"}), "503"),
    "too many requests": (lambda r: Reply(429, {"content-length": "0"}), "429"),
    "bad gateway": (lambda r: Reply(502, {"content-length": "0"}), "502"),
    "hangs up": (lambda r: replace(r, body=half(r), hangs_up=True), "partial file"),
    "hangs up, with no length": (
        lambda r: Reply(r.status, without(r.headers, "content-length"), half(r), hangs_up=True),
        "cut short",
    ),
    "owns up to half": (
        lambda r: Reply(r.status, r.headers | {"content-length": str(len(half(r)))}, half(r)),
        "cut short",
    ),
    "another range": (shifted, "another range"),
}


class RemoteTest(unittest.TestCase):
    """A subclass gives `origin`, `url`, `put` and `put_bytes`."""

    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.addCleanup(os.environ.update, dict(os.environ))
        forget_other_hosts(self.folder)
        self.front = Front(self.origin())
        self.addCleanup(self.front.close)
        self.db = self.connect()

    def connect(self):
        db = kiln.connect(target="cpu", threads=2)
        self.addCleanup(db.close)
        db.sql("SET http_retry_wait_ms = 1")
        return db

    def ask(self, query, executor="native", db=None):
        return (db or self.db).sql(query, executor=executor).fetchall()

    def spoil(self, how, times=None, least_bytes=50_000):
        """The next replies that hold pages or rows, and no mere footer."""
        count = itertools.count()

        def fault(request, reply):
            is_data = request.method == "GET" and len(reply.body) >= least_bytes
            return how(reply) if is_data and (times is None or next(count) < times) else reply

        self.front.fault = fault
        return count


class CommonTests:
    def test_only_what_is_used_is_fetched_and_only_once(self):
        url, size = self.put("t.parquet", rows(), "ROW_GROUP_SIZE 20000")
        self.assertEqual(self.ask(f"SELECT sum(i) FROM '{url}' WHERE i < 100"), [(4950,)])
        self.assertLess(self.front.take_bytes(), size / 30)
        self.assertEqual(self.ask(TOTALS.format(url)), totals())
        self.assertLess(self.front.take_bytes(), size)
        self.assertEqual(self.ask(TOTALS.format(url)), totals())
        self.assertEqual(self.ask(f"SELECT max(s) > 'f' FROM '{url}' WHERE i > 99999"), [(True,)])
        self.assertEqual(self.front.take_bytes(), 0)

    def test_requests_overlap_beyond_the_threads(self):
        url, _ = self.put("t.parquet", rows(), "ROW_GROUP_SIZE 20000")
        six = threading.Barrier(6, timeout=60)
        self.spoil(lambda reply: (six.wait(), reply)[1], times=6)
        self.assertEqual(self.ask(f"SELECT min(length(s)) FROM '{url}'"), [(32,)])
        self.assertFalse(six.broken)

    def test_a_new_version_is_read(self):
        for name in ("t.parquet", "t.csv", "t.csv.gz", "t.jsonl"):
            for first in (0, 1):
                url, _ = self.put(name, rows(first))
                self.assertEqual(self.ask(TOTALS.format(url)), totals(first), name)
                self.front.take_bytes()
                self.assertEqual(self.ask(TOTALS.format(url)), totals(first), name)
                self.assertEqual(self.front.take_bytes(), 0, name)
                self.assertEqual(self.ask(TOTALS.format(url), "duckdb"), totals(first), name)

    def test_a_fault_that_passes_is_retried_and_one_that_stays_is_an_error(self):
        urls = [self.put(name, rows())[0] for name in ("t.parquet", "t.csv")]
        readers = [(urls[0], "native"), (urls[0], "duckdb"), (urls[1], "native")]
        for (name, (how, word)), (url, executor) in itertools.product(FAULTS.items(), readers):
            with self.subTest(name, url=url, executor=executor):
                db = self.connect()
                db.sql(f"SET http_timeout = {1 if name == 'timeout' else 60}")
                db.sql("SET http_retries = 0")
                self.spoil(how)
                with self.assertRaisesRegex(kiln.InputError, word) as caught:
                    self.ask(TOTALS.format(url), executor, db)
                self.assertIn(url.rpartition("/")[2], str(caught.exception))
                db.sql("SET http_retries = 9")
                count = self.spoil(how, times=1)
                self.assertEqual(self.ask(TOTALS.format(url), executor, db), totals())
                self.assertGreater(next(count), 1)

    def test_a_file_that_changes_during_a_read_is_an_error(self):
        for name, executor in itertools.product(("t.parquet", "t.csv"), ("native", "duckdb")):
            with self.subTest(name, executor=executor):
                self.front.fault = None
                url, _ = self.put(name, rows(), "ROW_GROUP_SIZE 2000" * name.endswith("t"))
                once = threading.Lock()
                changed = []

                def change(reply, name=name, once=once, changed=changed):
                    with once:
                        if not changed:
                            changed.append(self.put(name, rows(10**6)))
                    return reply

                self.spoil(change)
                db = self.connect()
                with self.assertRaisesRegex(kiln.InputError, "changed|416"):
                    self.ask(f"SELECT max(s), max(g) FROM '{url}'", executor, db)
                self.assertEqual(self.ask(TOTALS.format(url), executor, db), totals(10**6))

    def test_a_timeout_ends_a_query_whose_server_hangs(self):
        url, _ = self.put("t.parquet", rows())
        released = threading.Event()
        self.addCleanup(released.set)
        self.spoil(lambda reply: (released.wait(60), reply)[1])
        with self.assertRaises(kiln.TimeoutError):
            self.db.sql(TOTALS.format(url), timeout=1).fetchall()
        released.set()
        self.assertEqual(self.ask(TOTALS.format(url)), totals())

    def test_columns_that_duckdb_reads_for_kiln(self):
        url, _ = self.put(
            "part=7/t.parquet",
            f"SELECT i::INT AS i FROM ({rows()})",
            "COMPRESSION brotli, ROW_GROUP_SIZE 4096",
        )
        self.db.sql("SET preserve_insertion_order = false")
        table = f"read_parquet('{url}', file_row_number = true)"
        query = f"SELECT min(part), count(*) FILTER (file_row_number = i) FROM {table}"
        self.assertEqual(self.ask(query), [(7, ROWS)])

    def test_duckdb_is_kept_from_trusting_bounds_that_hide_nan(self):
        import pyarrow.parquet

        table = pyarrow.table({"x": [1.0, float("nan"), 2.0]})
        pyarrow.parquet.write_table(table, self.folder / "nan")
        url = self.put_bytes("nan.parquet", (self.folder / "nan").read_bytes())
        for executor in ("native", "duckdb"):
            self.assertEqual(
                self.ask(f"SELECT count(*) FROM '{url}' WHERE x > 5", executor), [(1,)]
            )

    def test_registered_files(self):
        import pyarrow.feather

        for first in (0, 1):
            pyarrow.feather.write_feather(self.db.sql(rows(first)).arrow(), self.folder / "made")
            urls = [self.put(name, rows(first))[0] for name in ("t.parquet", "t.csv", "t.json")]
            urls.append(self.put_bytes("t.arrow", (self.folder / "made").read_bytes()))
            urls.append(self.put("unnamed", rows(first), "FORMAT parquet")[0])
            for number, url in enumerate(urls):
                if first == 0:
                    self.db.register(f"t{number}", url)
                self.assertEqual(self.ask(TOTALS.format(f"t{number}")), totals(first), url)

    def test_a_missing_file_is_named(self):
        with self.assertRaisesRegex(kiln.InputError, r"(?s)nothing\.parquet.*404"):
            self.ask(f"FROM '{self.url('nothing.parquet')}'", "auto")

    def test_the_limits_on_access_hold_for_cached_files_too(self):
        names = ("open/t.parquet", "open/t.csv", "shut/t.parquet", "shut/t.csv")
        urls = [self.put(name, "SELECT 1 AS i")[0] for name in names]
        limits = [
            (["SET enable_external_access = false"], urls),
            (["SET disabled_filesystems = 'HTTPFileSystem,S3FileSystem'"], urls),
            (
                [
                    f"SET allowed_directories = ['{self.url('open')}']",
                    "SET enable_external_access = false",
                ],
                urls[2:],
            ),
        ]
        for settings, refused in limits:
            db = self.connect()
            for url in urls:
                self.ask(f"FROM '{url}'", db=db)
            for setting in settings:
                db.sql(setting)
            for url, executor in itertools.product(urls, ("auto", "duckdb")):
                self.front.log.clear()
                if url not in refused:
                    self.assertEqual(self.ask(f"FROM '{url}'", executor, db), [(1,)])
                    continue
                with self.assertRaisesRegex(kiln.InputError, "disabled by configuration"):
                    self.ask(f"FROM '{url}'", executor, db)
                self.assertEqual(self.front.log, [])

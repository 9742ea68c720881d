"""Streams as tables, and the memory of statements whose rows only pass through."""

import subprocess
import sys
import threading

import kiln
import pyarrow
from harness import ConnectionTest, needs

SCHEMA = pyarrow.schema({"k": pyarrow.int64(), "v": pyarrow.float64()})
# Prints how many MB a script adds to the peak of a process.
GROWTH = """
import re, sys, kiln, numpy, pyarrow
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) // 1000
db = kiln.connect(target="cpu", threads=2)
db.sql("SELECT sum(i) FROM range(9) r(i)").fetchall()
before = peak()
exec(sys.argv[1])
print(peak() - before)
"""


@needs("numpy")
class StreamTest(ConnectionTest):
    def growth(self, script):
        command = [sys.executable, "-c", GROWTH, script]
        return int(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)

    def test_a_producer_runs_on_the_callers_thread_and_may_refill_its_buffers(self):
        import numpy

        threads = set()
        keys, values = numpy.zeros(200_000, "int64"), numpy.ones(200_000)

        def batches():
            for n in range(9):
                threads.add(threading.get_ident())
                keys[:] = n
                yield pyarrow.record_batch([keys, values], schema=SCHEMA)

        self.db.register("feed", pyarrow.RecordBatchReader.from_batches(SCHEMA, batches()))
        self.assertEqual(threads, {threading.get_ident()})
        self.assert_both(
            "SELECT k, sum(v) FROM feed GROUP BY k ORDER BY k", [(n, 2e5) for n in range(9)]
        )

    def test_a_producer_that_fails_gives_its_cause(self):
        def batches():
            yield pyarrow.record_batch([[1], [1.0]], schema=SCHEMA)
            raise ValueError("the feed broke")

        with self.assertRaisesRegex(kiln.InputError, "the feed broke"):
            self.db.register("feed", pyarrow.RecordBatchReader.from_batches(SCHEMA, batches()))

    def test_a_long_stream_is_not_held(self):
        script = """
batches = (pyarrow.record_batch({"v": numpy.arange(n, n + 100_000) ** 2}) for n in range(1200))
schema = pyarrow.schema({"v": pyarrow.int64()})
db.register("feed", pyarrow.RecordBatchReader.from_batches(schema, batches))
assert db.sql("SELECT count(*), min(v) FROM feed").fetchall() == [(120_000_000, 0)]
"""
        self.assertLess(self.growth(script), 640)  # It has 960 MB.

    def test_a_large_result_outlives_later_ones(self):
        # Its wide columns are written in place, range after range.
        self.db.sql("""
            CREATE TABLE t AS SELECT i, (hash(i) >> 1)::BIGINT * (i % 3 - 1) AS signed,
              nullif(i / 8, 1) AS real, nullif(repeat('é', i % 9), 'é') AS text,
              (i - 9) * 1180591620717411303424 AS huge, (i * 4000 - 2e9)::INTEGER AS medium,
              make_timestamp(i * 4000000007 - 99) AS moment
            FROM range(900000) r(i)""")
        queries = [
            f"SELECT {columns} FROM t {rows}"
            for columns in ("*", "i, signed, signed AS again")
            for rows in ("", "WHERE i % 19 > 0", "WHERE i % 19 = 0", "ORDER BY i DESC")
        ]
        self.db.sql("SELECT max(COLUMNS(*)) FROM t").fetchall()
        results = [self.db.execute(query).to_arrow_table() for query in queries]
        for query, result in zip(queries, results, strict=True):
            expected = self.db.sql(query, executor="duckdb").to_arrow_table()
            self.assertTrue(result.equals(expected), query)

    def test_a_long_result_is_not_held(self):
        query = "SELECT repeat('x', 1000) || i FROM range(600_000) r(i) WHERE i % 99 > 0"
        self.assertLess(self.growth(f"""db.sql("COPY ({query}) TO '/dev/null'")"""), 300)

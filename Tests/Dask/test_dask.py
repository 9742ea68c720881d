"""kiln.dask on a cluster of three processes, with DuckDB as the oracle."""

import datetime
import decimal
import gc
import logging
import os
import signal
import tempfile
import threading
import time
import unittest
from collections.abc import Callable
from pathlib import Path

import dask.dataframe
import kiln
import kiln.dask
import pandas
import pyarrow as pa
from distributed import Client, LocalCluster
from kiln.dask import _worker

_TABLES = {
    "fact": """SELECT i // 3 AS k, (i * 7919 % 211)::INTEGER AS d, i, i % 5 = 0 AS flag,
        CASE WHEN i % 13 > 0 THEN 'näme ' || (i * 5 % 23) END AS s,
        (i * 37 % 1000 / 100)::DECIMAL(9,2) AS price, DATE '2020-01-01' + (i % 900)::INT AS day
        FROM range(30000) r(i)""",
    "head": "SELECT i AS k, i * 13 % 97 AS c FROM range(10000) r(i) WHERE i % 10 <> 3",
    "dim": "SELECT (i * 53 % 257)::INTEGER AS d, 'näme ' || (i % 29) AS s FROM range(257) r(i)",
}
_JOIN = """SELECT c, dim.s, count(*), sum(price), count(DISTINCT day) FROM fact JOIN head USING (k)
    LEFT JOIN dim USING (d) GROUP BY ALL ORDER BY ALL"""
_ENDLESS = "SELECT sum(a.i * b.i % (c.i + 1)) FROM fact a, fact b, fact c"


def _running_stages() -> int:
    return len(_worker._running)


def _resident_shares() -> int:
    gc.collect()
    return sum(isinstance(thing, _worker.Share) for thing in gc.get_objects())


class ClusterTest(unittest.TestCase):
    client: Client
    oracle: kiln.Connection
    folder: Path

    @classmethod
    def setUpClass(cls) -> None:
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        cluster = LocalCluster(
            n_workers=3,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            local_directory=str(cls.folder / "workers"),
            silence_logs=logging.CRITICAL,
        )
        cls.client = cls.enterClassContext(Client(cls.enterClassContext(cluster)))
        cls.oracle = cls.enterClassContext(kiln.connect(target="cpu"))
        for name, rows in _TABLES.items():
            cls.oracle.register(name, cls.write(f"{name}.parquet", rows))

    @classmethod
    def write(cls, name: str, rows: str, options: str = "ROW_GROUP_SIZE 2048") -> Path:
        path = cls.folder / name
        cls.oracle.sql(f"COPY ({rows}) TO '{path}' (FORMAT parquet, {options})", executor="duckdb")
        return path

    def setUp(self) -> None:
        self.client.wait_for_workers(3)
        self.cluster = self.enterContext(kiln.dask.connect(self.client, broadcast_limit=0))
        for name in _TABLES:
            self.cluster.register(name, self.folder / f"{name}.parquet")

    def check(self, query: str) -> kiln.dask.Result:
        actual, expected = self.cluster.sql(query), self.oracle.sql(query, executor="duckdb")
        self.assertEqual((actual.columns, actual.types), (expected.columns, expected.types))
        self.assertEqual(actual.fetchall(), expected.fetchall(), self.cluster.explain(query))
        return actual

    def wait_until(self, count: Callable[[], int], holds: Callable[[int], bool]) -> None:
        deadline = time.monotonic() + 60
        while not holds(sum(self.client.run(count).values())):
            self.assertLess(time.monotonic(), deadline)
            time.sleep(0.02)

    def test_every_kind_of_exchange(self) -> None:
        shared = """WITH t AS MATERIALIZED (SELECT k, sum(price::DOUBLE) AS x FROM fact GROUP BY k)
            SELECT count(*) > 0 FROM t WHERE x = (SELECT max(x) FROM t)"""
        plans = ""
        for seed in range(4):
            self.cluster._random_seed = seed
            for query in (f"{_JOIN} -- {seed}", f"{shared} -- {seed}"):
                self.check(query)
                plans += self.cluster.explain(query)
        for delivery in ("gather", "broadcast", "shuffle", "keep"):
            self.assertIn(f"then {delivery}", plans)

    def test_tables_sorted_by_their_key_join_in_place(self) -> None:
        moved = self.check("SELECT sum(c * price) FROM fact JOIN head USING (k)").bytes_moved
        self.assertIn(moved, range(1, 200))

    def test_a_key_that_is_sorted_only_by_row_group_is_not_trusted(self) -> None:
        path = self.write("mixed.parquet", "SELECT xor(i, 2047) AS k FROM range(20480) r(i)")
        for connection in (self.cluster, self.oracle):
            connection.register("mixed", path)
        self.check("SELECT count(*) FROM (SELECT k // 1 FROM mixed GROUP BY k)")
        self.check("SELECT count(*), sum(b.k) FROM mixed a JOIN mixed b USING (k)")

    def test_rows_keep_their_order(self) -> None:
        self.check("SELECT *, s FROM fact WHERE d = 7")
        self.check("SELECT i FROM fact LIMIT 5 OFFSET 19998")
        self.check("SELECT * FROM fact WHERE d > 1000")
        self.assertEqual(self.cluster.sql("SELECT ? + 1", [2]).fetchall(), [(3,)])

    def test_partitioned_folder_that_changes(self) -> None:
        self.cluster.register("parts", self.write("parts", "FROM head", "PARTITION_BY (c)"))
        query = "SELECT count(*), sum(c) FROM parts WHERE c < 2"
        [(rows, total)] = self.check(query.replace("parts", "head"))
        self.assertEqual(self.cluster.sql(query).fetchall(), [(rows, total)])
        self.write("parts/c=1/more.parquet", "SELECT 1::BIGINT AS k")
        self.assertEqual(self.cluster.sql(query).fetchall(), [(rows + 1, total + 1)])

    def test_data_frames_and_arrow(self) -> None:
        frame = pandas.DataFrame({"d": range(100), "t": ["a", None, "c", "d"] * 25}).set_index("d")
        self.cluster.register("frame", dask.dataframe.from_pandas(frame, npartitions=7))
        row = {"x": decimal.Decimal("1.50"), "day": datetime.date(2020, 1, 2), "other": [1]}
        self.cluster.register("One", pa.Table.from_pylist([row]))
        result = self.cluster.sql(
            "SELECT count(t), sum(d * x), max(day) FROM frame JOIN dim USING (d), one"
        )
        self.assertEqual(result.fetchall(), [(75, decimal.Decimal(7425), row["day"])])

    def test_errors_name_their_cause(self) -> None:
        for kind, message, query in [
            (kiln.InputError, "nowhere", "SELECT nowhere FROM fact"),
            (kiln.ExecutionError, "(?i)overflow", "SELECT max(i + 9223372036854745810) FROM fact"),
            (kiln.UnsupportedError, "only queries", "CREATE TABLE t(i INT)"),
            (kiln.UnsupportedError, "only registered", f"FROM '{self.folder}/dim.parquet'"),
            (kiln.UnsupportedError, "list", "SELECT len(list(i)) FROM fact"),
            (kiln.UnsupportedError, "PIVOT", "PIVOT dim ON s USING sum(d)"),
        ]:
            with self.subTest(query), self.assertRaisesRegex(kind, message):
                self.cluster.sql(query)
        with self.assertRaisesRegex(kiln.InputError, "no Parquet file"):
            self.cluster.register("fact", self.folder / "missing")
        with self.assertRaisesRegex(kiln.InputError, "abacus"):
            kiln.dask.connect(self.client, target="abacus")
        self.check("SELECT count(*) FROM fact")

    def test_stopping_reaches_running_kernels(self) -> None:
        def interrupt() -> None:
            self.wait_until(_running_stages, lambda count: count > 0)
            time.sleep(0.5)
            self.cluster.interrupt()

        self.cluster.explain(_ENDLESS)
        threading.Thread(target=interrupt).start()
        self.assertRaises(kiln.InterruptedError, self.cluster.sql, _ENDLESS)
        self.wait_until(_running_stages, lambda count: count == 0)
        self.assertRaises(kiln.TimeoutError, self.cluster.sql, _ENDLESS, timeout=0.3)
        self.wait_until(_running_stages, lambda count: count == 0)

    def test_unregistering_frees_the_workers(self) -> None:
        self.check("SELECT max(i) FROM fact")
        self.wait_until(_resident_shares, lambda count: count >= 3)
        self.cluster.unregister("FACT")
        self.wait_until(_resident_shares, lambda count: count == 0)

    def test_worker_killed_during_a_query(self) -> None:
        self.cluster.register("head", dask.dataframe.read_parquet(self.folder / "head.parquet"))
        self.check(_JOIN)
        # While it is stopped, the query cannot end without it.
        victim = min(self.client.run(os.getpid).values())
        os.kill(victim, signal.SIGSTOP)
        threading.Timer(0.3, os.kill, [victim, signal.SIGKILL]).start()
        self.check(_JOIN)


if __name__ == "__main__":
    unittest.main()

"""kiln.dask on a cluster of three processes, with DuckDB as the oracle."""

import datetime
import decimal
import functools
import gc
import logging
import multiprocessing
import os
import signal
import tempfile
import threading
import time
import unittest
import unittest.mock
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import dask.dataframe
import kiln
import kiln.dask
import numpy
import pandas
import pyarrow as pa
import pyarrow.dataset
import pyarrow.fs
import pyarrow.parquet
from distributed import Client, LocalCluster, Scheduler, Worker
from kiln._native import ClusterStop
from kiln.dask import _memory, _parquet, _stages, _worker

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
    return sum(isinstance(thing, _worker.Share) for thing in gc.get_objects())


def _open_jobs(dask_worker: Worker) -> int:
    return len(_stages._inbox(dask_worker).awaited)


def _copies(key: str, dask_worker: Worker) -> int:
    return int(key in dask_worker.data)


def _tasks_so_far(dask_scheduler: Scheduler) -> int:
    return int(dask_scheduler.n_tasks)


def _query_forever(scheduler: str, fact: Path, direct: bool) -> None:
    cluster = kiln.dask.connect(Client(scheduler, direct_to_workers=direct), broadcast_limit=0)
    cluster.register("fact", fact)
    cluster.sql(_ENDLESS)


def _pause(paused: bool, dask_worker: Worker) -> None:
    dask_worker.memory_manager.memory_pause_fraction = 1e-9 if paused else 0.8


def _paused(dask_worker: Worker) -> int:
    return int(dask_worker.status.name == "paused")


def _set_memory_limit(limit: int, dask_worker: Worker) -> None:
    dask_worker.memory_manager.memory_limit = limit


def _forget(key: str, holders: list[str], dask_scheduler: Scheduler) -> None:
    """Has Dask compute a result again, as after the loss of a worker."""
    for holder in holders:
        dask_scheduler.worker_send(
            holder, {"op": "free-keys", "keys": [key], "stimulus_id": "test"}
        )
        dask_scheduler.release_worker_data(key, holder, "test")


def _shuffled(number: int) -> pandas.DataFrame:
    return pandas.DataFrame({"x": numpy.random.default_rng().permutation(1000) + number * 1000})


def _swap_device_kind() -> None:
    for runtime in _worker._runtimes.values():
        runtime.kind = {"CPU": "GPU", "GPU": "CPU"}[runtime.kind]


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
            memory_limit="2GB",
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

    def files(self, name: str, tables: dict[str, pa.Table], **options: object) -> Path:
        for file, table in tables.items():
            (self.folder / name / file).parent.mkdir(parents=True, exist_ok=True)
            pyarrow.parquet.write_table(table, self.folder / name / file, **options)
        return self.folder / name

    def rows(self, query: str) -> list[tuple[object, ...]]:
        return self.cluster.sql(query, timeout=60).fetchall()

    def wait_until(self, count: Callable[..., int], holds: Callable[[int], bool]) -> None:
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

    def test_workers_delegate_and_the_result_says_so(self) -> None:
        query = (
            "SELECT d, max(sha1(s || i)), round(entropy(k % 9), 6) FROM fact GROUP BY d ORDER BY d"
        )
        self.assertRegex(" ".join(self.check(query).delegated), "entropy.*sha1")
        self.assertEqual(self.check(_JOIN).delegated, [])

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

    def test_parameters_are_values(self) -> None:
        for value in (1, "1", "it's  ?", 1.5, None):
            self.assertEqual(self.cluster.sql("SELECT ?", [value]).fetchall(), [(value,)])

    def test_files_are_typed_as_in_one_process(self) -> None:
        early, late = datetime.datetime(1500, 1, 1), datetime.datetime(9999, 12, 31)
        tables = {
            "zip=01/day=2024-02-29/a.parquet": pa.table({"At": [early], "n": [1], "l": [[1]]}),
            "zip=1/day=2024-03-01/a.parquet": pa.table({"n": [2], "at": [late], "l": [[2]]}),
        }
        path = self.files("typed", tables, use_deprecated_int96_timestamps=True, store_schema=False)
        right = [
            (1, early, "01", datetime.date(2024, 2, 29)),
            (2, late, "1", datetime.date(2024, 3, 1)),
        ]
        elsewhere = pyarrow.fs.SubTreeFileSystem(str(self.folder), pyarrow.fs.LocalFileSystem())
        for source in (
            path,
            f"file://{path}",
            f"{path}/*/*/*.parquet",
            pyarrow.dataset.dataset(path, partitioning="hive"),
            pyarrow.dataset.dataset("typed", filesystem=elsewhere, partitioning="hive"),
        ):
            with self.subTest(source):
                self.cluster.register("typed", source)
                self.assertEqual(self.rows('SELECT n, "at", zip, day FROM typed'), right)
                self.assertEqual(self.rows("SELECT l FROM typed"), [([1],), ([2],)])
        query = """SELECT {'x': x} AS s, list(l ORDER BY n)
                   FROM typed, unnest(l || [7]) u(x) GROUP BY s ORDER BY s"""
        self.assertEqual(
            self.rows(query), [({"x": 1}, [[1]]), ({"x": 2}, [[2]]), ({"x": 7}, [[1], [2]])]
        )

    def test_shares_begin_and_end_anywhere(self) -> None:
        random = numpy.random.default_rng(5)
        for case, codec in enumerate(["snappy", "brotli", "zstd", "brotli"]):
            sizes = [0, 1] if case == 0 else random.integers(0, 40, 4)
            parts = [random.integers(0, 1000, size) for size in sizes]
            tables = {f"{i}.parquet": pa.table({"x": x}) for i, x in enumerate(parts)}
            path = self.files(f"cut{case}", tables, compression=codec, row_group_size=case**3 + 3)
            self.cluster.register("cut", path)
            self.assertEqual(self.rows("FROM cut"), [(x,) for part in parts for x in part])

    def test_a_worker_reads_only_its_row_groups_and_columns(self) -> None:
        table = pa.table({"x": [5, 4, 3, 2, 1, 0], "y": range(6)})
        path = self.files("damaged", {"a.parquet": table}, row_group_size=2) / "a.parquet"
        footer = pyarrow.parquet.read_metadata(path)
        with path.open("r+b") as file:
            for group, column in [(0, 0), (1, 1), (2, 0)]:
                chunk = footer.row_group(group).column(column)
                file.seek(chunk.dictionary_page_offset)
                file.write(b"\xff" * chunk.total_compressed_size)
        elsewhere = pyarrow.fs.SubTreeFileSystem(str(self.folder), pyarrow.fs.LocalFileSystem())
        device, stop = self.cluster._local.device, ClusterStop()
        for source in (pyarrow.fs.LocalFileSystem(), str(path)), (elsewhere, "damaged"):
            share = _worker.Share("t", _parquet.ParquetTable(*source).rows_between(2, 4))
            self.assertEqual(share.load(device, {"x"}, stop).rows_below("x", 4), 2)
            self.assertRaises(kiln.InputError, share.load, device, {"y"}, stop)

    def test_a_file_that_changes_gives_rows_of_one_version(self) -> None:
        def rewrite(value: int) -> None:
            before = path.stat()
            self.files("versions", {"a.parquet": pa.table({"x": [value] * 9, "y": [value] * 9})})
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

        path = self.files("versions", {"a.parquet": pa.table({"x": [1]})}) / "a.parquet"
        self.cluster.register("versions", path)
        rewrite(1)
        self.assertEqual(self.rows("SELECT max(y) FROM versions"), [(1,)])
        table: Any = self.cluster._tables["versions"]
        self.assertTrue(table.source.files.is_current())
        self.files("versions", {"beside.parquet": pa.table({"x": [0]})})
        self.assertEqual(self.rows("SELECT max(y) FROM versions"), [(1,)])
        self.assertIs(self.cluster._tables["versions"], table)
        rewrite(2)
        self.assertEqual(self.rows("SELECT max(y) FROM versions"), [(2,)])

        # Now between the client's look at the file, and the workers' reading of another column.
        pending, summarize = [3], self.cluster._summarize

        def summarize_late(*arguments: Any) -> None:
            if pending:
                rewrite(pending.pop())
            summarize(*arguments)

        with unittest.mock.patch.object(self.cluster, "_summarize", summarize_late):
            self.assertEqual(self.rows("SELECT DISTINCT x, y FROM versions"), [(3, 3)])
            pending += range(4, 9)
            with self.assertRaisesRegex(kiln.InputError, "files of versions changed"):
                self.cluster.sql("SELECT min(x) FROM versions")
        path.unlink()
        self.assertRaisesRegex(kiln.InputError, "a.parquet", self.rows, "FROM versions")
        self.assertEqual(self.rows("SELECT count(*) AS versions FROM dim"), [(257,)])

    def test_a_dataset_keeps_what_only_it_knows(self) -> None:
        path = self.files("years", {f"{x}/a.parquet": pa.table({"n": [x]}) for x in (2023, 2024)})
        dataset = pyarrow.dataset.dataset(path, partitioning=["year"])
        self.cluster.register("years", dataset)
        self.assertEqual(self.rows("SELECT n, year FROM years"), [(2023, 2023), (2024, 2024)])
        with self.assertRaisesRegex(kiln.InputError, "filter"):
            self.cluster.register("years", dataset.filter(pyarrow.dataset.field("n") > 2023))

    def test_frames_have_the_values_of_one_process(self) -> None:
        sizes = pandas.Categorical(["S", "L", "M", "L", None, "S"], ["S", "M", "L", "XL"], True)
        frame = pandas.DataFrame({"size": sizes, "n": [1.5, numpy.nan, 3, 4, 5, 6], 7: range(6)})
        frame["N"] = frame[7] * 2
        query = 'SELECT size, n, "7", N_1 FROM sizes ORDER BY size, "7"'
        self.oracle.register("sizes", frame)
        right = self.oracle.sql(query)
        self.assertEqual([row[0] for row in right], ["S", "S", "M", "L", "L", None])
        for data in dask.dataframe.from_pandas(frame, npartitions=4), frame:
            self.cluster.register("sizes", data)
            got = self.cluster.sql(query)
            self.assertEqual((got.types, got.fetchall()), (right.types, right.fetchall()))

        objects: Any = [[1, 2], [0.5, None]], [[decimal.Decimal("0.1")], [0.5]], [["a"], [1]]
        for number, (one, other) in enumerate(objects):
            parts = [dask.delayed(pandas.DataFrame)({"x": x, "n": 1}) for x in (one, other)]
            with dask.config.set({"dataframe.convert-string": False}):
                data = dask.dataframe.from_delayed(parts, verify_meta=False)
            self.cluster.register("mixed", data)
            self.assertEqual(self.rows("SELECT sum(n) FROM mixed"), [(len(one + other),)])
            if number == 0:
                self.assertEqual(self.rows("SELECT sum(x) FROM mixed"), [(3.5,)])
            else:
                self.assertRaisesRegex(
                    kiln.InputError, "differ in type", self.rows, "SELECT x FROM mixed"
                )

        values = numpy.arange(4)
        self.cluster.register("edited", pa.table({"x": values}))
        values[:] = 0
        self.assertEqual(self.rows("SELECT sum(x) FROM edited"), [(6,)])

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
            (kiln.UnsupportedError, "uuidv7", "SELECT uuidv7() FROM fact"),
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
        self.client.run(gc.disable)  # Nothing must be left to the collector, even by a failure.
        self.addCleanup(self.client.run, gc.enable)
        self.check("SELECT max(i) FROM fact")
        overflow = "SELECT d, max(i + 9223372036854745810) FROM fact GROUP BY d"
        self.assertRaises(kiln.ExecutionError, self.cluster.sql, overflow)
        self.cluster.explain(_ENDLESS)
        self.assertRaises(kiln.TimeoutError, self.cluster.sql, _ENDLESS, timeout=0.5)
        self.wait_until(_resident_shares, lambda count: count >= 3)
        self.cluster.unregister("FACT")
        self.wait_until(_resident_shares, lambda count: count == 0)
        self.wait_until(_open_jobs, lambda count: count == 0)

    def test_a_client_that_dies_leaves_nothing_running(self) -> None:
        for direct in (True, False):
            arguments = self.client.scheduler.address, self.folder / "fact.parquet", direct
            other = multiprocessing.get_context("spawn").Process(
                target=_query_forever, args=arguments
            )
            other.start()
            self.addCleanup(other.kill)
            self.wait_until(_open_jobs, lambda count: count == 3)
            other.kill()
            other.join()
            for left in (_open_jobs, _running_stages, _resident_shares):
                self.wait_until(left, lambda count: count == 0)

    def test_a_repeated_query_takes_no_task(self) -> None:
        self.cluster._random_seed = 1
        self.check(_JOIN)
        self.assertIn("then shuffle", self.cluster.explain(_JOIN))
        before = self.client.run_on_scheduler(_tasks_so_far)
        stages = len(self.check(_JOIN).stage_seconds)
        self.assertEqual(self.client.run_on_scheduler(_tasks_so_far), before)
        self.assertEqual(stages, self.cluster.explain(_JOIN).count("Stage "))

    def test_a_stage_is_compiled_again_only_for_other_rows(self) -> None:
        def program() -> object:
            [(compiled, _)] = self.cluster._local._programs.values()
            return compiled

        def total(values: list[int]) -> object:
            self.cluster.register("t", pa.table({"x": values}))
            return self.rows("SELECT sum(x) FROM t")

        self.assertEqual(total([1, 2, 3]), [(6,)])
        first = program()
        self.assertEqual(total([1, 2, 3]), [(6,)])
        self.assertIs(program(), first)
        self.assertEqual(total([1, 2, 4]), [(7,)])
        self.assertIsNot(program(), first)

    def test_two_keys_filter_an_earlier_stage(self) -> None:
        sales = (
            "SELECT i * 7919 % 100003 AS a, i * 31 % 997 AS b, i % 9 AS n FROM range(8000000) r(i)"
        )
        few = "SELECT i * 30011 % 100003 AS a, i * 77 % 997 AS b FROM range(30) r(i)"
        for name, rows in ("sales", sales), ("few", few):
            path = self.write(f"{name}.parquet", rows, "CODEC snappy")
            for connection in (self.cluster, self.oracle):
                connection.register(name, path)
        query = """SELECT max(n) FROM (SELECT a, b, sum(n) AS n FROM sales GROUP BY ALL)
            WHERE a IN (SELECT a FROM few) AND b IN (SELECT b FROM few)"""
        self.assertLess(self.check(query).bytes_moved, 100_000, self.cluster.explain(query))

    def test_workers_in_the_client_process(self) -> None:
        with (
            LocalCluster(n_workers=2, processes=False, dashboard_address="127.0.0.1:0") as threads,
            Client(threads, set_as_default=False) as near,
            kiln.dask.connect(near, broadcast_limit=0) as self.cluster,
        ):
            for name in _TABLES:
                self.cluster.register(name, self.folder / f"{name}.parquet")
            self.check(_JOIN)
            self.check("FROM fact")
            self.assertRaises(kiln.TimeoutError, self.cluster.sql, _ENDLESS, timeout=1)

    def test_many_queries_at_once(self) -> None:
        self.cluster._random_seed = 1
        right = self.oracle.sql(_JOIN).fetchall()
        with ThreadPoolExecutor(6) as threads:
            self.assertEqual(list(threads.map(self.rows, [_JOIN] * 24)), [right] * 24)

    def test_values_cross_an_exchange_unchanged(self) -> None:
        columns = """i, (i % 256 - 128)::TINYINT, (i % 200 - 30000)::SMALLINT, i * 300000007,
            (i % 2 * 18446744073709551615)::UBIGINT, 9223372036854775807 - i, i % 3 = 0,
            i::HUGEINT * i * i - 170141183460469231731687303715884105727, (i - 9)::HUGEINT,
            (i % 3 - 1) * 170141183460469231731687303715884105727, nullif(i % 7, 0) * -price,
            -(i % 2)::DOUBLE, i::FLOAT, to_days(i::INT), s, day, [i, NULL, d][:i % 4],
            [d, k]::INT[2], {'s': s, 'l': [[s], []]}, MAP {d: s},
            (i % 2)::VARCHAR::ENUM('0', '1'), NULL::INT"""
        self.check(f"SELECT {columns} FROM fact")
        self.check(f"SELECT {columns} FROM fact WHERE i = 29999")
        self.check(
            f"SELECT {columns}, rank() OVER (PARTITION BY d ORDER BY i) FROM fact ORDER BY 1"
        )

    def test_a_client_that_cannot_reach_the_workers(self) -> None:
        async def refuse(**_: object) -> None:
            raise OSError("no route")

        rpc = unittest.mock.Mock(limit=512, return_value=unittest.mock.Mock(kiln=refuse))
        with unittest.mock.patch.object(self.client, "rpc", rpc):
            self.setUp()
        self.check(_JOIN)
        self.check("FROM fact")
        self.assertRaises(kiln.TimeoutError, self.cluster.sql, _ENDLESS, timeout=1)
        self.wait_until(_running_stages, lambda count: count == 0)
        self.test_worker_killed_during_a_query()

    def test_a_share_that_dask_moves_is_made_again(self) -> None:
        self.check("SELECT max(i) FROM fact")
        first, second, _ = self.cluster._workers
        share = self.cluster._tables["fact"].on(first, 0)
        self.client.replicate([share], workers=[first.address, second.address])
        self.client.run_on_scheduler(_forget, share.key, [first.address])
        self.wait_until(functools.partial(_copies, share.key), lambda count: count == 1)
        self.check("SELECT max(i) FROM fact")

    def test_worker_killed_during_a_query(self) -> None:
        self.cluster.register("head", dask.dataframe.read_parquet(self.folder / "head.parquet"))
        self.check(_JOIN)
        # While it is stopped, the query cannot end without it.
        victim = min(self.client.run(os.getpid).values())
        os.kill(victim, signal.SIGSTOP)
        threading.Timer(0.3, os.kill, [victim, signal.SIGKILL]).start()
        self.check(_JOIN)

    def test_a_successor_at_the_same_address_runs_no_task(self) -> None:
        gone = _worker.Worker(self.cluster._workers[0].address, "an earlier incarnation")
        task = self.client.submit(_worker.pinned, gone, int, workers=[gone.address])
        self.assertRaisesRegex(_worker.Retry, "restarted", task.result)
        self.cluster._workers[0] = gone
        self.check(_JOIN)
        self.assertNotIn(gone, self.cluster._workers)

    def test_tables_outlast_lost_partitions_and_a_restart(self) -> None:
        parts = [dask.delayed(_shuffled)(number) for number in range(2)]
        frame = dask.dataframe.from_delayed(parts, meta={"x": "int64"})
        self.cluster.register("f", frame)
        self.cluster.register("local", pa.table({"x": range(5)}))
        query = """SELECT (SELECT count(DISTINCT x) FROM f), (SELECT sum(x) FROM local),
            (SELECT count(DISTINCT s) FROM dim)"""
        self.assertEqual(self.rows(query), [(2000, 10, 29)])

        # The first partition lies in two shares, of which one stays as it is.
        table: Any = self.cluster._tables["f"]
        first = table.source._futures[0]
        holders = self.client.who_has([first])[first.key]
        table.keep_only(self.cluster._workers[:1])
        self.client.run_on_scheduler(_forget, first.key, holders)
        self.assertEqual(self.rows(query), [(2000, 10, 29)])

        self.cluster.register(
            "kept", dask.dataframe.from_pandas(_shuffled(5), npartitions=2).persist()
        )
        gc.disable()  # Failed attempts leave cycles, which must not hold the workers' columns.
        self.addCleanup(gc.enable)
        self.client.restart()
        self.assertEqual(self.rows(query), [(2000, 10, 29)])
        self.assertRaisesRegex(kiln.InputError, "persisted", self.rows, "FROM kept")
        self.cluster.close()
        self.wait_until(_resident_shares, lambda count: count == 0)

    def test_paused_workers(self) -> None:
        self.addCleanup(self.client.run, _pause, False)
        self.check("SELECT sum(i) FROM fact")
        self.client.run(_pause, True, workers=[self.cluster._workers[1].address])
        self.wait_until(_paused, lambda count: count == 1)
        self.check("SELECT sum(i) FROM fact")

        self.client.run(_pause, True)
        self.wait_until(_paused, lambda count: count == 3)
        with unittest.mock.patch("kiln.dask._connection._WAIT_FOR_WORKER_SECONDS", 0.2):
            self.assertRaisesRegex(kiln.OutOfMemoryError, "paused", self.rows, _JOIN)
        self.client.run(_pause, False)
        self.check("SELECT sum(i) FROM fact")

    def test_a_worker_stays_within_its_memory_limit(self) -> None:
        # Each worker's share is 256 MB, which is more than it has room for.
        columns = ", ".join(f"(i % 4 + {n})::DOUBLE AS c{n}" for n in range(8))
        path = self.write(
            "large.parquet", f"SELECT {columns} FROM range(12000000) r(i)", "CODEC zstd"
        )
        limit = max(self.client.run(_memory.resident_bytes).values()) + 250 * 10**6
        self.addCleanup(self.client.run, _set_memory_limit, 2 * 10**9)
        self.client.run(_set_memory_limit, limit)
        before = self.client.run(os.getpid)
        with kiln.dask.connect(self.client, target="cpu", memory_limit="1TB") as limited:
            limited.register("large", path)
            sums = limited.sql("SELECT sum(COLUMNS(*)) FROM large", timeout=60).fetchone()
            self.assertEqual(sums, tuple(12e6 * (1.5 + n) for n in range(8)))
            self.assertLess(max(self.client.run(_memory.resident_bytes).values()), 0.8 * limit)
            # A median cannot run in parts.
            query = "SELECT median(i * 7919 % 1000003) FROM range(200000000) r(i)"
            self.assertRaises(kiln.OutOfMemoryError, limited.sql, query)
        self.assertEqual(self.client.run(os.getpid), before)

    def test_devices_of_different_kinds_are_refused(self) -> None:
        odd = [self.cluster._workers[1].address]
        self.client.run(_swap_device_kind, workers=odd)
        self.addCleanup(self.client.run, _swap_device_kind, workers=odd)
        self.assertRaisesRegex(kiln.InputError, "last bits", kiln.dask.connect, self.client)
        self.assertRaisesRegex(kiln.InputError, odd[0], self.cluster.sql, _JOIN)


if __name__ == "__main__":
    unittest.main()

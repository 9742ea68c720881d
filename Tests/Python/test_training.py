"""Matrices, embeddings and minibatches."""

import collections
import gc
import itertools
import math

import kiln
from harness import ConnectionTest, needs, run_python

ROWS = """SELECT i AS id, (i % 7 - 3) / 4 AS x, nullif(i % 5, 0)::DECIMAL(4,1) AS some,
                 i % 2 = 1 AS odd FROM range(?) r(i)"""


def host(tensor):
    import numpy

    return numpy.from_dlpack(tensor, device="cpu")


@needs("numpy")
class TrainingTest(ConnectionTest):
    def assert_same(self, tensor, expected):
        import numpy

        self.assertEqual(tensor.__dlpack_device__()[0], 2 if self.target == "gpu" else 1)
        numpy.testing.assert_array_equal(host(tensor), expected, strict=True)

    def test_a_matrix_of_each_size_and_type(self):
        import numpy

        for rows, dtype in itertools.product((0, 1, 33, 60_001), ("float16", "float32", "float64")):
            i = numpy.arange(rows)
            some = numpy.where(i % 5 == 0, math.nan, i % 5)
            expected = numpy.stack([i, (i % 7 - 3) / 4, some, i % 2], axis=1).astype(dtype)
            matrix = self.db.matrix(ROWS, [rows], dtype=numpy.dtype(dtype), nulls="nan")
            self.assertEqual((matrix.shape, matrix.dtype, len(matrix)), ((rows, 4), dtype, rows))
            self.assert_same(matrix, expected)
        for dtype in (numpy.int8, numpy.uint16, numpy.int32, numpy.int64, numpy.bool_):
            matrix = self.db.matrix("SELECT i, i * 2 AS i FROM range(3) r(i)", dtype=dtype)
            self.assert_same(matrix, numpy.array([[0, 0], [1, 2], [2, 4]], dtype))

    def floats_around(self, halves):
        """Each of those FLOATs, each tie between two, and their neighbours."""
        import numpy

        ties = (halves[:-1].astype("float64") + halves[1:]) / 2
        bits = numpy.concatenate([halves, ties.astype("float32")]).view("uint32")
        near = numpy.concatenate([bits, bits + 1, bits[1:] - 1]).view("float32")
        return numpy.concatenate([near, -near, [math.inf, -math.inf]], dtype="float32")

    def test_float16_rounds_as_numpy_does(self):
        import numpy

        x = self.floats_around(
            numpy.arange(0x7C00, dtype="uint16").view("float16").astype("float32")
        )
        self.assert_same(self.db.tensors("FROM x", dtype="float16")["column0"], x.astype("float16"))
        self.assertTrue(
            math.isnan(host(self.db.matrix("SELECT 'nan'::FLOAT", dtype="float16"))[0, 0])
        )

    def test_bfloat16_is_the_nearest_and_a_tie_goes_to_even(self):
        import numpy

        exact = (numpy.arange(0x7F80, dtype="uint32") << 16).view("float32")
        x = self.floats_around(exact)[:-2]
        matrix = self.db.matrix("FROM x", dtype="bfloat16")
        self.assertEqual(matrix.dtype, "bfloat16")
        # NumPy has no bfloat16, so it gets the bits.
        bits = host(kiln.Tensor(x.shape, kiln._dlpack.ELEMENTS["uint16"], matrix._memory))
        size = abs(x).astype("float64")
        low = numpy.searchsorted(exact, size, side="right") - 1
        below, above = size - exact[low], numpy.append(exact, math.inf)[low + 1] - size
        nearest = low + ((above < below) | ((above == below) & (low % 2 == 1)))
        self.assertTrue((bits & 0x7FFF == nearest).all())
        self.assertTrue(((bits >> 15 == 1) == numpy.signbit(x))[x != 0].all())

    def test_embeddings_in_and_out(self):
        import numpy
        import pyarrow.parquet

        e = numpy.random.default_rng(1).random((3000, 70), "float32")
        self.db.register("docs", {"id": numpy.arange(3000), "e": e})
        self.assertEqual(self.db.sql("FROM docs LIMIT 0").types, ["BIGINT", "FLOAT[70]"])
        out = self.db.tensors("FROM docs WHERE id % 3 = 1 ORDER BY id DESC")
        self.assert_same(out["id"], numpy.arange(2998, 0, -3))
        self.assert_same(out["e"], e[2998:0:-3])
        pyarrow.parquet.write_table(self.db.sql("FROM docs").arrow(), self.folder / "d.parquet")
        query = f"SELECT id, e::FLOAT[], -id FROM '{self.folder}/d.parquet'"
        ids = numpy.arange(3000)[:, None]
        self.assert_same(self.db.matrix(query, dtype="float64"), numpy.hstack([ids, e, -ids]))
        nearest = "SELECT id FROM docs ORDER BY array_distance(e, ?::FLOAT[70]) LIMIT 1"
        self.assertEqual(self.db.sql(nearest, [e[17]]).fetchall(), [(17,)])
        self.db.register("again", out)
        self.assert_same(self.db.matrix("SELECT e FROM again"), e[2998:0:-3])

    def test_nulls_in_embeddings(self):
        import numpy

        expected = numpy.array([[math.nan] * 2, [1, math.nan], [3, 4]], "float32")
        for kind in ("INT[]", "INT[2]"):
            query = f"SELECT e::{kind} AS e FROM (VALUES (NULL), ([1, NULL]), ([3, 4])) v(e)"
            self.assert_same(self.db.matrix(query, nulls="nan"), expected)
            self.assertRaisesRegex(kiln.ExecutionError, "e has a NULL", self.db.matrix, query)
        flags = self.db.tensors("SELECT [i = 0, i = 1] AS f FROM range(2) r(i)")["f"]
        self.assert_same(flags, numpy.eye(2, dtype=bool))

    def test_what_a_matrix_cannot_hold_is_named(self):
        for query, options, message in (
            ("SELECT 1, nullif(i, 70) AS v FROM range(99) r(i)", {}, "column v has a NULL"),
            ("SELECT 1, range(i) AS v FROM range(3) r(i)", {}, "v has lists of different"),
            ("SELECT 1, 65520 AS v", {"dtype": "float16"}, "v has a number too large"),
            ("SELECT 300 AS v", {"dtype": "int8"}, "300"),
            ("SELECT 'a' AS v", {}, "v is a VARCHAR"),
            ("SELECT [[1]] AS v", {}, r"v is a INTEGER\[\]\[\]"),
            ("SELECT 1", {"dtype": "complex64"}, "use one of float16"),
            ("SELECT 1", {"dtype": "int32", "nulls": "nan"}, "int32 has no NaN"),
            ("SELECT 1", {"nulls": "zero"}, "nulls must be"),
            ("SELECT 1; SELECT 2", {}, "one query"),
        ):
            with self.subTest(message), self.assertRaisesRegex(kiln.Error, message):
                self.db.matrix(query, **options)

    def test_copies(self):
        import numpy

        tensor = self.db.matrix("SELECT i, -i FROM range(3) r(i)")
        copy = numpy.from_dlpack(tensor, device="cpu", copy=True)
        copy[:] = 9
        self.assertEqual(numpy.asarray(tensor).tolist(), [[0, 0], [1, -1], [2, -2]])
        if self.target == "gpu":
            self.assertRaises(BufferError, numpy.from_dlpack, tensor, device="cpu", copy=False)
        else:
            self.assertTrue(numpy.shares_memory(numpy.from_dlpack(tensor), numpy.asarray(tensor)))
            self.assertFalse(
                numpy.shares_memory(numpy.from_dlpack(tensor, copy=True), host(tensor))
            )

    def test_batches_in_order(self):
        query = "SELECT i, i * 2 FROM range(10) r(i)"
        batches = self.db.batches(query, size=4)
        self.assertEqual((len(batches), [len(x) for x in batches]), (3, [4, 4, 2]))
        if self.target == "cpu":
            host(next(iter(batches)))[:] = -1  # The next epoch does not see it.
        rows = [row for batch in batches for row in host(batch).tolist()]
        self.assertEqual(rows, [[i, i * 2] for i in range(10)])
        whole = self.db.batches(query, size=4, drop_last=True)
        self.assertEqual((len(whole), [len(x) for x in whole]), (2, [4, 4]))
        self.assertEqual(list(self.db.batches(f"{query} WHERE i < 0", size=4, shuffle=True)), [])
        for options, message in (
            ({"size": 0}, "size must be"),
            ({"size": 1, "labels": "y"}, "no column y, but i"),
            ({"size": 1, "labels": ["i", "(i * 2)"]}, "besides its labels"),
        ):
            self.assertRaisesRegex(kiln.InputError, message, self.db.batches, query, **options)

    def orders(self, db, rows, epochs, seed):
        query = "SELECT [i, -i] AS e, i AS y, i + 1 FROM range(?) r(i)"
        batches = db.batches(query, [rows], size=1000, labels="y", shuffle=True, seed=seed)
        for _ in range(epochs):
            pairs = [(host(x).tolist(), host(y).tolist()) for x, y in batches]
            order = [i for _, y in pairs for i in y]
            self.assertEqual([r for x, _ in pairs for r in x], [[i, -i, i + 1] for i in order])
            self.assertEqual(sorted(order), list(range(rows)))
            yield tuple(order)

    def test_each_epoch_has_every_row_once_in_an_order_of_the_seed(self):
        for rows in (1, 64, 65, 4097):
            first, second = self.orders(self.db, rows, 2, seed=5)
            self.assertEqual(first == second, rows == 1)
            with kiln.connect(target="cpu") as cpu:
                self.assertEqual(list(self.orders(cpu, rows, 2, seed=5)), [first, second])
        self.assertNotEqual(next(self.orders(self.db, 4097, 1, seed=6)), first)
        self.assertAlmostEqual(sum(a < b for a, b in itertools.pairwise(first)), 2048, delta=100)
        self.assertAlmostEqual(sum(first[:1024]) / 1024, 2048, delta=150)

    def test_every_order_is_as_likely(self):
        counts = collections.Counter(self.orders(self.db, 3, 600, seed=1))
        self.assertEqual(len(counts), 6)
        self.assertGreater(min(counts.values()), 65)

    def test_batches_outlive_their_connection_and_read_a_stream_once(self):
        import pyarrow

        stream = pyarrow.table({"v": [1, 2, 3]}).to_reader()  # noqa: F841
        batches = self.db.batches("FROM stream", size=2)
        self.db.close()
        kept = [host(x) for _ in range(2) for x in batches]
        del batches
        gc.collect()
        self.assertEqual([x.tolist() for x in kept], [[[1], [2]], [[3]]] * 2)

    def test_a_program_may_end_with_tensors_alive(self):
        done = run_python(f"""
            import kiln
            batches = kiln.connect(target="{self.target}").batches("FROM range(9)", size=2)
            capsules = [x.__dlpack__() for x in batches]""")
        self.assertEqual((done.returncode, done.stderr), (0, ""))


class TrainingOnGpuTest(TrainingTest):
    target = "gpu"


@needs("torch")
class TorchLoopTest(ConnectionTest):
    ROWS = 1 << 20
    QUERY = """SELECT a, b, c, (2 * a - 3 * b + 0.5)::FLOAT AS y FROM points WHERE a < 2"""

    def setUp(self):
        super().setUp()
        self.device = "cuda" if self.target == "gpu" else "cpu"
        self.db.sql(f"""CREATE TABLE points AS SELECT i % 101 / 101 AS a, i * 7 % 89 / 89 AS b,
                               i * 3 % 53 / 53 AS c FROM range({self.ROWS}) r(i)""")

    def train(self):
        """The weights, and the address of each batch."""
        import torch

        model = torch.nn.Linear(3, 1, device=self.device)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.3)
        batches = self.db.batches(self.QUERY, size=4096, labels="y", shuffle=True, seed=1)
        addresses = []
        for x, y in itertools.chain(batches, batches):
            x, y = torch.from_dlpack(x), torch.from_dlpack(y)
            self.assertEqual((x.device.type, y.device.type), (self.device, self.device))
            addresses.append(x.data_ptr())
            optimizer.zero_grad()
            torch.nn.functional.mse_loss(model(x)[:, 0], y).backward()
            optimizer.step()
        return torch.cat([model.weight[0], model.bias]), addresses

    def test_it_learns_from_batches_that_are_not_copied(self):
        weights, addresses = self.train()
        self.assertEqual([round(w, 2) for w in weights.tolist()], [2, -3, 0, 0.5])
        self.assertEqual({b - a for a, b in itertools.pairwise(addresses[:256])}, {4096 * 3 * 4})

    def test_types_and_copies(self):
        import torch

        exact = torch.from_dlpack(self.db.matrix(self.QUERY))
        for dtype in (torch.float16, torch.bfloat16):
            tensor = self.db.matrix(self.QUERY, dtype=dtype)
            shared, copy = torch.from_dlpack(tensor), torch.from_dlpack(tensor, copy=True)
            self.assertEqual((copy.dtype, copy.device.type), (dtype, self.device))
            self.assertEqual(shared.data_ptr(), torch.from_dlpack(tensor).data_ptr())
            self.assertNotEqual(shared.data_ptr(), copy.data_ptr())
            self.assertTrue(torch.equal(shared, exact.to(dtype)) and torch.equal(shared, copy))

    def test_duckdbs_call_gives_tensors_on_the_host(self):
        columns = self.db.execute("SELECT i, i / 2 AS half FROM range(2) r(i)").torch()
        self.assertEqual(
            {k: v.tolist() for k, v in columns.items()}, {"i": [0, 1], "half": [0, 0.5]}
        )
        self.assertRaisesRegex(kiln.InputError, "column v", self.db.sql("SELECT NULL v").torch)

    def test_a_models_embeddings_go_in_and_out(self):
        import torch

        e = torch.nn.Embedding(50, 8, device=self.device, dtype=torch.bfloat16).weight
        self.db.register("words", {"id": torch.arange(50, device=self.device), "e": e})
        out = self.db.tensors("SELECT e FROM words WHERE id >= 20", dtype=torch.bfloat16)
        self.assertTrue(torch.equal(torch.from_dlpack(out["e"]), e[20:]))


class TorchLoopOnGpuTest(TorchLoopTest):
    target = "gpu"

    def test_no_rows_pass_through_the_host(self):
        """PyTorch's profiler sees every copy of the process, as the one that it is shown proves."""
        import json

        import torch

        def bytes_copied(work):
            with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as run:
                work()
                torch.cuda.synchronize()
            run.export_chrome_trace(str(self.folder / "trace.json"))
            events = json.loads((self.folder / "trace.json").read_text())["traceEvents"]
            copies = [event for event in events if event.get("cat") == "gpu_memcpy"]
            return sum(event["args"]["bytes"] for event in copies if "DtoD" not in event["name"])

        self.train()  # It loads the table.
        shown = bytes_copied(lambda: host(self.db.matrix(self.QUERY)))
        trained = bytes_copied(self.train)
        print(f"\nA matrix to the host copies {shown:,} bytes; a query and two epochs {trained:,}")
        self.assertGreaterEqual(shown, self.ROWS * 4 * 4)
        self.assertLess(trained, self.ROWS // 4)

"""DLPack, in and out."""

from typing import Any

import kiln
from harness import ConnectionTest, needs


class TensorChecks(ConnectionTest):
    """Run once for each library."""

    def make(self, values: Any) -> Any:
        raise NotImplementedError

    def take(self, tensor: kiln.Tensor) -> Any:
        raise NotImplementedError

    def test_in(self) -> None:
        columns = {"i": self.make([0, 1, 2, 3, 4, 5])[::2], "flag": self.make([True, False, True])}
        self.db.register("t", {**columns, "name": ["a", "b", "c"]})
        self.assert_both("FROM t WHERE flag", [(0, True, "a"), (4, True, "c")])
        matrix = self.make([[1.5, 2.0], [3.0, 4.0]])
        self.assertEqual(self.db.sql("SELECT sum(column0) FROM matrix").fetchall(), [(4.5,)])
        self.db.register("t", {"id": self.make([7, 8]), "e": matrix.T})
        self.assert_both("FROM t", [(7, (1.5, 3.0)), (8, (2.0, 4.0))])
        with self.assertRaisesRegex(kiln.InputError, "values of deep"):
            self.db.register("t", {"deep": self.make([[[1]]])})
        with self.assertRaisesRegex(kiln.InputError, "short has 1 rows, not 3"):
            self.db.register("t", {**columns, "short": self.make([1])})

    def test_out(self) -> None:
        query = """SELECT (i % 3)::TINYINT AS k, sum(i) AS total, k = 1 AS one, max(i) * 0.5 AS half
                   FROM range(?) r(i) GROUP BY k ORDER BY k DESC;"""
        tensors = self.db.tensors(query, [7])
        self.db.close()
        device_type = 2 if self.target == "gpu" else 1
        self.assertEqual({t.__dlpack_device__()[0] for t in tensors.values()}, {device_type})
        taken = {name: self.take(tensor) for name, tensor in tensors.items()}
        del tensors
        self.assertEqual(
            {name: (str(t.dtype).split(".")[-1], t.tolist()) for name, t in taken.items()},
            {
                "k": ("int8", [2, 1, 0]),
                "total": ("int64", [7, 5, 9]),
                "one": ("bool", [False, True, False]),
                "half": ("float64", [2.5, 2.0, 3.0]),
            },
        )

    def test_out_when_long_empty_or_from_duckdb(self) -> None:
        for query, expected in (
            ("SELECT i * 2 AS v FROM range(300000) r(i)", list(range(0, 600000, 2))),
            ("SELECT i AS v FROM range(9) r(i) WHERE i * i = 5", []),
            ("SELECT unnest([3, 1]) + (random() > 2)::INT AS v", [3, 1]),
        ):
            self.assertTrue(self.take(self.db.tensors(query)["v"]).tolist() == expected, query)
        self.assertRaisesRegex(
            kiln.ExecutionError, "v has a NULL", self.db.tensors, "SELECT NULL v"
        )
        self.assertRaisesRegex(kiln.UnsupportedError, "VARCHAR", self.db.tensors, "SELECT 'a'")
        self.assertRaisesRegex(kiln.InputError, "named v", self.db.tensors, "SELECT 1 v, 2 v")


@needs("numpy")
class NumpyTest(TensorChecks):
    def make(self, values: Any) -> Any:
        import numpy

        return numpy.array(values)

    def take(self, tensor: kiln.Tensor) -> Any:
        import numpy

        return numpy.from_dlpack(tensor)


@needs("torch")
class TorchTest(TensorChecks):
    def make(self, values: Any) -> Any:
        import torch

        return torch.tensor(values, device="cuda" if self.target == "gpu" else "cpu")

    def take(self, tensor: kiln.Tensor) -> Any:
        import torch

        return torch.from_dlpack(tensor)


class TorchOnGpuTest(TorchTest):
    target = "gpu"


@needs("cupy")
class CupyOnGpuTest(TensorChecks):
    target = "gpu"

    def make(self, values: Any) -> Any:
        import cupy

        return cupy.array(values)

    def take(self, tensor: kiln.Tensor) -> Any:
        import cupy

        return cupy.from_dlpack(tensor)


del TensorChecks  # So that it does not run by itself.

"""The host's decoder and the kernels read the same remote bytes. This needs only the command."""

import os
import tempfile
import unittest
from pathlib import Path

from front import Front, folder_origin, forget_other_hosts, run_kiln

ROWS = 200_000
TABLE = f"SELECT i, md5(i::VARCHAR) AS s, i % 7 AS g, [i, g] AS l FROM range({ROWS}) r(i)"
QUERY = "SELECT sum(i) AS i, sum(length(s)) AS s, count(*) FILTER (l[1] % 7 = l[2]) AS l FROM '{}';"
ANSWER = f"i,s,l\n{ROWS * (ROWS - 1) // 2},{32 * ROWS},{ROWS}\n"
BY_KERNELS = "device_loads strict_loads"  # A column that they leave to the host is an error.


class DecodersTest(unittest.TestCase):
    def check(self, target, forced):
        scratch = tempfile.TemporaryDirectory()
        self.addCleanup(scratch.cleanup)
        folder = Path(scratch.name)
        forget_other_hosts(folder)
        front = Front(folder_origin(folder))
        self.addCleanup(front.close)
        for codec in ("uncompressed", "snappy", "zstd", "gzip", "lz4"):
            file = folder / f"{codec}.parquet"
            options = f"COMPRESSION {codec}, ROW_GROUP_SIZE 30000"
            run_kiln("cpu", f"COPY ({TABLE}) TO '{file}' ({options})")
            twice = 2 * QUERY.format(f"{front.url}/{file.name}")
            self.assertEqual(
                run_kiln(target, "--no-fallback", twice, KILN_FORCE=forced), 2 * ANSWER
            )
            requests = sum(request.method == "GET" for request, _ in front.log)
            self.assertLess(requests, 25)  # None for the header of a page.
            self.assertLess(front.take_bytes(), 1.02 * file.stat().st_size)

    def test_on_the_host(self):
        self.check("cpu", "")

    def test_by_kernels_on_the_cpu(self):
        self.check("cpu", BY_KERNELS)

    def test_by_kernels_on_a_gpu(self):
        try:
            run_kiln("gpu", "SELECT 1")
        except RuntimeError as error:
            if os.environ.get("KILN_REQUIRE_GPU") == "1":
                raise
            self.skipTest(str(error))
        self.check("gpu", BY_KERNELS)

"""Files on an S3 server on loopback, behind the proxy of front.py."""

import itertools
import tempfile
from pathlib import Path

import kiln
import seaweed
from faults import TOTALS, CommonTests, RemoteTest, rows, totals
from front import Reply, port_origin, run_kiln

NUMBERS = itertools.count()


class S3Test(CommonTests, RemoteTest):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.server = seaweed.Seaweed(seaweed.install(), Path(folder.name))
        cls.addClassCleanup(cls.server.close)

    def setUp(self):
        self.prefix = f"s3://{seaweed.BUCKET}/test{next(NUMBERS)}"
        super().setUp()

    def tearDown(self):
        self.assertEqual(self.server.hosts(), {"0100007F"})  # 127.0.0.1

    def origin(self):
        return port_origin(self.server.port)

    def connect(self):
        db = super().connect()
        # For whatever no secret covers.
        db.sql(
            f"SET GLOBAL s3_endpoint = '{self.front.address}'; SET GLOBAL s3_url_style = 'path';"
            "SET GLOBAL s3_use_ssl = false; SET GLOBAL s3_access_key_id = 'NOBODY';"
            "SET GLOBAL s3_secret_access_key = 'nothing'"
        )
        db.sql(seaweed.secret(self.front.address))
        return db

    def url(self, name):
        return f"{self.prefix}/{name}"

    def put(self, name, query, options=""):
        with kiln.connect(target="cpu", threads=2) as writer:
            writer.sql(seaweed.secret(f"127.0.0.1:{self.server.port}"))
            writer.sql(f"COPY ({query}) TO '{self.url(name)}' {options and f'({options})'}")
            size = self.ask(f"SELECT size FROM read_blob('{self.url(name)}')", "duckdb", writer)
        return self.url(name), size[0][0]

    def put_bytes(self, name, data):
        (self.folder / "sent").write_bytes(data)
        return self.put(
            name, f"SELECT content FROM read_blob('{self.folder}/sent')", "FORMAT blob"
        )[0]

    def test_globs_partitions_and_folders_follow_the_bucket(self):
        for day in (1, 2):
            self.put(f"t/day={day}/a.parquet", f"SELECT {day * 10} AS x")
        self.put("t/_temporary/day=9/a.parquet", "SELECT 1000 AS x")
        self.put("t/schema.json", "SELECT 1")
        self.db.register("t", self.url("t"))
        glob = f"'{self.url('t/day=*/*.parquet')}'"
        self.front.log.clear()
        self.assertEqual(self.ask(f"SELECT x FROM {glob} WHERE day = 1"), [(10,)])
        self.assertEqual(
            [r.path for r, size in self.front.log if "/day%3D2/" in r.path or "/day=2/" in r.path],
            [],
        )
        for expected in ([(30, 3)], [(60, 6)]):
            for table in (glob, "t"):
                self.assertEqual(self.ask(f"SELECT sum(x), sum(day) FROM {table}"), expected)
            self.put("t/day=3/a.parquet", "SELECT 30 AS x")
        with self.assertRaisesRegex(kiln.InputError, "holds no Parquet"):
            self.db.register("t", self.url("nothing/"))

    def test_partitions_have_duckdbs_values_and_cost_no_request(self):
        for folders in (
            "day=2024-01-02/city=a%20b+c",
            "day=NULL/city=__HIVE_DEFAULT_PARTITION__",
            "day=2024-01-03/city=",
        ):
            self.put(f"{folders}/a.parquet", "SELECT 1 AS x FROM range(2)")
        glob = f"'{self.url('*/*/*.parquet')}'"
        self.ask(f"SELECT sum(x) FROM {glob}")
        self.front.take_bytes()
        query = f"SELECT day, city, sum(x) FROM {glob} GROUP BY ALL ORDER BY ALL"
        found = self.ask(query)
        heads = sum(request.method == "HEAD" for request, _ in self.front.log)
        self.assertLessEqual(heads, 3 + 2)  # One for each file, and those of binding.
        self.assertEqual([city for _, city, _ in found], ["a b+c", "", None])
        self.assertEqual(found, self.ask(query, "duckdb"))

    def test_a_bucket_in_another_region(self):
        def only_there(request, reply):
            if "/eu-west-1/" in request.headers["authorization"]:
                return reply
            return Reply(400, {"x-amz-bucket-region": "eu-west-1", "content-length": "0"})

        url, _ = self.put("t.parquet", rows())
        self.front.fault = only_there
        self.assertEqual(self.ask(TOTALS.format(url)), totals())

    def test_a_csv_glob_joins_a_local_file(self):
        self.put("a.csv", "SELECT 1 AS k")
        self.put("b.csv", "SELECT 2 AS k")
        self.put_bytes("0.csv", b"\n")
        (self.folder / "names.csv").write_text("k;name\n1;one\n2;two\n")
        tables = f"'{self.url('*.csv')}' JOIN '{self.folder}/names.csv'"
        query = f"SELECT name FROM {tables} USING (k) ORDER BY k"
        self.assertEqual(self.ask(query), [("one",), ("two",)])
        self.assertEqual(self.ask(f"SELECT sum(k) FROM read_csv('{self.url('*.csv')}')"), [(3,)])

    def test_no_rows_replace_an_older_file(self):
        for condition, count in (("true", 1), ("false", 0)):
            url, _ = self.put("t.jsonl", f"SELECT 1 AS x WHERE {condition}")
            self.assertEqual(self.ask(f"SELECT count(*) FROM '{url}'"), [(count,)])
        with self.assertRaisesRegex(kiln.InputError, "would be empty"):
            self.put("t.csv", "SELECT 1 WHERE false", "HEADER false")

    def test_cached_rows_need_keys_that_still_work(self):
        url, _ = self.put("t.parquet", rows())
        self.assertEqual(self.ask(TOTALS.format(url)), totals())
        for change in (
            seaweed.secret(self.front.address, key="HUSHHUSH"),
            seaweed.secret(self.front.address, key_id="HUSHHUSH"),
            "DROP SECRET lake",
        ):
            self.db.sql(change)
            for query in (
                TOTALS.format(url),
                f"FROM '{self.url('*.parquet')}'",
                f"COPY (SELECT 1) TO '{url}'",
            ):
                with self.assertRaisesRegex(kiln.InputError, "403") as caught:
                    self.ask(query, "auto")
                self.assertNotRegex(str(caught.exception), f"HUSH|NOBODY|{seaweed.KEY_ID}")

    def test_keys_in_settings_of_the_connection_or_in_the_url(self):
        urls = [self.put(name, rows())[0] for name in ("k=1/t.parquet", "t.csv")]
        self.db.sql("DROP SECRET lake")
        keys = f"?s3_access_key_id={seaweed.KEY_ID}&s3_secret_access_key=kiln%2Ftest%2Bsecret"
        for url in urls:
            self.assertEqual(self.ask(TOTALS.format(url + keys)), totals())
        self.db.sql(f"SET SESSION s3_access_key_id = '{seaweed.KEY_ID}'")
        self.db.sql(f"SET SESSION s3_secret_access_key = '{seaweed.SECRET}'")
        self.assertEqual(self.ask(f"SELECT max(k), max(g) FROM '{urls[0]}'"), [(1, 6)])
        self.assertEqual(self.ask(TOTALS.format(self.url("*.csv"))), totals())

    def test_keys_in_the_config(self):
        url, _ = self.put("t.parquet", "SELECT 42 AS x")
        config = {
            "s3_endpoint": self.front.address,
            "s3_url_style": "path",
            "s3_use_ssl": False,
            "s3_access_key_id": seaweed.KEY_ID,
            "s3_secret_access_key": seaweed.SECRET,
        }
        with kiln.connect(target="cpu", config=config) as db:
            self.assertEqual(db.cursor().read_parquet(url).fetchall(), [(42,)])

    def test_keys_in_the_environment(self):
        url, _ = self.put("t.parquet", "SELECT 42 AS x")
        address = f"SET s3_endpoint = '{self.front.address}'; SET s3_url_style = 'path';"
        address += "SET s3_use_ssl = false"
        keys = {"AWS_ACCESS_KEY_ID": seaweed.KEY_ID, "AWS_SECRET_ACCESS_KEY": seaweed.SECRET}
        self.assertEqual(
            run_kiln("cpu", "--no-fallback", f"{address}; FROM '{url}'", **keys), "x\n42\n"
        )

    def test_a_secret_must_be_committed(self):
        url, _ = self.put("t.parquet", rows())
        self.db.sql("BEGIN")
        self.db.sql(seaweed.secret(self.front.address))
        with self.assertRaisesRegex(kiln.InputError, "Commit it"):
            self.ask(TOTALS.format(url))
        self.db.sql("COMMIT")
        self.assertEqual(self.ask(TOTALS.format(url)), totals())

    def test_the_command_reads_and_writes_a_bucket(self):
        secret = seaweed.secret(self.front.address)
        for name in ("a.parquet", "b/part.csv.gz", "c.jsonl"):
            run_kiln("cpu", f"{secret}; SELECT 14 AS x", "-o", self.url(name))
        run_kiln("cpu", seaweed.secret(self.front.address, kind="PERSISTENT"))
        query = "SELECT a.x + b.x + c.x + d.x AS x FROM a, b, c, d"
        tables = ("--data", self.prefix, "--table", f"d={self.url('a.parquet')}")
        self.assertEqual(run_kiln("cpu", "--no-fallback", query, *tables), "x\n56\n")

"""Files on a web server, for which Python's standard library is enough."""

import base64
import os
import shutil
import ssl
import subprocess
import unittest

import kiln
from faults import TOTALS, CommonTests, RemoteTest, rows, totals
from front import Front, Reply, folder_origin


class WebTest(CommonTests, RemoteTest):
    def origin(self):
        return folder_origin(self.folder)

    def url(self, name):
        return f"{self.front.url}/{name}"

    def put(self, name, query, options=""):
        (self.folder / name).parent.mkdir(exist_ok=True)
        with kiln.connect(target="cpu", threads=2) as writer:
            writer.sql(f"COPY ({query}) TO '{self.folder / name}' {options and f'({options})'}")
        return self.url(name), (self.folder / name).stat().st_size

    def put_bytes(self, name, data):
        (self.folder / name).write_bytes(data)
        return self.url(name)

    def test_a_server_without_ranges_sends_each_file_a_few_times(self):
        self.front.origin = folder_origin(self.folder, ranges=False)
        url, size = self.put("t.parquet", rows(), "ROW_GROUP_SIZE 10000")
        self.assertEqual(self.ask(f"SELECT min(length(s)) FROM '{url}'"), [(32,)])
        self.assertLessEqual(self.front.take_bytes(), 3 * size)

    def test_without_an_etag_nothing_is_kept(self):
        self.front.origin = folder_origin(self.folder, etags=False)
        for name in ("t.parquet", "t.csv"):
            for value in (1, 2):
                url, _ = self.put(name, f"SELECT {value} AS c{value}")
                os.utime(self.folder / name, (0, 0))
                self.assertEqual(self.ask(f"SELECT c{value} FROM '{url}'"), [(value,)])
        late = self.put_bytes("late.csv", b"x\n" + b"1\n" * 10**6 + b"0.5\n")
        self.assertEqual(self.ask(f"SELECT sum(x) FROM '{late}'"), [(10**6 + 0.5,)])

    def test_without_an_etag_a_change_during_a_read_shows_by_its_time(self):
        self.front.origin = folder_origin(self.folder, etags=False)
        url, _ = self.put("t.parquet", rows(), "ROW_GROUP_SIZE 2000")
        for moment, executor in enumerate(("native", "duckdb")):
            touch = lambda reply, t=moment: (os.utime(self.folder / "t.parquet", (t, t)), reply)[1]  # noqa: E731
            self.spoil(touch)
            with self.assertRaisesRegex(kiln.InputError, "changed"):
                self.ask(f"SELECT max(s) FROM '{url}'", executor)

    def test_a_presigned_url_allows_only_get(self):
        def only_signed_get(request, reply):
            is_signed = request.method == "GET" and request.path.endswith("?Signature=a%2Fb*&x=[")
            return reply if is_signed else Reply(403, {"content-length": "0"})

        self.front.fault = only_signed_get
        self.db.sql("SET allow_asterisks_in_http_paths = true")
        for name in ("t.parquet", "t.csv", "t.json"):
            url = self.put(name, rows())[0] + "?Signature=a%2Fb*&x=["
            self.db.register("t", url)
            self.assertEqual(self.ask(TOTALS.format(url)), totals())
            self.assertEqual(self.ask(TOTALS.format("t")), totals())
            with self.assertRaisesRegex(kiln.InputError, "403"):
                self.ask(TOTALS.format(url + "expired"))

    def test_a_password_and_a_secret_reach_the_server(self):
        url, _ = self.put("t.parquet", "SELECT 1")
        self.ask(f"FROM '{url.replace('//', '//ann:pw@')}'")
        sent = {request.headers["authorization"] for request, _ in self.front.log}
        self.assertEqual(sent, {"Basic " + base64.b64encode(b"ann:pw").decode()})
        self.front.log.clear()
        self.db.sql("CREATE SECRET (TYPE http, BEARER_TOKEN 'abc')")
        self.ask(f"FROM '{url}'")
        self.assertEqual(
            {request.headers["authorization"] for request, _ in self.front.log}, {"Bearer abc"}
        )

    def test_no_credential_shows(self):
        def signed(name):
            return f"{self.url(name).replace('//', '//ann:HUSH@')}?X-Amz-Signature={'HUSH' * 40}"

        self.put("t.parquet", rows())
        self.put("t.csv", "SELECT 1 AS i")
        self.put("t.json", "SELECT 1 AS i")
        for name in ("bad.parquet", "bad.csv", "bad.json", "bad.arrow"):
            self.put_bytes(name, b'a,b\n1,2\n"3')
        self.db.sql(f"CREATE VIEW v AS FROM '{signed('t.parquet')}'")
        self.db.sql("CALL enable_logging('HTTP')")
        shown = []

        def note_error(work, *arguments):
            with self.assertRaises(kiln.Error, msg=arguments) as caught:
                work(*arguments)
            shown.append(str(caught.exception))

        for name in ("no.parquet", "no.csv", "no.json", "bad.parquet", "bad.csv", "bad.json"):
            note_error(self.db.register, "t", signed(name))
            for executor in ("auto", "native", "duckdb"):
                note_error(self.ask, f"FROM '{signed(name)}'", executor)
        note_error(self.db.register, "t", signed("bad.arrow"))
        for statement in (
            f"SELECT x.y FROM '{signed('t.parquet')}' WHERE nothing",
            f"FROM '{signed('t.parquet')}' WHERE nothing",
            f"FROM read_parquet('{signed('t.parquet')}' '{signed('t.parquet')}')",
            f"FROM read_csv('{signed('bad.csv')}', columns = {{'a': 'DATE'}})",
            f"FROM '{signed('t.unknown')}'",
            f"COPY (SELECT 1) TO '{signed('out.csv')}'",
            "CREATE SECRET (TYPE http BEARER_TOKEN 'HUSH', nothing 1)",
            "CREATE SECRET (TYPE http, EXTRA_HTTP_HEADERS MAP {'Key': 'HUSH'} nothing)",
            "CREAT SECRET (TYPE s3, KEY_ID 'HUSH', SECRET 'HUSH''HUSH')",
            "CREATE SECRET (TYPE http, BEARER_TOKEN HUSH HUSH)",
            "CREATE SECRET (TYPE http, BEARER_TOKEN 'HUSH)",
            "CREATE SECRET (TYPE http, EXTRA_HTTP_HEADERS 'Key: HUSH')",
            "SET s3_secret_access_key 'HUSH'",
        ):
            note_error(self.db.sql, statement)
        with self.assertRaisesRegex(kiln.InputError, '(?s)"session_token" .*LINE 1'):  # A column.
            self.db.sql('SELECT "session_token" FROM range(1)')
        for name in ("t.parquet", "t.csv", "t.json"):
            query = f"SELECT sum(i) FROM '{signed(name)}'"
            shown += [self.db.explain(query), self.db.explain(query, analyze=True)]
            shown.append(str(self.ask(f"EXPLAIN {query}", "duckdb")))
            note_error(self.ask, f"EXPLAIN ANALYZE {query}", "duckdb")
        note_error(self.ask, "EXPLAIN ANALYZE FROM v", "duckdb")
        for how in (
            lambda reply: Reply(503, {"content-length": "0"}),
            lambda reply: Reply(403, hangs_up=True),
        ):
            self.spoil(how)
            for executor in ("auto", "duckdb"):
                note_error(self.ask, "SELECT max(s) FROM v", executor)
        logged = self.ask("SELECT message FROM duckdb_logs WHERE type = 'HTTP'", "duckdb")
        self.assertIn("t.parquet", str(logged))
        for text in [*shown, str(logged)]:
            self.assertNotRegex(text, "HUSH|USHH|ann:")

    def test_files_in_a_stored_view_or_a_variable(self):
        url, _ = self.put("t.parquet", rows())
        with kiln.connect(self.folder / "db", target="cpu") as db:
            db.sql(f"CREATE VIEW v AS FROM '{url}'; CREATE TABLE files AS SELECT '{url}' AS url")
        for script in (
            TOTALS.format("v"),
            "SET VARIABLE f = (SELECT list(url) FROM files); "
            + TOTALS.replace("'{}'", "read_parquet(getvariable('f'))"),
        ):
            with kiln.connect(self.folder / "db", target="cpu") as db:
                self.assertEqual(self.ask(script, db=db), totals())

    def test_install_and_load_need_no_repository(self):
        with kiln.connect(target="cpu") as db:
            db.sql(f"SET custom_extension_repository = '{self.folder}'")  # Local, and empty.
            db.sql(f"INSTALL httpfs FROM '{self.folder}'; LOAD httpfs")
            loaded = "SELECT loaded FROM duckdb_extensions() WHERE extension_name = 'httpfs'"
            self.assertEqual(self.ask(loaded, "duckdb", db), [(True,)])
            unsigned = "SELECT current_setting('allow_unsigned_extensions')"
            self.assertEqual(self.ask(unsigned, "duckdb", db), [(False,)])

    def test_without_external_access_the_keys_of_the_environment_stay_unread(self):
        os.environ["AWS_SECRET_ACCESS_KEY"] = "HUSH"
        self.addCleanup(os.environ.pop, "AWS_SECRET_ACCESS_KEY")
        with kiln.connect(target="cpu") as db:
            db.sql("SET enable_external_access = false")
            for query in (
                "SELECT current_setting('s3_secret_access_key')",
                f"FROM '{self.url('t.parquet')}'",
            ):
                with self.assertRaisesRegex(kiln.InputError, "enable_external_access"):
                    db.sql(query)

    @unittest.skipUnless(shutil.which("openssl"), "openssl is not installed")
    def test_https_checks_the_certificate(self):
        key, certificate = self.folder / "key.pem", self.folder / "certificate.pem"
        request = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test"
        request += " -addext subjectAltName=IP:127.0.0.1"
        subprocess.run(
            [*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True
        )
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate, key)
        self.front = Front(self.origin(), tls)
        self.addCleanup(self.front.close)
        url, _ = self.put("t.parquet", rows())
        with self.assertRaisesRegex(kiln.InputError, "certificate"):
            self.ask(TOTALS.format(url))
        self.db.sql(f"SET ca_cert_file = '{certificate}'")
        self.assertEqual(self.ask(TOTALS.format(url)), totals())

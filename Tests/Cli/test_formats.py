"""The formats that --table and --data read, -o writes and --format prints."""

import gzip
import json

from harness import KilnTest

ROWS = "SELECT * FROM (VALUES (1, 'a,b'), (2, e'tab\\t=x'), (3, NULL)) t(id, note)"
PRINTED = 'id,note\n1,"a,b"\n2,"tab\t=x"\n3,\n'


class FormatsTest(KilnTest):
    def test_each_written_format_reads_back(self):
        for name in (
            "t.jsonl",
            "t.ndjson.gz",
            "t.tsv",
            "t.TSV.GZ",
            "t.csv.gz",
            "t.csv.zst",
            "t.arrow",
        ):
            self.csv(ROWS, "-o", name)
            self.assertEqual(self.csv("FROM t", "--table", f"t={name}"), PRINTED, name)
        self.assertEqual(
            (self.folder / "t.tsv").read_text(), 'id\tnote\n1\ta,b\n2\t"tab\t=x"\n3\t\n'
        )
        self.assertTrue(
            gzip.decompress((self.folder / "t.csv.gz").read_bytes()).startswith(b"id,note\n")
        )
        lines = (self.folder / "t.jsonl").read_text().splitlines()
        self.assertEqual(json.loads(lines[2]), {"id": 3, "note": None})
        self.kiln("sql", ROWS, "-o", "t.parquet.gz", status=2)

    def test_a_safe_tsv(self):
        self.csv("SELECT '=1' AS \"@a\", 2 AS b", "--safe-csv", "-o", "t.tsv.gz")
        self.assertEqual(
            gzip.decompress((self.folder / "t.tsv.gz").read_bytes()), b'"\'@a"\t"b"\n"\'=1"\t2\n'
        )

    def test_an_arrow_file_keeps_types_over_many_batches(self):
        setup = "CREATE TYPE mood AS ENUM ('sad', 'glad');"
        columns = """i, (i / 8)::DECIMAL(18, 3) AS d, ['sad', 'glad'][i % 2 + 1]::mood AS m,
            [i, NULL] AS l, {'a': i % 3 = 0} AS s, DATE '2024-01-01' + (i % 9)::INT AS day,
            'tag' || i % 5 AS tag"""
        check = """SELECT count(*), sum(hash(i, d, m::VARCHAR, l, s, day, tag)),
            min(typeof((d, l, s, day))) FROM t"""
        for rows in (0, 700_000):
            for extra in ("", " TABLESAMPLE 100 PERCENT (bernoulli)"):  # The latter is DuckDB's.
                query = f"SELECT {columns} FROM range({rows}) r(i){extra}"
                self.kiln("sql", setup + query, "-o", "t.arrow")
                expected = self.kiln("sql", f"{setup} WITH t AS ({query}) {check}").stdout
                self.assertEqual(self.kiln("sql", check, "--table", "t=t.arrow").stdout, expected)

    def test_a_failure_keeps_the_older_arrow_file(self):
        self.write("t.arrow", "older")
        late = "SELECT (CASE WHEN i < 2999999 THEN '1' ELSE 'x' END)::INT FROM range(3000000) r(i)"
        self.kiln("sql", late, "-o", "t.arrow", status=1)
        self.assertEqual((self.folder / "t.arrow").read_text(), "older")
        self.assertEqual(sorted(path.name for path in self.folder.iterdir()), ["data", "t.arrow"])

    def test_data_takes_json_and_arrow_where_they_are_tables(self):
        self.write("data/owners.jsonl", '{"name": "cat", "owner": "Ann"}\n')
        self.write("data/logs/day=1/a.json", '[{"n": 5}]')
        self.write("data/pets.json", '[{"copy": true}]')
        self.write("data/settings.json", "{ // no JSON")
        self.csv("SELECT 7 AS m", "-o", "data/more.arrow")
        query = "SELECT owner, legs, n, day, m FROM pets JOIN owners USING (name), logs, more"
        done = self.kiln("sql", query, "--data", "data", "--format", "csv", "--no-fallback")
        self.assertEqual(done.stdout, "owner,legs,n,day,m\nAnn,4,5,1,7\n")
        self.assertRegex(done.stderr, r"^kiln: --data leaves out settings: .*settings\.json.*\n$")

    def test_printed_json_keeps_nested_values(self):
        query = r"""SELECT [1, NULL] AS l, {'a': ['x"y\', 'NaN'], 'b': NULL} AS s,
            MAP {'k': [[]]::INT[][]} AS m, [1, 2]::INT[2] AS a,
            ['nan', '-inf', '0.5']::DOUBLE[] AS f, [-0.5]::DECIMAL(20, 20)[] AS d,
            [170141183460469231731687303715884105727] AS h, [DATE '2024-01-02'] AS t,
            NULL::INT[] AS n, '{"j": [true, 1E2]}'::JSON AS j, '[1]' AS text"""
        printed = self.kiln("sql", query, "--format", "json").stdout
        expected = {
            "l": [1, None],
            "s": {"a": ['x"y\\', "NaN"], "b": None},
            "m": {"k": [[]]},
            "a": [1, 2],
            "f": ["nan", "-inf", 0.5],
            "d": [-0.5],
            "h": [2**127 - 1],
            "t": ["2024-01-02"],
            "n": None,
            "j": {"j": [True, 100]},
            "text": "[1]",
        }
        self.assertEqual(json.loads(printed, parse_constant=self.fail), [expected])

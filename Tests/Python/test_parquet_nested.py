"""Lists, structs and maps in Parquet files. `test_device_loads` has kernels read these too."""

import datetime
import itertools
import random
import uuid
from decimal import Decimal
from pathlib import Path

import kiln
import pyarrow
import pyarrow.parquet
from harness import ConnectionTest

LEAVES = [
    (pyarrow.bool_(), lambda r: r.random() < 0.5),
    (pyarrow.int8(), lambda r: r.randrange(-128, 128)),
    (pyarrow.uint32(), lambda r: r.randrange(2**32)),
    (pyarrow.int64(), lambda r: r.randrange(-(2**63), 2**63)),
    (pyarrow.float32(), lambda r: r.randrange(-99, 99) / 4),
    (pyarrow.float64(), lambda r: r.random()),
    (pyarrow.decimal128(4, 1), lambda r: Decimal(r.randrange(-999, 999)) / 10),
    (pyarrow.decimal128(30, 2), lambda r: Decimal(r.randrange(-(10**15), 10**15)) / 100),
    (pyarrow.date32(), lambda r: datetime.date.fromordinal(r.randrange(1, 10**6))),
    (pyarrow.timestamp("ms"), lambda r: r.randrange(2**42)),
    (pyarrow.string(), lambda r: r.choice(["", "é", "a" * r.randrange(245, 260), "kiln"])),
    (pyarrow.string(), lambda r: str(r.random())),
    (pyarrow.binary(), lambda r: r.randbytes(r.randrange(4))),
]


def random_field(draw, name, depth):
    """A field, and what makes its values."""
    shape = draw.choice(["leaf", "list", "struct", "map"][depth > 2 :]) if depth > 0 else "leaf"
    if shape == "leaf":
        kind, make = draw.choice(LEAVES)
    elif shape == "list":
        item, one = random_field(draw, "element", depth - 1)
        kind, make = pyarrow.list_(item), lambda r: [one(r) for _ in range(r.choice([0, 1, 1, 4]))]
    elif shape == "map":
        item, one = random_field(draw, "value", depth - 1)
        kind = pyarrow.map_(pyarrow.string(), item)
        make = lambda r: [(key, one(r)) for key in "abc"[: r.randrange(4)]]  # noqa: E731
    else:
        members = [random_field(draw, each, depth - 1) for each in "xyz"[: draw.randint(1, 3)]]
        kind = pyarrow.struct([member for member, _ in members])
        make = lambda r: {member.name: one(r) for member, one in members}  # noqa: E731
    nullable = draw.random() < 0.7
    field = pyarrow.field(name, kind, nullable)
    return field, lambda r: None if nullable and r.random() < 0.15 else make(r)


class NestedParquetTest(ConnectionTest):
    names = itertools.count()

    def write(self, table, **options):
        path = self.folder / f"{next(self.names)}.parquet"
        pyarrow.parquet.write_table(table, path, **options)
        return f"'{path}'"

    def copy(self, query, options=""):
        path = f"'{self.folder}/{next(self.names)}.parquet'"
        self.db.sql(f"COPY ({query}) TO {path} (FORMAT parquet{options})")
        return path

    def assert_as_duckdb(self, query):
        expected = self.db.sql(query, executor="duckdb").arrow()
        self.assertTrue(self.db.sql(query, executor="strict").arrow().equals(expected), query)

    def test_random_types_from_two_writers(self):
        for seed in range(24):
            draw = random.Random(seed)
            fields = [random_field(draw, name, draw.randint(3, 4)) for name in "abc"]
            rows = [{field.name: make(draw) for field, make in fields} for _ in range(1200)]
            table = pyarrow.Table.from_pylist(rows, pyarrow.schema(field for field, _ in fields))
            path = self.write(
                table,
                compression=draw.choice(["none", "snappy", "zstd"]),
                data_page_version=draw.choice(["1.0", "2.0"]),
                use_dictionary=draw.random() < 0.5,
                dictionary_pagesize_limit=2000,
                data_page_size=1000,
                write_batch_size=97,
                row_group_size=draw.choice([333, 1200]),
            )
            with self.subTest(seed=seed):
                self.assert_as_duckdb(f"FROM {path}")
                version = f", PARQUET_VERSION v{1 + seed % 2}"
                self.assert_as_duckdb(f"FROM {self.copy(f'FROM {path}', version)}")

    def test_uuids_alone_and_in_lists(self):
        for options in ("", ", COMPRESSION uncompressed", ", PARQUET_VERSION v2"):
            path = self.copy(
                """SELECT i, if(i % 9 = 0, NULL, md5(i::VARCHAR)::UUID) AS id,
                     md5((i % 7)::VARCHAR)::UUID AS few, [id, few][:i % 3] AS ids
                   FROM range(20000) r(i)""",
                options,
            )
            self.assert_as_duckdb(f"FROM {path}")
            self.assert_as_duckdb(f"SELECT few, min(id), max(id) FROM {path} GROUP BY 1 ORDER BY 1")
            self.assert_as_duckdb(f"SELECT count(*) FROM {path} a JOIN {path} b ON a.few = b.id")
            one = uuid.UUID("c4ca4238a0b923820dcc509a6f75849b")
            self.assert_both(f"SELECT i FROM {path} WHERE id = '{one}'", [(1,)])

    def orders(self):
        return self.copy(
            """SELECT i,
                 if(i % 7 = 0, NULL, {'note': 'n' || i, 'at': {'x': nullif(i % 5, 0), 'y': -i},
                                      'tags': [{'k': 'k' || n, 'v': n} FOR n IN range(i % 3)]}
                    ) AS s,
                 if(i % 11 = 0, NULL, [if(n = 2, NULL, {'note': 'm' || i, 'n': n, 'p': i / 4,
                                                        'in': [{'a': 'x', 'b': i}][:n]})
                                       FOR n IN range(i % 5)]) AS l
               FROM range(5000) r(i)""",
            ", ROW_GROUP_SIZE 2048, COMPRESSION uncompressed",
        )

    NARROW_QUERIES = (
        "SELECT s.at.x, s.at.y, s.at FROM t",
        "SELECT i FROM t WHERE s.at.y < -4990",
        "SELECT s.at IS NULL, len(s.tags), s.tags[2].v FROM t",
        "SELECT [e.n * e.p FOR e IN l], len(list_filter(l, lambda e, k: e.n > k - 2)) FROM t",
        "SELECT i, e.p, e IS NULL FROM (SELECT i, unnest(l) AS e FROM t)",
        "SELECT [[y.b FOR y IN e.in] FOR e IN l] FROM t",
        "SELECT a.i, b.s.at.x FROM t a LEFT JOIN t b ON a.s.at.y = 9 - b.i * 2 ORDER BY ALL",
        "WITH c AS MATERIALIZED (FROM t) SELECT a.s.at.y, b.l[1].p FROM c a JOIN c b USING (i)"
        " ORDER BY i",
    )

    def test_only_the_leaves_in_use_are_read(self):
        path = self.orders()
        self.db.sql(f"CREATE TABLE t AS FROM {path}")
        expected = [self.db.sql(query).fetchall() for query in self.NARROW_QUERIES]
        self.db.sql("DROP TABLE t")

        file = Path(path.strip("'"))
        data = bytearray(file.read_bytes())
        metadata = pyarrow.parquet.read_metadata(file)
        for group in map(metadata.row_group, range(metadata.num_row_groups)):
            for chunk in map(group.column, range(group.num_columns)):
                if chunk.path_in_schema.endswith("note"):
                    start = chunk.dictionary_page_offset or chunk.data_page_offset
                    data[start : start + 16] = bytes(16)
        for query, rows in zip(self.NARROW_QUERIES, expected, strict=True):
            damaged = self.folder / f"{next(self.names)}.parquet"
            damaged.write_bytes(data)
            self.db.sql(f"CREATE OR REPLACE VIEW t AS FROM '{damaged}'")
            self.assertEqual(self.db.sql(query, executor="strict").fetchall(), rows, query)
        with self.assertRaises(kiln.Error):
            self.db.sql("SELECT l[1].note FROM t", executor="strict").fetchall()

    def test_a_query_never_gets_the_fewer_leaves_of_another(self):
        self.db.sql(f"CREATE VIEW t AS FROM {self.orders()}")
        for query in (
            *self.NARROW_QUERIES,
            "SELECT s IS NULL, l IS NULL, len(l) FROM t",
            "SELECT l[1].note, l[2].n FROM t",
            "SELECT l[2] FROM t",
            "SELECT [e FOR e IN l IF e.n > 0] FROM t",
            "SELECT list_reduce(l, lambda a, b: if(a.n > b.n, a, b)).p FROM t WHERE len(l) > 0",
            "SELECT x[1].n FROM (SELECT l AS x FROM t UNION ALL SELECT l FROM t) ORDER BY 1",
            "SELECT count(*) FROM (SELECT DISTINCT l FROM t) WHERE l[1].n = 0",
            "FROM t",
        ):
            self.assert_as_duckdb(query)


class OddNestedParquetTest(ConnectionTest):
    """What the host or DuckDB must read."""

    def test_members_of_files_whose_types_differ(self):
        structs = (
            "{'a': 1, 'b': [{'c': 2, 'd': 'x'}]}",
            "{'b': [{'d': 'y', 'c': 3}], 'a': 4::INT8}",
        )
        for name, struct in enumerate(structs):
            self.db.sql(f"COPY (SELECT {struct} AS s) TO '{self.folder}/{name}.parquet'")
        self.db.sql(f"COPY (SELECT 0 AS other) TO '{self.folder}/2.parquet'")
        files = f"read_parquet('{self.folder}/*.parquet', union_by_name = true)"
        self.assert_both(f"SELECT s.a, s.b[1].c FROM {files}", [(1, 2), (4, 3), (None, None)])

    def test_wide_deep_and_long_values(self):
        wide = ", ".join(f"'m{n}': i + {n}" for n in range(70))
        path = f"'{self.folder}/a.parquet'"
        self.db.sql(
            f"""COPY (SELECT [{{{wide}}}] AS wide, {"[" * 20}i{"]" * 20} AS deep,
                       [range(i * 40000)] AS long, [(i::HUGEINT << 100)::DECIMAL(38)] AS huge,
                       {{'gap': to_days(i), 'n': i}} AS timed
                     FROM range(3) r(i)) TO {path}"""
        )
        for values in ("*", "wide[1].m69", "timed.n, timed.gap"):
            query = f"SELECT {values} FROM {path}"
            self.assert_both(query, self.db.sql(query, executor="duckdb").fetchall())


class NestedParquetOnGpuTest(NestedParquetTest):
    target = "gpu"

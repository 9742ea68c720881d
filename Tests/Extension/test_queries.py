"""Which subtrees Kiln takes, and that each kind of operator gives DuckDB's rows."""

import subprocess
import sys

import duckdb
import kiln
import kiln.duckdb
from harness import Case, engines, last_log

TABLES = """
CREATE TABLE sales AS SELECT i AS id,
  (i * 7 % 101)::INT AS shop, nullif(i * 13 % 50, 0)::INT AS item,
  (i % 997 / 4)::DECIMAL(9,2) AS price, DATE '2024-01-01' + (i % 366)::INT AS day,
  'it''s "' || i % 9 AS note, [i % 3, i % 5] AS tags, {'a': i % 4, 'order': 'x' || i % 2} AS info,
  hash(i)::BIT AS bits FROM range(40000) r(i);
CREATE TABLE shops AS
  SELECT nullif(i, 7)::INT AS shop, 'town ' || i % 6 AS town FROM range(90) r(i);
CREATE VIEW everything AS FROM sales
"""
BY_SHOP = "SELECT shop, sum(price) AS total FROM sales GROUP BY shop"
IN_TOWN = "FROM shops WHERE shops.shop = s.shop"

# Each has one order, or one row.
WHOLE = [
    f"{BY_SHOP} HAVING count(item) > 388 ORDER BY total DESC, shop LIMIT 7 OFFSET 2",
    "SELECT note, count(*), sum(id), avg(price) FROM everything GROUP BY ALL ORDER BY ALL",
    "SELECT 1, 'x', item, count(DISTINCT shop) FROM sales GROUP BY ALL ORDER BY item NULLS FIRST",
    "SELECT item, note, grouping(note, item), sum(id) FROM sales GROUP BY CUBE (1, 2) ORDER BY ALL",
    "SELECT DISTINCT note, item FROM sales ORDER BY ALL",
    "SELECT DISTINCT ON (shop) shop, id FROM sales ORDER BY shop, price DESC, id",
    "SELECT sum(id) FROM sales WHERE note = 'it''s \"3'"
    " OR day BETWEEN '2024-02-01' AND '2024-02-03'",
    "SELECT sum(id), count(*) FROM sales WHERE id < 0",
    "SELECT info.order, sum(info.a), max(tags[2]) FROM sales GROUP BY 1 ORDER BY 1",
    "SELECT id, tags, info FROM sales ORDER BY price DESC, id LIMIT 5",
    "SELECT tag, count(*) FROM sales, unnest(tags) u(tag) GROUP BY 1 ORDER BY 1",
    "SELECT sum(tag) FROM (SELECT unnest(tags) AS tag FROM sales)",
    *(
        f"SELECT count(*), sum(s.id) FROM sales s {kind} JOIN shops t ON s.shop = t.shop {more}"
        for kind in ("INNER", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI")
        for more in ("", "AND town > 'town 2' AND id % 2 = 0")
    ),
    "SELECT count(one), count(*) FROM sales LEFT JOIN (SELECT 1 AS one, shop"
    " FROM shops) USING (shop)",
    "SELECT sum(t.shop) FROM sales s ASOF JOIN (FROM shops WHERE shop % 9 = 0) t"
    " ON s.shop >= t.shop",
    "SELECT v, count(*) FROM sales JOIN (VALUES (1, 'a'), (2, NULL)) v(item, v) USING (item)"
    " GROUP BY v ORDER BY v",
    *(
        f"SELECT sum(id) FROM sales s WHERE {test}"
        for test in (
            "shop IN (SELECT shop FROM shops WHERE town = 'town 1')",
            "shop NOT IN (SELECT shop FROM shops)",
            "item NOT IN (SELECT shop FROM shops WHERE shop > 30)",
            "item > ALL (SELECT shop FROM shops WHERE shop < 30)",
            f"EXISTS ({IN_TOWN} AND town < 'town 3') OR id < 50",
            f"NOT EXISTS ({IN_TOWN})",
            f"item IN (SELECT shop // 2 {IN_TOWN})",
            f"(SELECT count(*) {IN_TOWN}) = 0",
            "price > (SELECT avg(price) FROM sales WHERE shop = s.shop)",
            "shop = (SELECT shop FROM shops WHERE shop = 3)",
            f"EXISTS ({IN_TOWN} AND shop IN (SELECT item FROM sales WHERE id = s.id + 1))",
        )
    ),
    f"SELECT (SELECT town {IN_TOWN}) AS town, count(*) FROM sales s GROUP BY 1 ORDER BY 1",
    f"SELECT max(n) FROM sales s, LATERAL (SELECT town || s.note AS n {IN_TOWN})",
    *(
        f"SELECT item FROM sales {word} SELECT shop FROM shops WHERE shop > 20 ORDER BY 1 LIMIT 60"
        for word in ("UNION", "UNION ALL", "EXCEPT", "EXCEPT ALL", "INTERSECT", "INTERSECT ALL")
    ),
    f"WITH t AS ({BY_SHOP}), unused AS (FROM sales) SELECT shop FROM t"
    " WHERE total = (SELECT max(total) FROM t) ORDER BY 1",
    "WITH RECURSIVE r(n) AS (SELECT max(item) FROM sales WHERE id > 0 UNION ALL"
    " SELECT n // 2 FROM r WHERE n > 0)"
    " SELECT sum(n) FROM r",
    *(
        f"SELECT id, {call} FROM sales ORDER BY id DESC LIMIT 300"
        for call in (
            "row_number() OVER (ORDER BY price, id), rank() OVER (ORDER BY item)",
            "dense_rank() OVER (ORDER BY item DESC), ntile(7) OVER (ORDER BY id)",
            "percent_rank() OVER (ORDER BY item), cume_dist() OVER (ORDER BY item)",
            "lag(item) OVER (ORDER BY id), lead(item, 2, -1) OVER (PARTITION BY shop ORDER BY id)",
            "last_value(item IGNORE NULLS) OVER (ORDER BY id), nth_value(id, 3) OVER (ORDER BY id)",
            "first_value(id) OVER (ORDER BY id ROWS 3 PRECEDING), count(*) OVER ()",
            "sum(price) OVER (ORDER BY id ROWS BETWEEN 2 PRECEDING AND 1 FOLLOWING"
            " EXCLUDE CURRENT ROW)",
            "sum(id) OVER (ORDER BY item DESC RANGE BETWEEN 2 PRECEDING AND 1 FOLLOWING)",
            "sum(id) OVER (PARTITION BY shop ORDER BY day RANGE INTERVAL 9 DAY PRECEDING)",
            "count(*) FILTER (id % 2 = 0) OVER (ORDER BY shop GROUPS 1 PRECEDING)",
        )
    ),
    "PIVOT (SELECT note, item, id FROM sales) ON item IN (1, 2) USING sum(id) ORDER BY note",
    "SELECT i % 3, sum(i) FROM generate_series(1, 99999, 2) r(i) GROUP BY 1 ORDER BY 1",
    "SELECT id, note FROM sales ORDER BY price, id",
    # These go by the table's order.
    "SELECT sum(id * n) FROM (SELECT id, row_number() OVER () AS n FROM sales WHERE item > 3)",
    "SELECT shop, first(id), last(id), list(item) FROM sales GROUP BY 1 ORDER BY 1",
    "SELECT sum(id) FROM (FROM sales LIMIT 100 OFFSET 7)",
]


class QueriesTest(Case):
    def setUp(self):
        super().setUp()
        self.both(TABLES)

    def explained(self, sql):
        return self.db.execute(f"EXPLAIN {sql}").fetchall()[0][1]

    def test_whole_queries(self):
        for sql in WHOLE:
            with self.subTest(sql):
                self.agree(sql)

    def test_a_large_result_keeps_its_order(self):
        rows = self.agree("SELECT i FROM range(400000) r(i) ORDER BY i * 7919 % 1000, i")
        self.assertEqual(len(rows), 400000)

    def test_explain_and_the_log(self):
        self.assertIn("KILN", self.explained(BY_SHOP))
        self.assertIn("KILN", self.explained(f"ANALYZE {BY_SHOP}"))
        self.assertNotIn("KILN", self.explained("SELECT count(town) FROM shops"))
        self.assertIn("sales", self.explained(f"(SQL) {BY_SHOP}"))
        self.db.execute(BY_SHOP).fetchall()
        entry = "SELECT query, engine, work, reason, rows, device, ms FROM kiln_log()"
        *facts, device, ms = self.db.execute(entry).fetchall()[-1]
        self.assertEqual(facts, [BY_SHOP, "kiln", "1 grouping", "it reads about 40000 rows", 101])
        self.assertRegex(device, "^(CPU|GPU)")
        self.assertGreater(ms, 0)
        self.assertEqual(self.db.cursor().execute(entry).fetchall(), [])

    def test_explain_runs_nothing(self):
        self.assertIn(
            "KILN", self.explained("SELECT sum(i % 7) FROM range(1_000_000_000_000_000) r(i)")
        )

    def test_the_largest_subtrees_are_taken(self):
        split = ["duckdb", "kiln"]
        self.agree(f"SELECT reverse(total::VARCHAR), shop FROM ({BY_SHOP}) ORDER BY ALL", split)
        self.agree("SELECT reverse(note), sum(id) FROM sales GROUP BY note ORDER BY 1", split)
        self.agree(f"WITH t AS ({BY_SHOP}) SELECT entropy(total) > 1 FROM t", split)
        self.agree(
            "WITH t AS (FROM sales WHERE id > 5) SELECT hash(a.n, b.n)"
            " FROM (SELECT sum(id) n FROM t) a,"
            " (SELECT sum(item) n FROM t) b",
            [*split, "kiln"],
        )
        self.agree(
            "SELECT note, (SELECT max(reverse(town || n)) FROM shops)"
            " FROM (SELECT note, sum(id) n FROM sales GROUP BY 1) ORDER BY 1",
            split,
        )

    def test_what_duckdb_is_quicker_at(self):
        self.assert_left("SELECT town, count(*) FROM shops GROUP BY 1 ORDER BY 1", "fewer rows")
        self.assert_left("SELECT count(*), max(id) FROM sales", "fewer rows")
        self.assert_left("SELECT id FROM sales WHERE item = 3", "passes rows on")
        self.assert_left("SELECT 1 FROM sales JOIN shops USING (shop) LIMIT 3", "passes rows on")
        self.both("CREATE INDEX by_id ON sales (id)")
        self.assert_left("SELECT sum(price) FROM sales WHERE id = 5 AND shop > 0", "index")

    def test_what_kiln_lacks(self):
        self.assert_left("SELECT count(DISTINCT bits) FROM sales", "BIT")
        self.assert_left("SELECT sum(rowid) FROM sales", "rowid")
        self.assert_left("SELECT count(DISTINCT note COLLATE nocase) FROM sales", "left to DuckDB")

    def test_a_users_function_is_never_taken_for_duckdbs(self):
        for connection in (self.db, self.plain):
            connection.execute("CREATE MACRO abs(x) AS x + 1")
            connection.create_function("md5", lambda x: x * 2, ["INTEGER"], "INTEGER")
            connection.create_function("sha256", lambda x: x * 3, ["BIGINT"], "BIGINT")
        self.agree("SELECT sum(abs(-id)) FROM sales")
        self.assert_left("SELECT sum(md5(shop)) FROM sales", "md5")

    def test_errors_are_duckdbs(self):
        for sql in (
            "SELECT sum(id * 9223372036854775807) FROM sales",
            "SELECT max(id::TINYINT) FROM sales",
            "SELECT sum(id) FROM sales WHERE shop = (SELECT shop FROM shops)",
        ):
            self.assertIn("Error", self.agree(sql, ["duckdb"]))
        self.agree(f"{BY_SHOP} ORDER BY shop")

    def test_effects_happen_once(self):
        self.both("CREATE SEQUENCE counter")
        self.agree(f"SELECT max(nextval('counter')) FROM ({BY_SHOP})", ["duckdb", "kiln"])
        self.assertEqual(self.agree("SELECT currval('counter')", None), [(101,)])

    def test_the_hosts_connection_is_the_one_that_functions_ask(self):
        self.agree(f"SELECT max(current_query() || shop) FROM ({BY_SHOP})", ["duckdb", "kiln"])

    def test_parameters_and_prepared_statements(self):
        self.both("PREPARE below AS SELECT sum(id) FROM sales WHERE shop < $1")
        self.both("PREPARE always AS SELECT sum(i) FROM range(50000) r(i)")
        for bound in (3, 50):
            self.agree(f"EXECUTE below({bound})")
            self.agree("SELECT sum(id) FROM sales WHERE note < ?", parameters=[f"it's \"{bound}"])
            self.agree("EXECUTE always", None)

    def test_queries_in_writes(self):
        for sql in (
            f"CREATE TABLE totals AS {BY_SHOP}",
            f"INSERT INTO totals {BY_SHOP}",
            f"WITH t AS ({BY_SHOP}) INSERT INTO totals SELECT shop, sum(total) FROM t GROUP BY 1",
            f"UPDATE totals SET total = t.total + 1 FROM ({BY_SHOP}) t"
            " WHERE t.shop = totals.shop + 1",
            f"COPY ({BY_SHOP}) TO '{self.folder}/totals.csv'",
            "INSERT INTO sales (id, shop) SELECT max(id) + 1, shop FROM sales GROUP BY shop",
        ):
            self.agree(sql, None)
            self.assertIn("kiln", engines(self.db), f"{sql} {last_log(self.db)}")
            self.agree("SELECT *, (SELECT sum(id) FROM sales) FROM totals ORDER BY ALL", None)

    def test_a_with_gives_all_its_readers_the_same_rows(self):
        sql = (
            "WITH t AS MATERIALIZED (SELECT shop, sum(1 / (id + 1)) AS x, entropy(item) AS e"
            " FROM sales GROUP BY shop) SELECT shop, e > 0 FROM t WHERE x = (SELECT max(x) FROM t)"
        )
        self.assertEqual(self.agree(sql, None), [(0, True)])
        self.assertNotIn("kiln", engines(self.db))

    def test_relations(self):
        def totals(connection):
            sales = connection.table("sales").filter("item > 3")
            return sales.aggregate("shop, sum(price)").order("shop").to_arrow_table()

        self.assertEqual(totals(self.db), totals(self.plain))
        self.assertEqual(engines(self.db), ["kiln"])

    def test_modes(self):
        self.db.execute("SET kiln_mode = 'OFF'")
        self.assertNotIn("KILN", self.explained(BY_SHOP))
        self.db.execute("RESET kiln_mode; SET kiln_min_rows = 90")
        self.agree("SELECT count(town) FROM shops")
        with self.assertRaisesRegex(duckdb.InvalidInputException, "'auto', 'always' or 'off'"):
            self.db.execute("SET kiln_mode = 'sometimes'")


class LoadTest(Case):
    SQL = "SELECT sum(i) FROM range(100000) r(i)"

    def test_all_connections_of_that_database_alone_get_it(self):
        first = duckdb.connect()
        before = first.cursor()
        self.assertIs(kiln.duckdb.load(first), first)
        self.assertIs(type(self.db), duckdb.DuckDBPyConnection)
        for connection in (kiln.duckdb.load(first), before, first.cursor()):
            self.assertEqual(connection.execute(self.SQL).fetchall(), [(4999950000,)])
            self.assertEqual(engines(connection), ["kiln"])
        self.assertNotIn("KILN", self.plain.execute(f"EXPLAIN {self.SQL}").fetchall()[0][1])
        loaded = "SELECT loaded FROM duckdb_extensions() WHERE extension_name = 'kiln'"
        self.assertEqual(first.execute(loaded).fetchall(), [(True,)])

    def test_bad_arguments(self):
        with self.assertRaisesRegex(kiln.InputError, "connection of duckdb, and got a str"):
            kiln.duckdb.load("my.duckdb")
        with self.assertRaisesRegex(kiln.InputError, "abacus"):
            kiln.duckdb.connect(target="abacus")
        self.plain.close()
        with self.assertRaisesRegex(kiln.InputError, "closed"):
            kiln.duckdb.load(self.plain)

    def test_a_file_of_duckdb_2_points_here(self):
        path = self.folder / "new.duckdb"
        with duckdb.connect(path) as connection:
            connection.execute("CREATE TABLE t AS FROM range(100000) r(i)")
        with self.assertRaisesRegex(kiln.InputError, r"newer DuckDB.*kiln\.duckdb\.connect"):
            kiln.connect(path)
        with self.assertRaisesRegex(kiln.InputError, r"newer DuckDB.*kiln\.duckdb\.connect"):
            kiln.sql(f"ATTACH '{path}'")
        connection = self.connect(path, read_only=True)
        self.assertEqual(connection.execute("SELECT sum(i) FROM t").fetchall(), [(4999950000,)])
        self.assertEqual(engines(connection), ["kiln"])

    def test_another_release(self):
        def message(release):
            program = f"import duckdb, kiln.duckdb; duckdb.__version__ = '{release}'"
            program += "; kiln.duckdb.connect('x.db')"
            return subprocess.run(
                [sys.executable, "-c", program], cwd=self.folder, capture_output=True, text=True
            ).stderr

        self.assertIn(
            f"DuckDB 2.9.9. To build it, run:\n  {sys.executable} -m kiln.duckdb build",
            message("2.9.9"),
        )
        self.assertIn("pip install --upgrade 'duckdb>=2'", message("1.5.6"))
        self.assertEqual(list(self.folder.iterdir()), [])

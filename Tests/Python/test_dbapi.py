"""PEP 249 and relations, where everyday.py cannot compare them with DuckDB's."""

import concurrent.futures
import datetime
import pickle
import random
import threading

import kiln
from harness import ConnectionTest, needs, run_python

HUGE = "SELECT i, i * 2 FROM range(10000000000000) r(i)"


class FetchTest(ConnectionTest):
    def test_rows_are_computed_as_they_are_fetched(self):
        self.assertEqual(self.db.execute(HUGE).fetchmany(2), [(0, 0), (1, 2)])
        reader = self.db.to_arrow_reader(300_000)
        self.assertEqual(self.db.execute("SELECT 1").fetchall(), [(1,)])
        self.assertEqual([next(reader)[0][0].as_py() for _ in range(3)], [2, 300_002, 600_002])
        self.db.close()
        self.assertRaisesRegex(kiln.ConnectionException, "closed", next, reader)

    def test_a_late_error_is_not_the_end_of_the_rows(self):
        self.db.execute("SELECT (i // 4)::INT * 1000 FROM range(20000000) r(i)")
        self.assertEqual(self.db.fetchone(), (0,))
        for _ in range(2):
            self.assertRaises(kiln.OutOfRangeException, self.db.fetchall)

    def test_a_failed_statement_leaves_no_older_rows(self):
        cursor = self.db.execute("SELECT 1")
        self.assertRaises(kiln.ParserException, cursor.execute, "SELEC 2")
        self.assertRaisesRegex(kiln.ProgrammingError, "No open result", self.db.fetchall)
        self.assertEqual(cursor.fetchall(), [])

    def test_unread_rows_hold_up_no_write_and_no_file(self):
        for query in ("FROM t", "SELECT stats(i) FROM t"):
            with kiln.connect(self.folder / "a.duckdb", target=self.target) as db:
                db.execute("CREATE OR REPLACE TABLE t AS FROM range(3000000) r(i)")
                reading = db.cursor().execute(query)
                self.assertEqual(db.execute("DELETE FROM t WHERE i > 5").rowcount, 2999994)
                self.assertEqual(sum(map(len, reading.to_arrow_reader())), 3000000)
                reading.execute(HUGE)
            done = run_python(f"import kiln; kiln.connect('{self.folder}/a.duckdb')")
            self.assertEqual(done.stderr, "")

    def test_threads_that_share_a_connection_get_their_own_rows(self):
        both = threading.Barrier(2)

        def ask(number):
            cursor = self.db.cursor().register("mine", {"v": [number]})
            rows = self.db.execute("SELECT ?", [number])
            both.wait()
            return rows.fetchall() + cursor.execute("FROM mine").fetchall()

        with concurrent.futures.ThreadPoolExecutor(2) as pool:
            self.assertEqual(list(pool.map(ask, (1, 2))), [[(1,), (1,)], [(2,), (2,)]])

    def test_a_cursors_table_hides_its_connections(self):
        cursor = self.db.register("t", {"v": [1]}).cursor().register("t", {"v": [2]})
        self.db.register("t", {"v": [3]})
        self.assertEqual([x.sql("FROM t").fetchone() for x in (cursor, self.db)], [(2,), (3,)])
        self.assertEqual(cursor.unregister("t").sql("FROM t").fetchall(), [(3,)])

    @needs("numpy", "pandas", "polars")
    def test_any_mix_of_calls_gives_each_row_once(self):
        query = """SELECT i, nullif(i % 3, 1) = 0 AS b, [to_days(i::INT)] AS l,
                          {'u': md5(i::TEXT)::UUID} s, [b, true]::BOOL[2] AS a, {}
                   FROM range(9000) r(i)"""
        draw = random.Random(3)
        for extra in ("0", "stats(0)"):  # In Kiln, and in DuckDB.
            text = query.replace("{}", extra)
            whole = self.db.sql(text)
            table, tuples, frame = whole.to_arrow_table(), whole.fetchall(), whole.df()
            self.assertEqual(whole.to_arrow_table(), table)
            self.db.execute(text)
            count = draw.randrange(1, 3000)
            self.assertEqual(self.db.fetchmany(count), tuples[:count])
            chunk = self.db.fetch_df_chunk()
            self.assertEqual(str(chunk.values.tolist()), str(frame[count:][:2048].values.tolist()))
            rest = self.db.to_arrow_reader(draw.randrange(500, 900)).read_all()
            self.assertEqual(rest.to_pylist(), table[count + 2048 :].to_pylist())
            self.db.execute(text).fetchmany(count)
            self.assertEqual(self.db.pl().rows(), whole.pl()[count:].rows())

    def test_dates_and_times_over_their_whole_range(self):
        draw, first = random.Random(1), datetime.datetime.min
        moments = [first + (datetime.datetime.max - first) * draw.random() for _ in range(300)]
        moments += [first, datetime.datetime.max]
        self.db.register("t", {"m": moments})
        expected = [(m, m.date(), m.time(), m - first) for m in moments]
        self.assert_both("SELECT m, m::DATE, m::TIME, m - TIMESTAMP '0001-01-01' FROM t", expected)

    def test_every_layout_of_duckdbs(self):
        query = "SELECT repeat('é', i), encode(repeat('a', i)), range(i), i*0.5 FROM range(20) r(i)"
        expected = self.db.sql(query).fetchall()
        for settings in (
            "SET arrow_large_buffer_size = true",
            "SET arrow_output_version = '1.5'; SET produce_arrow_string_view = true",
            "SET arrow_output_list_view = true",
        ):
            rows = self.db.sql(f"{settings}; {query}", executor="duckdb")
            self.assertEqual(rows.fetchall(), expected)

    def test_ctrl_c_stops_a_fetch(self):
        done = run_python("""
            import kiln, os, signal, threading
            db = kiln.connect(target="cpu")
            db.execute("FROM range(10000000000000) r(i) WHERE i // 1000000 = 0 OR i % 7 = i")
            threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
            try:
                db.fetchall()
            except KeyboardInterrupt:
                print(db.execute("SELECT 1").fetchall())""")
        self.assertEqual((done.stdout, done.stderr), ("[(1,)]\n", ""))

    def test_a_program_may_end_while_rows_are_computed(self):
        done = run_python("""
            import kiln, threading, time
            db = kiln.connect(target="cpu")
            query = "FROM range(10000000000000) r(i) WHERE i // 1000000 = 0 OR i % 7 = i"
            unread, read = db.execute(query), db.execute(query)
            threading.Thread(target=read.fetchall, daemon=True).start()
            time.sleep(0.2)""")
        self.assertEqual((done.returncode, done.stderr), (0, ""))

    def test_tuples_need_no_other_library(self):
        done = run_python("""
            import kiln, sys
            print(kiln.sql("SELECT 1 AS a").fetchall(), "pyarrow" in sys.modules)""")
        self.assertEqual(done.stdout, "[(1,)] False\n")

    @needs("numpy")
    def test_numpy_needs_no_pandas(self):
        done = run_python("""
            import kiln, sys
            arrays = kiln.sql("SELECT 1, 0.5::FLOAT, 0.5, 'a', [2, NULL], [], NULL").fetchnumpy()
            print(*(array.dtype for array in arrays.values()), "pandas" in sys.modules)""")
        self.assertEqual(done.stdout, "int32 float32 float64 object object object int32 False\n")

    def test_a_named_database_in_memory_is_not_opened_read_only(self):
        with kiln.connect(":memory:named", target="cpu"):
            self.assertRaisesRegex(kiln.Error, "read-only", kiln.connect, ":memory:named", True)

    def test_an_error_is_kilns_and_duckdbs_and_can_be_pickled(self):
        with self.assertRaises(kiln.CatalogException) as caught:
            self.db.execute("FROM nowhere")
        error = pickle.loads(pickle.dumps(caught.exception))
        self.assertIs(type(error), type(caught.exception))
        self.assertIsInstance(error, kiln.InputError)
        self.assertEqual((error.missing_table, str(error)), ("nowhere", str(caught.exception)))


class ExecuteManyTest(ConnectionTest):
    def test_together_is_as_one_by_one(self):
        values = [1, 2.5, "7", True, None, 2**40, "-0.10", 1e-7]
        draw = random.Random(2)
        rows = [(draw.choice(values), draw.choice(values)) for _ in range(600)]
        for table in ("a", "b"):
            self.db.execute(f"CREATE TABLE {table} (s TEXT, d DOUBLE)")
        self.db.executemany("INSERT INTO a VALUES (?, ?);", map(iter, rows))
        self.assertEqual(self.db.rowcount, 600)
        self.db.executemany("INSERT INTO b VALUES ($1, $2)", rows)
        self.assertEqual(self.db.sql("FROM a").fetchall(), self.db.sql("FROM b").fetchall())
        self.db.executemany("INSERT INTO a (d, s) VALUES ($d, $s)", [{"s": "x", "d": 4}] * 9)
        self.assertEqual(self.db.sql("FROM a WHERE d = 4").fetchall(), [("x", 4)] * 9)
        self.assertEqual(self.db.executemany("INSERT INTO a VALUES (?, ?)", []).rowcount, 0)

    def test_rows_that_refer_to_earlier_ones(self):
        self.db.execute("CREATE TABLE t (id INT PRIMARY KEY, parent INT REFERENCES t (id))").begin()
        self.db.executemany(
            "INSERT INTO t VALUES (?, ?)", [(i, i - 1 or None) for i in range(1, 20)]
        )
        self.assertEqual(len(self.db.commit().table("t")), 19)

    def test_failures(self):
        self.db.execute("CREATE TABLE t (a INT PRIMARY KEY, b INT)")
        insert, good = "INSERT INTO t VALUES (?, ?)", [(i, i) for i in range(10)]
        with self.assertRaisesRegex(kiln.ProgrammingError, "No value"):
            self.db.executemany(insert, [*good, (10,), (11, 11, 11)])
        self.assertEqual(self.db.sql("FROM t").fetchall(), good)
        self.assertRaises(kiln.ConstraintException, self.db.begin().executemany, insert, good)
        self.db.rollback()
        self.assertRaisesRegex(kiln.InputError, "list of lists", self.db.executemany, insert, "ab")


class RelationTest(ConnectionTest):
    def test_a_relation_is_planned_with_the_statement_that_names_it(self):
        self.db.execute(f"CREATE VIEW huge AS {HUGE}")
        rows = self.db.table("huge").filter("i > 0 -- no zero")
        path = self.folder / "a.csv"
        for statement in (
            "/* select */ -- from\n SELECT i FROM rows LIMIT 1",
            "WITH RECURSIVE one AS (SELECT i FROM rows LIMIT 1) FROM one",
            'CREATE TABLE "a as b" AS SELECT i FROM rows LIMIT 1; FROM "a as b"',
            'INSERT INTO "a as b" SELECT i FROM rows LIMIT 1 RETURNING i',
            f"COPY (SELECT i FROM rows LIMIT 1) TO '{path}'; FROM '{path}'",
        ):
            self.assertEqual(self.db.sql(statement).fetchall(), [(1,)])
        self.assertEqual(rows.limit(1).project("i").fetchall(), [(1,)])
        wanted = {"i": [4]}  # noqa: F841
        self.assertEqual(self.db.table("wanted").fetchall(), [(4,)])
        self.assertTrue(repr(rows).endswith("Over 10,000 rows (20 shown)"))

    def test_a_result_keeps_its_types_in_any_connection(self):
        query = "SELECT sum(1) s, 'b'::ENUM('b', 'a') e, to_hours(4) h, [1::HUGEINT] l, true b"
        for executor in ("native", "duckdb"):
            kept = self.db.sql(query, executor=executor)
            with kiln.connect(target="cpu") as other:
                for again in (other.sql("(FROM kept)"), other.sql("FROM kept"), kept.limit(1)):
                    self.assertEqual((again.types, again.fetchall()), (kept.types, kept.fetchall()))

    def test_names_and_paths_stay_text(self):
        odd = "a\"b; DROP TABLE t --'"
        self.db.sql("SELECT 1 AS x").create(odd)
        self.db.append(odd, {"x": [2]})
        self.db.table(odd).write_csv(self.folder / odd, na_rep="')")
        self.assertEqual(
            self.db.read_csv(self.folder / odd).set_alias(odd).fetchall(), [(1,), (2,)]
        )
        self.db.sql("SELECT 3 AS x").create("main.order")
        self.assertEqual(self.db.table("order").fetchall(), [(3,)])
        with self.assertRaisesRegex(kiln.InputError, "no option"):
            self.db.read_csv("a.csv", **{"header = true) --": 1})
        self.assertEqual(self.db.sql("SELECT ?", [{odd: odd}]).fetchall(), [({odd: odd},)])

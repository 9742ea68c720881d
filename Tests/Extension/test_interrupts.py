"""Each of DuckDB's ways to stop a query stops a kernel."""

import os
import signal
import threading

import duckdb
from harness import Case, engines

ENDLESS = "SELECT sum(i % 7) FROM range(1_000_000_000_000_000) r(i)"


class InterruptTest(Case):
    def setUp(self):
        super().setUp()
        self.assertIn("KILN", self.db.execute(f"EXPLAIN {ENDLESS}").fetchall()[0][1])

    def tearDown(self):
        self.agree("SELECT sum(i % 7) FROM range(100000) r(i)")

    def soon(self, action):
        timer = threading.Timer(0.5, action)
        timer.start()
        self.addCleanup(timer.join)

    def test_interrupt_stops_that_connection_alone(self):
        other, seen = self.db.cursor(), []

        def query_and_interrupt():
            seen.append(other.execute("SELECT sum(i) FROM range(100000) r(i)").fetchall())
            seen.append(engines(other))
            self.db.interrupt()

        self.soon(query_and_interrupt)
        with self.assertRaises(duckdb.InterruptException):
            self.db.execute(ENDLESS).fetchall()
        self.assertEqual(seen, [[(4999950000,)], ["kiln"]])

    def test_max_execution_time(self):
        self.db.execute("SET max_execution_time = 300")
        with self.assertRaisesRegex(duckdb.InterruptException, "execution time"):
            self.db.execute(ENDLESS).fetchall()
        self.db.execute("RESET max_execution_time")

    def test_ctrl_c(self):
        self.addCleanup(
            signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.default_int_handler)
        )
        self.soon(lambda: os.kill(os.getpid(), signal.SIGINT))
        with self.assertRaises(KeyboardInterrupt):
            try:
                self.db.execute(ENDLESS).fetchall()
            finally:
                os.getpid()

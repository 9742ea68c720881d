"""Kiln as a guest in someone's process: threads, signals, fork, exit and other compilers."""

import unittest
from concurrent.futures import ThreadPoolExecutor, wait

import kiln
from harness import ENDLESS, ConnectionTest, needs, run_python

QUERY = (
    "assert kiln.sql('SELECT sum(i * 2) FROM range(5) r(i)', executor='native').fetchone() == (20,)"
)


class ThreadsTest(ConnectionTest):
    def test_other_threads_run_meanwhile_and_can_interrupt(self) -> None:
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(self.db.sql, ENDLESS)
            while wait([running], timeout=0.2).not_done:
                self.db.interrupt()
        self.assertIsInstance(running.exception(), kiln.InterruptedError)
        self.assert_both("SELECT 1", [(1,)])


class ThreadsOnGpuTest(ThreadsTest):
    target = "gpu"


class ProcessTest(unittest.TestCase):
    def assert_prints(self, program: str, expected: str) -> None:
        done = run_python(program)
        self.assertEqual((done.returncode, done.stdout, done.stderr), (0, expected, ""))

    def test_ctrl_c_cancels(self) -> None:
        program = f"""
            import kiln, os, signal, threading
            signal.signal(signal.SIGINT, signal.default_int_handler)
            db = kiln.connect()
            for executor in ("native", "duckdb"):
                try:
                    threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
                    db.sql("{ENDLESS}", executor=executor)
                except KeyboardInterrupt:
                    print(db.sql("SELECT 1").fetchone())
        """
        self.assert_prints(program, "(1,)\n(1,)\n")

    def test_fork(self) -> None:
        program = """
            import kiln, os, sys, warnings
            warnings.simplefilter("ignore")
            def in_child(work):
                if os.fork() == 0:
                    try:
                        print(work())
                    except kiln.DeviceError as error:
                        print("spawn" in str(error))
                    sys.exit(0)
                assert os.wait()[1] == 0
            in_child(lambda: kiln.sql("SELECT 1").fetchone())
            db = kiln.connect()
            db.sql("SELECT 1")
            in_child(lambda: db.sql("SELECT 1"))
            in_child(kiln.connect)
            print(db.sql("SELECT 2").fetchone())
        """
        self.assert_prints(program, "(1,)\nTrue\nTrue\n(2,)\n")

    @needs("numpy")
    def test_exit_with_objects_alive_and_a_query_running(self) -> None:
        program = f"""
            import kiln, numpy, pyarrow, threading, time
            db = kiln.connect()
            db.register("t", pyarrow.table({{"i": numpy.arange(9)}}))
            cycle = [db, db.sql("FROM t"), db.sql("FROM t", executor="duckdb").arrow()]
            cycle.append(cycle)
            threading.Thread(target=db.sql, args=["{ENDLESS}"], daemon=True).start()
            time.sleep(0.3)
        """
        self.assert_prints(program, "")

    def assert_either_order(self, other: str) -> None:
        for first, second in ((other, f"import kiln; {QUERY}"), (f"import kiln; {QUERY}", other)):
            self.assert_prints(f"{first}\n{second}\n{QUERY.replace('i * 2', 'i + i')}\n{other}", "")

    @needs("numba")
    def test_beside_numba_and_its_llvm(self) -> None:
        self.assert_either_order("import numba; assert numba.njit(lambda x: x + 1)(1) == 2")

    @needs("torch")
    def test_beside_pytorch(self) -> None:
        device = "'cuda' if torch.cuda.is_available() else 'cpu'"
        self.assert_either_order(f"import torch; assert torch.ones(3, device={device}).sum() == 3")

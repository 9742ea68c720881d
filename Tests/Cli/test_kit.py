"""The programs of Tests/Kit, which link kiln::bench_main and kiln::gtest."""

import json
import os
import subprocess
from pathlib import Path
from xml.etree import ElementTree

from harness import STAND_IN, KilnTest

PROGRAMS = Path(os.environ["KILN"]).parent


class KitCase(KilnTest):
    def program(self, name, *arguments, status=0, **variables):
        done = subprocess.run(
            [PROGRAMS / name, *arguments],
            cwd=self.folder,
            env=os.environ | variables,
            capture_output=True,
            text=True,
            timeout=120,
        )
        self.assertEqual(done.returncode, status, done.stdout + done.stderr)
        return done


class BenchMainTest(KitCase):
    def bench(self, *arguments, status=0):
        return self.program("KitBenchmarks", "--samples", "2", *arguments, status=status)

    def rows(self, *arguments, status=0):
        output = self.bench("--format", "json", *arguments, status=status).stdout
        return json.loads(output)["measurements"]

    def test_lists_its_axes(self):
        self.assertEqual(
            self.bench("--list").stdout,
            "filling pieces=1,2\ncopying From=float,double type2=int8_t,long_double n=1Ki\n",
        )

    def test_each_combination_of_types_has_its_own_instance(self):
        self.assertEqual([row["items"] for row in self.rows("copying")], [41, 56, 81, 96])
        rows = self.rows("copying", "--sweep", "From=double,int", "--sweep", "n=8", status=1)
        self.assertEqual(rows[0]["parameters"], {"From": "double", "type2": "int8_t", "n": "8"})
        self.assertGreater(rows[0]["host_ms"], 0)
        self.assertIn("compiled for From=float,double, not int", rows[-1]["error"])

    def test_has_the_commands_reports(self):
        self.bench("filling", "--json", "r.json", "--roofline", "r.svg")
        self.assertIn("4 within", self.kiln("bench", "compare", "r.json", "r.json").stdout)
        texts = ElementTree.parse(self.folder / "r.svg").getroot().itertext()
        self.assertIn("2: filling pieces=2", texts)

    def test_tunes_compares_and_profiles(self):
        rows = self.rows("--sweep", "pieces=1,3", "--tune", "pieces", status=1)
        self.assertIn("element 4095 is 255, not 1", rows[0]["error"])
        self.assertEqual([row["verdict"] for row in rows[1:]], ["best", None, None, None, None])
        self.assertEqual(self.rows("filling", "--versus", "pieces")[0]["verdict"], "baseline")
        unfit = self.rows("filling", "--sweep", "pieces=x,1", "--tune", "pieces")[0]
        self.assertEqual((unfit["verdict"], unfit["error"][:15]), ("dropped", "Cannot work out"))
        self.bench("filling", "--sweep", "pieces=x", "--tune", "pieces", status=1)
        self.assertIsNone(self.rows("filling", "--profile")[0]["cold_ms"])

    def test_refuses_bad_input(self):
        self.assertIn("It has: filling, copying", self.bench("other", status=1).stderr)
        self.assertIn("no parameter size", self.bench("--tune", "size", status=1).stderr)
        self.bench("--tune", "n", "--versus", "n", status=2)
        self.bench("--arg", "i32=1", status=2)


class GTestTest(KitCase):
    def outcomes(self, device, status, **variables):
        options = f"--gtest_filter=*/{device}", "--gtest_output=json:r.json"
        self.program("KitFailures", *options, status=status, **variables)
        tests = json.loads((self.folder / "r.json").read_text())["testsuites"][0]["testsuite"]
        return {test["name"].partition("/")[0]: test for test in tests}

    def check_failures(self, device):
        expected = {
            "PassesFirst": "^$",
            "WrongValue": "2 of 100000 values are wrong; element 99998 is 1, not 8",
            "PastTheEnd": r"past the end of the buffer from .*Failures.cpp:\d+.* at offset 40",
            "BeforeTheStart": "before the start .* at offset -4",
            "Leak": "A leak: 1000 bytes",
            "HangThatCanBeStopped": "not ended after 50.0 ms",
            "Hang": "not ended after 50.0 ms: a kernel on .* seems to hang",
            "PassesLast": "^$",
        }
        tests = self.outcomes(device, status=1)
        self.assertEqual(list(tests), list(expected))
        for name, test in tests.items():
            failures = [one["failure"] for one in test.get("failures", [])]
            self.assertEqual(test["result"], "COMPLETED")
            self.assertLessEqual(len(failures), 1, failures)
            self.assertRegex("".join(failures), expected[name])

    def test_each_fault_fails_one_test_on_the_cpu(self):
        self.check_failures("Cpu")

    def test_each_fault_fails_one_test_on_the_gpu(self):
        if "gpu:0" not in self.kiln("devices").stdout:
            self.skipTest("There is no GPU")
        self.check_failures("Gpu0")

    def test_the_tests_go_on_after_a_fault(self):
        output = self.program("KitFaults", status=1, KILN_CUDA_DRIVER=str(STAND_IN)).stdout
        self.assertRegex(
            output, r"(?s)A kernel faulted.*FAILED  \] Kit.Fault.*OK \] Kit.PassesLast"
        )

    def test_a_missing_gpu_is_a_skip_with_its_reason(self):
        status = int("KILN_REQUIRE_GPU" in os.environ)
        test = self.outcomes("Gpu0", status, KILN_CUDA_DRIVER="/no/libcuda.so")["Hang"]
        self.assertEqual(test["result"], "COMPLETED" if status else "SKIPPED")
        self.assertIn("No NVIDIA driver", str(test))

"""`kiln selftest`, on this machine and on the stand-in driver's five GPUs."""

import os

from harness import STAND_IN, KilnTest


class SelfTestTest(KilnTest):
    def on_stand_in(self, *arguments: str) -> str:
        env = os.environ | {"KILN_CUDA_DRIVER": str(STAND_IN)}
        return self.kiln("selftest", *arguments, env=env, status=1).stdout

    def test_the_cpu_passes_what_it_has(self) -> None:
        report = self.kiln("selftest", "--target", "cpu").stdout
        self.assertRegex(report, r"watchdog +passed")
        self.assertRegex(report, r"IPC +unsupported: The CPU has no IPC")
        self.assertIn("8 passed, 0 failed, 12 unsupported", report)

    def test_a_gpu_that_computes_nothing_fails(self) -> None:
        report = self.on_stand_in("--target", "gpu:3b:00.0")
        self.assertIn("GPU 1 (Stand-in)", report)
        self.assertRegex(report, r"copies to other GPUs +passed")
        self.assertRegex(report, r"IPC +passed")
        self.assertRegex(report, r"fatbin over stripes +failed: The result is wrong")
        self.assertRegex(report, r"interrupt +failed: The kernel was not stopped")

    def test_goes_on_after_a_gpu_that_is_held(self) -> None:
        report = self.on_stand_in()
        self.assertRegex(report, r"GPU 3\n +opening +failed: .*CUDA_VISIBLE_DEVICES.*\nGPU 4")
        self.assertRegex(report, r"pooled memory +unsupported: GPU 4 .* has no memory pools")

    def test_refuses_bad_input(self) -> None:
        self.kiln("selftest", "--target", "tpu", status=2)
        self.assertIn("opening", self.kiln("selftest", "--target", "gpu:99", status=1).stdout)
        self.assertIn("cut off", self.kiln("selftest", "--open-ipc", "4B49", status=1).stderr)

"""Assembles the PTX of every SQL test's kernels for each generation of GPU, with no GPU present."""

import argparse
import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# The architectures for which the PTX that was generated for each key is assembled.
ARCHITECTURES = {"sm_75": ["sm_75", "sm_80"], "sm_90": ["sm_90", "sm_100", "sm_120"]}
MODULES_PER_PROCESS = 40
# A function or variable at a module's top level: directives, perhaps a return value, the name.
DEFINITION = re.compile(
    r"^(?:\.\w+ +)*\.(?:entry|func|global|shared|const) +(?:\.\w+ +|\d+ +|\(.*?\) *)*([\w$]+)", re.M
)
SKIPPED = 77
CORES = len(os.sched_getaffinity(0))


def _emit(runner: Path, tests: Path, folder: Path) -> bool:
    """Runs the test program once for each core, on a share of the files."""
    command = [str(runner), "--gtest_brief=1", f"--emit-ptx={folder}", str(tests)]
    shards = [
        subprocess.Popen(
            command,
            env=os.environ | {"GTEST_TOTAL_SHARDS": str(CORES), "GTEST_SHARD_INDEX": str(i)},
        )
        for i in range(CORES)
    ]
    statuses = [shard.wait() for shard in shards]
    return not any(statuses)


def _renamed_copies(modules: list[Path], folder: Path) -> list[Path]:
    """One ptxas process takes many files, but only if no two define the same name."""
    copies = []
    for index, module in enumerate(modules):
        text = module.read_text()
        names = "|".join(re.escape(name) for name in set(DEFINITION.findall(text)))
        copies.append(folder / module.name)
        copies[-1].write_text(re.sub(rf"(?<![\w$.%])({names})(?![\w$])", rf"\1_m{index}", text))
    return copies


class _Assembler:
    def __init__(self, passed: Path) -> None:
        version = subprocess.check_output(["ptxas", "--version"])
        self._passed = passed / hashlib.sha1(version).hexdigest()
        self._passed.mkdir(parents=True, exist_ok=True)

    def stamp(self, module: Path, architecture: str) -> Path:
        """Exists once the module, whose name is a hash of its text, has been assembled."""
        return self._passed / f"{module.stem}-{architecture}"

    def assemble(self, modules: list[Path], architecture: str) -> bool:
        with tempfile.TemporaryDirectory() as folder:
            command = ["ptxas", f"-arch={architecture}", "-O0", "-o", f"{folder}/out.cubin"]
            inputs = modules if len(modules) == 1 else _renamed_copies(modules, Path(folder))
            result = subprocess.run([*command, *inputs], capture_output=True, text=True)
        if result.returncode == 0:
            for module in modules:
                self.stamp(module, architecture).touch()
            return True
        if len(modules) > 1:
            results = [self.assemble([module], architecture) for module in modules]
            return all(results)
        origin = modules[0].read_text().partition("\n")[0].removeprefix("// ")
        print(
            f"{origin}: a kernel does not assemble for {architecture}\n{result.stderr}", flush=True
        )
        return False


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runner", type=Path, help="the SqlTests program")
    parser.add_argument("tests", type=Path, help="the folder of .test files")
    parser.add_argument("work", type=Path, help="where to keep the PTX, and what has passed")
    arguments = parser.parse_args()
    if shutil.which("ptxas") is None:
        print("Skipped: ptxas is not on PATH")
        sys.exit(SKIPPED)

    folder = arguments.work / "ptx"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    emitted = _emit(arguments.runner, arguments.tests, folder)

    assembler = _Assembler(arguments.work / "passed")
    batches = []
    for generated_for, architectures in ARCHITECTURES.items():
        modules = sorted(folder.glob(f"{generated_for}-*.ptx"))
        if not modules:
            sys.exit(f"No kernel was generated for {generated_for}")
        for architecture in architectures:
            new = [file for file in modules if not assembler.stamp(file, architecture).exists()]
            print(f"{architecture}: {len(modules)} kernels, {len(new)} of them new", flush=True)
            starts = range(0, len(new), MODULES_PER_PROCESS)
            batches += [(new[i : i + MODULES_PER_PROCESS], architecture) for i in starts]
    with ThreadPoolExecutor(CORES) as pool:
        results = list(pool.map(lambda batch: assembler.assemble(*batch), batches))
    sys.exit(0 if emitted and all(results) else 1)


if __name__ == "__main__":
    main()

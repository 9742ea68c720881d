"""Derives from the installed headers what libkiln and libkiln_device export.

Writes, in the current folder:

  Exports.map  The linker's list of all that the headers declare.
  Table.o      For libkiln_device: a table of its other functions. See kiln/detail/Internals.h.
  Thunks.o     For libkiln: each of those functions, as a jump through that table.
"""

import argparse
import re
import subprocess
import zlib
from collections.abc import Iterator
from pathlib import Path

from project import ROOT

# A host with a static C++ runtime exports only those of its functions that a library names, so the
# table names these too. relocate.py says why Kiln needs the host's.
_OF_THE_HOST = ["__cxa_get_globals", "__cxa_get_globals_fast", "_ZSt13get_terminatev"]


def _with_variants(symbol: str) -> Iterator[str]:
    """Clang names one form of a constructor or destructor. The latter stands for its class too."""
    yield symbol
    for constructor in re.finditer("C1[BE]", symbol):
        yield f"{symbol[: constructor.start()]}C2{symbol[constructor.start() + 2 :]}"
    if destructor := re.fullmatch("_ZN(.+)D1Ev", symbol):
        yield from (f"_ZN{destructor[1]}D{form}Ev" for form in "02")
        yield from (f"_ZT{table}N{destructor[1]}E" for table in "VIS")


def _declared(clang: str) -> set[str]:
    source = "".join(f'#include "{header}"\n' for header in sorted(ROOT.glob("include/**/*.h")))
    command = [clang, "-std=c++20", f"-I{ROOT}/include", "-fsyntax-only", "-xc++", "-"]
    command += ["-Xclang", "-ast-dump=json", "-Xclang", "-ast-dump-filter=kiln"]
    tree = subprocess.check_output(command, input=source, text=True)
    symbols = re.findall(r'"mangledName": "(_ZN[KRO]*4kiln\w+)"', tree)
    return {variant for symbol in symbols for variant in _with_variants(symbol)}


def _defined_functions(nm: str, objects: list[str]) -> set[str]:
    listing = subprocess.check_output([nm, "--defined-only", *objects], text=True)
    return set(re.findall(r" T (_ZN[KRO]*4kiln\w+)$", listing, re.MULTILINE))


def _table(name: str, functions: list[str]) -> str:
    entries = ", ".join(f"ptr @{function}" for function in functions)
    declarations = "".join(f"declare void @{function}()\n" for function in functions)
    return f"{declarations}@{name} = constant [{len(functions)} x ptr] [{entries}]\n"


def _thunks(table: str, functions: list[str]) -> str:
    return f"@{table} = external constant ptr\n" + "".join(
        f"""define hidden void @{function}(...) "thunk" {{
              %target = load ptr, ptr getelementptr (ptr, ptr @{table}, i64 {index})
              musttail call void (...) %target(...)
              ret void
            }}
        """
        for index, function in enumerate(functions)
    )


def _compile(clang: str, ir: str, output: str) -> None:
    flags = ["-O1", "-fPIC", "-ffunction-sections", "-Wno-override-module"]
    subprocess.run([clang, *flags, "-c", "-xir", "-", "-o", output], input=ir.encode(), check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clang", required=True)
    parser.add_argument("--nm", required=True)
    parser.add_argument("objects", nargs="+", help="those of libkiln_device")
    arguments = parser.parse_args()

    declared = _declared(arguments.clang)
    internal = sorted(_defined_functions(arguments.nm, arguments.objects) - declared)
    table = f"_ZN4kiln6detail15deviceInternalsILj{zlib.crc32(' '.join(internal).encode())}EEE"
    _compile(arguments.clang, _table(table, internal + _OF_THE_HOST), "Table.o")
    _compile(arguments.clang, _thunks(table, internal), "Thunks.o")
    exported = ["Adbc*Init", "kiln_*", table, *sorted(declared)]
    names = "".join(f"    {name};\n" for name in exported)
    Path("Exports.map").write_text(f"{{\n  global:\n{names}  local: *;\n}};\n")


if __name__ == "__main__":
    main()

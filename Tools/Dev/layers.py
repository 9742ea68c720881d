"""Checks that each layer includes only what it may use."""

from collections.abc import Iterator
from pathlib import Path

from project import includes, resolve_include

PUBLIC = "include/kiln"

# What each folder may include besides itself and the public headers. The longest match counts.
MAY_USE: dict[str, list[str]] = {
    PUBLIC: [],
    "Shared": [],
    "CudaMgr": ["Shared"],
    "Tools": [],
    "Python": [],
    "Examples": [],
    "Benchmarks": ["Examples"],
    "Tests": ["Shared", "CudaMgr", "QueryEngine", "Examples", "Tools"],
}

# The folders of QueryEngine. Each may use only those before it, Shared and CudaMgr.
ENGINE_ORDER = [
    "Arrow", "Plan", "Device", "Ir", "Intrinsics", "Target", "Storage", "Readers", "Optimizer",
    "Split", "Codegen", "Import", "Execution", "Engine", "Httpfs", "DuckDb", "Sql", "Toolkit",
    "Bench", "Api", "Adbc",
]  # fmt: skip
for rank, name in enumerate(ENGINE_ORDER):
    earlier = [f"QueryEngine/{other}" for other in ENGINE_ORDER[:rank]]
    MAY_USE[f"QueryEngine/{name}"] = ["Shared", "CudaMgr", *earlier]
MAY_USE["QueryEngine/Extension"] = []  # A library of its own, inside another DuckDB.
MAY_USE["QueryEngine/Httpfs"] = []  # One too, which is loaded when it is needed.
MAY_USE["QueryEngine/Intrinsics"] = []  # It becomes bitcode, and is freestanding.

# Within QueryEngine/Codegen, each of these may use only those after it.
CODEGEN_ORDER = ["Operators", "Structures", "Tuples", "SqlValues"]

# The only folders, besides the tests, that may include headers whose names start like this.
CONFINED: dict[str, list[str]] = {
    "llvm": ["QueryEngine/Ir", "QueryEngine/Target"],
    "cuda.h": ["CudaMgr"],
    "cudaTypedefs.h": ["CudaMgr"],
    "arrow-adbc/": ["QueryEngine/Adbc"],
    "duckdb": ["QueryEngine/DuckDb", "QueryEngine/Extension", "QueryEngine/Httpfs"],
}

# These use no library but the standard one.
SELF_CONTAINED = [PUBLIC, "QueryEngine/Intrinsics"]


def _layer_of(file: Path) -> str | None:
    return max((layer for layer in MAY_USE if file.is_relative_to(layer)), key=len, default=None)


def _codegen_rank(file: Path) -> int | None:
    for rank, part in enumerate(CODEGEN_ORDER):
        if file.is_relative_to(Path("QueryEngine/Codegen", part)):
            return rank
    return None


def _allows_header(layer: str, file: Path, header: Path) -> bool:
    own, other = _codegen_rank(file), _codegen_rank(header)
    if own is not None and other is not None:
        return own <= other
    return any(header.is_relative_to(folder) for folder in [layer, PUBLIC, *MAY_USE[layer]])


def _allows_library(layer: str, name: str) -> bool:
    if layer in SELF_CONTAINED and "/" in name:
        return False
    users = next((users for start, users in CONFINED.items() if name.startswith(start)), None)
    return users is None or layer in [*users, "Tests"]


def violations(file: Path) -> Iterator[str]:
    layer = _layer_of(file)
    if layer is None:
        yield f"{file}: belongs to no layer; add its folder to Tools/Dev/layers.py"
        return
    for line, name in includes(file):
        header = resolve_include(file, name)
        if not (_allows_header(layer, file, header) if header else _allows_library(layer, name)):
            yield f"{file}:{line}: {file.parent} may not include {name} (see Tools/Dev/layers.py)"

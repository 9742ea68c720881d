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
    "QueryEngine/Runtime": [],
    "QueryEngine/Plan": ["Shared"],
    "QueryEngine/Ir": ["Shared"],
    "QueryEngine/Device": ["Shared", "CudaMgr"],
    "QueryEngine/Storage": ["Shared", "Device"],
    "QueryEngine/Optimizer": ["Shared", "Plan", "Storage"],
    "QueryEngine/Split": ["Shared", "Plan", "Storage", "Optimizer"],
    "QueryEngine/Target": ["Shared", "Ir", "Device", "Runtime"],
    "QueryEngine/Kernels": ["Shared", "CudaMgr", "Target", "Ir", "Device"],
    "QueryEngine/Codegen": [
        "Shared", "Plan", "Optimizer", "Storage", "Target", "Ir", "Device", "Runtime",
    ],
    "QueryEngine/Execution": [
        "Shared", "Plan", "Optimizer", "Split", "Storage", "Codegen", "Target", "Ir", "Device",
    ],
    "QueryEngine/Sql": ["Shared", "Plan", "Split", "Storage"],
    "QueryEngine/Api": ["Shared", "CudaMgr", "QueryEngine"],
    "QueryEngine/Adbc": ["Shared", "Storage", "Sql", "Api"],
    "Tools": [],
    "Python": [],
    "Examples": [],
    "Benchmarks": ["Examples"],
    "Tests": ["Shared", "CudaMgr", "QueryEngine", "Examples", "Tools"],
}  # fmt: skip

# Within QueryEngine/Codegen, each of these may use only those after it.
CODEGEN_ORDER = ["Operators", "Structures", "Tuples", "SqlValues"]

# The only folders, besides the tests, that may include headers whose names start like this.
CONFINED: dict[str, list[str]] = {
    "llvm": ["QueryEngine/Ir", "QueryEngine/Target"],
    "cuda.h": ["CudaMgr"],
    "cudaTypedefs.h": ["CudaMgr"],
    "adbc": ["QueryEngine/Sql"],
    "arrow-adbc/": ["QueryEngine/Sql", "QueryEngine/Adbc"],
    "duckdb": ["QueryEngine/Sql"],
}

# These use no library but the standard one.
SELF_CONTAINED = [PUBLIC, "QueryEngine/Runtime"]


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
    folders = [layer, PUBLIC, *MAY_USE[layer], *(f"QueryEngine/{x}" for x in MAY_USE[layer])]
    return any(header.is_relative_to(folder) for folder in folders)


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

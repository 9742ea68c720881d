import enum
from collections.abc import Mapping, Sequence

from ._tensors import Tensor

VERSION: str

class Executor(enum.Enum):
    AUTO = 0
    NATIVE = 1
    DUCKDB = 2

class Parameter:
    def __init__(self, text: str | None, sql_type: str, name: str, /) -> None: ...

class Table:
    @staticmethod
    def from_stream(capsule: object, /) -> Table: ...
    @staticmethod
    def from_device_stream(capsule: object, /) -> Table: ...
    @staticmethod
    def from_device_array(schema: object, array: object, /) -> Table: ...

class Rows:
    types: list[str]
    rows_changed: int
    native: bool
    fallback_reason: str
    load_ms: float
    compile_ms: float
    def take_stream(self) -> object: ...

class Session:
    def __init__(self, database: str, target: str, threads: int, memory_limit: int, /) -> None: ...
    def execute(
        self,
        sql: str,
        parameters: Sequence[Parameter],
        tables: Mapping[str, Table],
        executor: Executor,
        timeout: float,
        on_device: bool,
        /,
    ) -> Rows: ...
    def explain(
        self,
        sql: str,
        parameters: Sequence[Parameter],
        tables: Mapping[str, Table],
        analyze: bool,
        /,
    ) -> str: ...
    def device_name(self) -> str: ...
    def register_file(self, name: str, path: str, /) -> None: ...
    def register_table(self, name: str, rows: Table, /) -> None: ...
    def unregister(self, name: str, /) -> None: ...
    def interrupt(self) -> None: ...

def take_tensors(rows: Rows, names: list[str], are_flags: list[bool], /) -> list[Tensor]: ...
def split_script(sql: str, /) -> list[str]: ...

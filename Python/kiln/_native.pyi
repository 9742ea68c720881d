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
    notice: str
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

class ClusterLayout:
    def __init__(
        self, rows: int, summaries: Mapping[str, list[str]], key: str, bounds: list[int], /
    ) -> None: ...

class ClusterInput:
    kind: str
    table: str
    columns: set[str]
    stage: int

class ClusterStage:
    plan_json: str
    inputs: list[ClusterInput]
    everywhere: bool
    delivery: str
    estimated_rows: float

class ClusterPlan:
    stages: list[ClusterStage]
    description: str
    reusable: bool
    def finish(self, rows: object, /) -> Rows: ...

class ClusterPlanner:
    def set_table(self, name: str, no_rows: object, /) -> None: ...
    def drop_table(self, name: str, /) -> None: ...
    def columns_read(self, sql: str, /) -> dict[str, set[str]]: ...
    def plan(
        self,
        sql: str,
        tables: Mapping[str, ClusterLayout],
        shares: int,
        whole_scan_bytes: int,
        random_seed: int,
        /,
    ) -> ClusterPlan: ...
    @staticmethod
    def with_values(sql: str, values: Sequence[Parameter], /) -> str: ...
    @staticmethod
    def bounds(least: int, greatest: int, shares: int, /) -> list[int]: ...

class ClusterStop:
    def request(self) -> None: ...

class ClusterTable:
    def __init__(self, name: str, rows: int, /) -> None: ...
    def summarize(self, column: str, shares: int, /) -> str: ...

class ClusterProgram:
    def run(self, shuffle_to: int, stop: ClusterStop, /) -> list[object]: ...

class ClusterWorker:
    def __init__(self, target: str, threads: int, memory_limit: int, /) -> None: ...
    def device_name(self) -> str: ...
    def load(self, table: ClusterTable, rows: object, stop: ClusterStop, /) -> None: ...
    def prepare(
        self, plan_json: str, inputs: list[object], stop: ClusterStop, /
    ) -> ClusterProgram: ...

import enum
from collections.abc import Callable, Mapping, Sequence
from typing import Any, overload

VERSION: str

class Executor(enum.Enum):
    AUTO = 0
    NATIVE = 1
    DUCKDB = 2
    STRICT = 3

class Delivery(enum.Enum):
    WHOLE = 0
    STREAM = 1
    ON_DEVICE = 2

class Narrowing(enum.Enum):
    NONE = 0
    FLOAT16 = 1
    BFLOAT16 = 2

class Parameter:
    def __init__(self, text: str | None, sql_type: str, name: str, /) -> None: ...

class Table:
    @staticmethod
    def from_stream(capsule: object, /) -> Table: ...
    @staticmethod
    def spool(capsule: object, /) -> Table: ...
    @staticmethod
    def on_demand(model: Table, read: Callable[[list[int]], object], /) -> Table: ...
    @staticmethod
    def from_device_stream(capsule: object, /) -> Table: ...
    @staticmethod
    def from_device_array(schema: object, array: object, /) -> Table: ...
    @staticmethod
    def from_gpu_batch(schema: object, array: object, gpu: int, /) -> Table: ...

class Rows:
    names: list[str]
    types: list[str]
    size: int
    is_computing: bool
    rows_changed: int
    native: bool
    fallback_reason: str
    delegated: list[str]
    notice: str
    load_ms: float
    compile_ms: float
    @staticmethod
    def status(counts: bool, rows_changed: int, /) -> Rows: ...
    def peek(self, count: int, /) -> Rows: ...
    def skip(self, count: int, /) -> None: ...
    def tuples(self, count: int, /) -> list[tuple[Any, ...]]: ...
    def close(self) -> None: ...
    def values(self, column: int, is_for_show: bool, /) -> list[Any]: ...
    def stream(self) -> object: ...
    def table(self) -> Table: ...

class DeviceRows:
    def __len__(self) -> int: ...

class Memory:
    gpu: int
    def copy(self, offset: int, size: int, gpu: int, /) -> Memory: ...
    def array(self, offset: int, shape: Sequence[int], code: int, bits: int, /) -> Any: ...

class MatrixMaker:
    def __init__(self, threads: int, /) -> None: ...
    def make(
        self,
        rows: DeviceRows,
        columns: Sequence[int],
        narrowing: Narrowing,
        null_is_nan: bool,
        seed: int | None,
        may_share: bool,
        /,
    ) -> tuple[Memory, int, int]: ...

class Function:
    def __init__(
        self, name: str, code: bytes, parameters: list[str], result: str, sees_nulls: bool, /
    ) -> None: ...

class Aggregate:
    def __init__(
        self, name: str, code: bytes, parameters: list[str], result: str, state_bytes: int, /
    ) -> None: ...

class Session:
    @overload
    def __init__(
        self,
        database: str,
        target: str,
        threads: int,
        memory_limit: int,
        read_only: bool,
        settings: Mapping[str, str],
        tracks_progress: bool,
        /,
    ) -> None: ...
    @overload
    def __init__(self, first: Session, /) -> None: ...
    def execute(
        self,
        sql: str,
        parameters: Sequence[Parameter],
        tables: Mapping[str, Table],
        executor: Executor,
        timeout: float,
        delivery: Delivery,
        on_wait: Callable[[float | None], None] | None,
        /,
    ) -> Any: ...
    def explain(
        self,
        sql: str,
        parameters: Sequence[Parameter],
        tables: Mapping[str, Table],
        analyze: bool,
        /,
    ) -> str: ...
    def execute_substrait(
        self,
        plan: bytes,
        parameters: Sequence[Parameter],
        tables: Mapping[str, Table],
        executor: Executor,
        timeout: float,
        /,
    ) -> Rows: ...
    def explain_substrait(
        self,
        plan: bytes,
        parameters: Sequence[Parameter],
        tables: Mapping[str, Table],
        analyze: bool,
        /,
    ) -> str: ...
    def device_name(self) -> str: ...
    def register_file(self, name: str, path: str, /) -> None: ...
    def register_table(self, name: str, rows: Table, is_shared: bool, /) -> None: ...
    def register_function(self, code: Function, /) -> None: ...
    def register_aggregate(self, code: Aggregate, /) -> None: ...
    def unregister(self, name: str, /) -> None: ...
    def progress(self) -> tuple[str, float | None]: ...
    def interrupt(self) -> None: ...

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

class ClusterScan:
    files: list[str]
    columns: list[tuple[str, str]]
    options: str
    union_by_name: bool
    def __init__(
        self, files: list[str], columns: list[tuple[str, str]], options: str, union_by_name: bool, /
    ) -> None: ...

class ClusterFiles:
    def __init__(self, source: str | list[str], /) -> None: ...
    def scan(self) -> ClusterScan: ...
    def group_rows(self) -> list[list[int]]: ...
    def group_bounds(self, column: int, /) -> list[int]: ...
    def files_are_unchanged(self) -> bool: ...
    def files_are_current(self) -> bool: ...
    def is_current(self) -> bool: ...

def parameter_key(parameter: Parameter, /) -> tuple[str | None, str, str]: ...

class ClusterPlanner:
    def set_table(self, name: str, no_rows: object, /) -> list[str]: ...
    def set_files(self, name: str, files: ClusterFiles, /) -> None: ...
    def drop_table(self, name: str, /) -> None: ...
    def columns_read(self, sql: str, values: Sequence[Parameter], /) -> dict[str, set[str]]: ...
    def plan(
        self,
        sql: str,
        values: Sequence[Parameter],
        tables: Mapping[str, ClusterLayout],
        shares: int,
        whole_scan_bytes: int,
        random_seed: int,
        /,
    ) -> ClusterPlan: ...
    @staticmethod
    def bounds(least: int, greatest: int, shares: int, /) -> list[int]: ...

class ClusterStop:
    def request(self) -> None: ...

class ClusterTable:
    def __init__(self, name: str, rows: int, /) -> None: ...
    def summarize(self, column: str, shares: int, /) -> str: ...
    def rows_below(self, column: str, bound: int, /) -> int: ...

class ClusterProgram:
    def run(self, shuffle_to: int, stop: ClusterStop, /) -> tuple[list[object], list[str]]: ...

class ClusterWorker:
    def __init__(
        self, target: str, threads: int, memory_limit: int, host_limit: int, /
    ) -> None: ...
    def device_name(self) -> str: ...
    def is_gpu(self) -> bool: ...
    @staticmethod
    def release_spilled_pages() -> None: ...
    def load(
        self, table: ClusterTable, columns: set[str], rows: object, stop: ClusterStop, /
    ) -> None: ...
    def read(
        self,
        table: ClusterTable,
        columns: set[str],
        scan: ClusterScan,
        skipped: int,
        stop: ClusterStop,
        /,
    ) -> None: ...
    def prepare(
        self, plan_json: str, inputs: list[object], stop: ClusterStop, /
    ) -> ClusterProgram: ...

class TimingOptions:
    cold: bool
    hot: bool
    warm_up: float
    min_samples: int
    max_samples: int
    max_noise: float
    max_time: float
    timeout: float
    counters: bool
    profile: bool

class BenchState:
    def measure(
        self,
        run: object,
        reset: object,
        bytes: int,
        items: int,
        flops: int,
        outputs: list[object],
        /,
    ) -> None: ...

class Harness:
    def __init__(self, target: str, stream: int, options: TimingOptions, /) -> None: ...
    def run(
        self,
        name: str,
        axes: list[tuple[str, list[str]]],
        body: object,
        variants: list[str],
        tunes: bool,
        tolerance: float,
        /,
    ) -> None: ...
    def table(self) -> str: ...
    def json(self) -> str: ...
    def csv(self) -> str: ...
    def svg(self) -> str: ...
    def roofline(self) -> str: ...

def axis_values(text: str, /) -> list[str]: ...
def work_out(text: str, /) -> int: ...

"""Times any callable that launches work, by the device's clock.

>>> from kiln import bench
>>> harness = bench.Harness(target="cpu", samples=3)
>>> harness.measure(lambda: sum(range(1000)), name="sum")["cold_samples"]
3
"""

import dataclasses
import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from . import _native
from .errors import DeviceError, ExecutionError, InputError, InterruptedError

Row = dict[str, Any]
"""A row of the JSON report, with its parameters as the values that were given."""


@dataclasses.dataclass
class Work:
    """What is timed at one point.

    Attributes:
        run: Launches the work, and need not wait for it.
        bytes: Read and written by one run. These three give rates.
        reset: Restores what `run` changes, before each run and outside its time.
        outputs: Contiguous arrays, by DLPack, on which all variants must agree. They are
            overwritten before the run that is checked, so one that is also read needs `reset`.
    """

    run: Callable[[], object]
    bytes: int = 0
    items: int = 0
    flops: int = 0
    reset: Callable[[], object] | None = None
    outputs: Sequence[Any] = ()


Timed = Work | Callable[[], object]
Axes = Mapping[str, str | Iterable[Any]]


def _handle_of(stream: Any) -> int:
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    if isinstance(stream, int):
        return stream
    raise InputError(f"A stream must be a handle or have __cuda_stream__, unlike {stream!r}")


def _number_or_text(text: str) -> int | str:
    try:
        return _native.work_out(text)
    except InputError:
        return text


def _labelled(name: str, values: str | Iterable[Any]) -> dict[str, Any]:
    if isinstance(values, str):
        return {text: _number_or_text(text) for text in _native.axis_values(values)}
    pairs = [(getattr(value, "__name__", None) or str(value), value) for value in values]
    if len(dict(pairs)) < len(pairs):
        raise InputError(f"Two values of {name} have the same name: {[text for text, _ in pairs]}")
    return dict(pairs)


def _measure(state: _native.BenchState, timed: Timed) -> None:
    work = timed if isinstance(timed, Work) else Work(timed)
    if not callable(work.run):
        raise InputError(f"The work to time must be callable, unlike {work.run!r}")
    amounts = int(work.bytes), int(work.items), int(work.flops)
    state.measure(work.run, work.reset, *amounts, list(work.outputs))


class Harness:
    """Times work on one device, and collects a report, which `print` shows."""

    def __init__(
        self,
        target: str = "auto",
        *,
        stream: Any = 0,
        cache: Literal["both", "cold", "hot"] = "both",
        samples: int | None = None,
        min_samples: int = 10,
        max_noise: float = 0.005,
        max_time: float = 1,
        warm_up: float = 0.02,
        timeout: float = 10,
        tolerance: float = 1e-5,
        counters: bool = False,
        profile: bool = False,
    ) -> None:
        """Takes the options of `kiln bench kernel`, with `max_noise` as a share of 1.

        Args:
            stream: On which the work is launched: a handle, or an object with `__cuda_stream__`.
                By default CUDA's default stream, as in CuPy, Numba, PyTorch and Triton.
        """
        if cache not in ("both", "cold", "hot"):
            raise InputError(f"cache is both, cold or hot, not {cache!r}")
        options = _native.TimingOptions()
        options.cold, options.hot = cache != "hot", cache != "cold"
        options.min_samples = max(min_samples if samples is None else samples, 0)
        if samples is not None or options.max_samples < options.min_samples:
            options.max_samples = options.min_samples
        options.max_noise, options.max_time = max_noise, max_time
        options.warm_up, options.timeout = warm_up, timeout
        options.counters, options.profile = counters, profile
        self._stream = stream  # Keeps it alive.
        self._tolerance = tolerance
        self._native = _native.Harness(target, _handle_of(stream), options)

    def measure(self, work: Timed, name: str | None = None) -> Row:
        """Times one piece of work. What it raises comes out of this call."""
        name = name or getattr(work.run if isinstance(work, Work) else work, "__name__", "work")
        self._native.run(str(name), [], lambda state, _: _measure(state, work), [], False, 0)
        return self.rows[-1]

    def sweep(
        self, prepare: Callable[..., Timed | None], axes: Axes, name: str | None = None
    ) -> list[Row]:
        """Times what `prepare` returns for each combination, which it gets as keywords.

        An axis is a list of any values, or a text such as "1Ki..1Mi:x4". None leaves a point out.
        A point that raises becomes a row with its error.
        """
        return self._run(prepare, axes, name, [], False)

    def tune(
        self,
        prepare: Callable[..., Timed | None],
        over: Axes,
        axes: Axes | None = None,
        name: str | None = None,
    ) -> list[Row]:
        """Finds the fastest combination of `over`, and returns its row for each point of `axes`."""
        rows = self._run(prepare, {**(axes or {}), **over}, name, list(over), True)
        if rows and all(row["error"] for row in rows):
            raise ExecutionError(f"Every variant failed, the first with {rows[0]['error']}")
        return [row for row in rows if row["verdict"] == "best"]

    def compare(self, variants: Mapping[str, Timed], name: str = "compare") -> list[Row]:
        """Times the variants with their samples interleaved, each against the first."""
        axes = {"variant": list(variants)}
        return self._run(lambda variant: variants[variant], axes, name, ["variant"], False)

    @property
    def rows(self) -> list[Row]:
        """All so far, with their parameters as texts."""
        rows: list[Row] = json.loads(self._native.json())["measurements"]
        return rows

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the report as .json, which `kiln bench compare` reads, .csv, or a plot as .svg."""
        writers = {".json": self._native.json, ".csv": self._native.csv, ".svg": self._native.svg}
        writer = writers.get(Path(path).suffix.lower())
        if writer is None:
            raise InputError(f"A report is saved as .json, .csv or .svg, not as {path}")
        Path(path).write_text(writer(), encoding="utf-8")

    def save_roofline(self, path: str | os.PathLike[str]) -> None:
        """Draws, as SVG, the work that states its flops and bytes."""
        Path(path).write_text(self._native.roofline(), encoding="utf-8")

    def __repr__(self) -> str:
        return self._native.table().rstrip()

    def _run(
        self,
        prepare: Callable[..., Timed | None],
        axes: Axes,
        name: str | None,
        variants: list[str],
        tunes: bool,
    ) -> list[Row]:
        values = {axis: _labelled(axis, given) for axis, given in axes.items()}

        def values_at(point: Iterable[tuple[str, str]]) -> dict[str, Any]:
            return {axis: values[axis][label] for axis, label in point}

        def body(state: _native.BenchState, point: list[tuple[str, str]]) -> str | None:
            try:
                if (work := prepare(**values_at(point))) is not None:
                    _measure(state, work)
            except (DeviceError, InterruptedError):
                raise
            except Exception as error:
                return f"{type(error).__name__}: {error}"
            return None

        first = len(self.rows)
        labels = [(axis, list(labelled)) for axis, labelled in values.items()]
        name = name or getattr(prepare, "__name__", "work")
        self._native.run(str(name), labels, body, variants, tunes, self._tolerance)
        rows = self.rows[first:]
        return [row | {"parameters": values_at(row["parameters"].items())} for row in rows]

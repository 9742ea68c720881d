"""Makes a job of a plan's stages, has the workers run it, and collects its rows."""

import functools
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass

from .._native import ClusterInput, ClusterPlan, ClusterStage
from ._messages import Messenger
from ._stages import Job, Stage, run_job
from ._tables import Placement, Table
from ._tasks import Call
from ._worker import DeviceOptions, Parcels, Runtime, Step, Worker

# A last stage that merges no more rows than this runs in the client, which saves a message.
_MOST_ROWS_IN_CLIENT = 100_000


@dataclass(frozen=True)
class Outcome:
    rows: Parcels
    bytes_moved: int
    delegated: set[str]
    seconds: list[float]  # Of each stage, where it took longest.


class Query:
    """One attempt to run a plan, with one share on each of `workers`."""

    def __init__(
        self,
        plan: ClusterPlan,
        tables: dict[str, Table],
        placement: Placement,
        workers: list[Worker],
        options: DeviceOptions,
    ) -> None:
        self._stages = stages = plan.stages
        self._tables, self._placement = tables, placement
        self._job = Job(uuid.uuid4().hex, options, workers, {})
        self._last_in_client = self._suits_client(stages[-1])
        self._fetched = (
            [x.stage for x in stages[-1].inputs] if self._last_in_client else [len(stages) - 1]
        )

        readers = dict.fromkeys(self._fetched, 0)
        wanted = []
        for number, stage in reversed(list(enumerate(stages))):
            if number in readers:
                width = len(workers) if stage.everywhere else 1
                wanted.append((number, width))
                for source in stage.inputs:
                    if source.kind == "exchange":
                        readers[source.stage] = max(readers.get(source.stage, 0), width)
        for number, width in reversed(wanted):
            stage = stages[number]
            self._job.stages[number] = Stage(
                self._step(stage),
                [self._input(source, width) for source in stage.inputs],
                stage.delivery,
                width,
                readers[number],
                to_client=number in self._fetched,
            )

    def run(self, messenger: Messenger, call: Call, local: Callable[[], Runtime]) -> Outcome:
        job = self._job
        busy = job.workers[: max(stage.width for stage in job.stages.values())]
        self._placement.wait(call)
        reports = messenger.ask(dict.fromkeys(busy, functools.partial(run_job, job)), call)

        sent = {key: rows for report in reports for key, rows in report.rows.items()}
        inputs = [
            [parcel for x in job.stages[number].senders_to(0) for parcel in sent[number, x]]
            for number in self._fetched
        ]
        delegated = {part for report in reports for part in report.delegated}
        seconds = [0.0] * len(self._stages)
        for report in reports:
            for (number, _), taken in report.seconds.items():
                seconds[number] = max(seconds[number], taken)
        if self._last_in_client:
            step, start = self._step(self._stages[-1]), time.perf_counter()
            [rows], more = call.aside(lambda stop: local().run(step, inputs, stop))
            seconds[-1] = time.perf_counter() - start
            delegated.update(more)
        else:
            [rows] = inputs
        return Outcome(rows, sum(report.bytes_sent for report in reports), delegated, seconds)

    def _suits_client(self, stage: ClusterStage) -> bool:
        if stage.everywhere or {source.kind for source in stage.inputs} != {"exchange"}:
            return False
        rows = sum(self._stages[source.stage].estimated_rows for source in stage.inputs)
        return max(rows, stage.estimated_rows) <= _MOST_ROWS_IN_CLIENT

    def _step(self, stage: ClusterStage) -> Step:
        shuffle_to = len(self._job.workers) if stage.delivery == "shuffle" else 0
        return Step(stage.plan_json, [source.columns for source in stage.inputs], shuffle_to)

    def _input(self, source: ClusterInput, width: int) -> list[str] | int:
        if source.kind == "exchange":
            return source.stage
        table, is_whole = self._tables[source.table], source.kind == "whole"
        return [
            self._placement.key(table, worker, None if is_whole else share)
            for share, worker in enumerate(self._job.workers[:width])
        ]

"""Turns a plan's stages into Dask tasks, and runs them."""

import operator
from collections.abc import Callable

import pyarrow as pa
from dask.task_spec import List, Task
from distributed import Client

from .._native import ClusterInput, ClusterPlan, ClusterStage
from . import _worker
from ._tables import Table
from ._tasks import Call, Graph
from ._worker import DeviceOptions, Piece, Runtime, StageTask, Worker

# A last stage that merges no more rows than this runs in the client, which saves a round trip.
_MOST_ROWS_IN_CLIENT = 100_000


class Query:
    """One attempt to run a plan, with one share on each of `workers`."""

    def __init__(
        self,
        client: Client,
        plan: ClusterPlan,
        tables: dict[str, Table],
        workers: list[Worker],
        options: DeviceOptions,
    ) -> None:
        self._graph = Graph(client)
        self._stages = plan.stages
        self._tables = tables
        self._workers = workers
        self._options = options
        self._senders: list[list[Task]] = []
        self._received: dict[tuple[int, int], list[Task]] = {}

        self._last_in_client = self._suits_client(self._stages[-1])
        for stage in self._stages[:-1] if self._last_in_client else self._stages:
            self._add(stage)

    def run(self, call: Call, local: Callable[[], Runtime]) -> tuple[pa.Table, int, set[str]]:
        """The rows, the bytes that went from one process to another, and what was delegated."""
        last = self._stages[-1]
        if self._last_in_client:
            groups = [self._pieces(source.stage, 0) for source in last.inputs]
        else:
            groups = [self._senders[-1]]
        pieces: list[Piece] = self._graph.compute([task for x in groups for task in x], call)
        received = {key: size for piece in pieces for key, size in piece.received.items()}
        moved = sum(received.values()) + sum(piece.rows.nbytes for piece in pieces)
        if not self._last_in_client:
            delegated = {part for piece in pieces for part in piece.delegated}
            return pa.concat_tables(piece.rows for piece in pieces), moved, delegated

        rest = iter(pieces)
        inputs = [[next(rest) for _ in group] for group in groups]
        tables, delegated = call.aside(lambda stop: local().run(self._task(last), inputs, stop))
        return tables[0], moved, delegated

    def _suits_client(self, stage: ClusterStage) -> bool:
        if stage.everywhere or {source.kind for source in stage.inputs} != {"exchange"}:
            return False
        rows = sum(self._stages[source.stage].estimated_rows for source in stage.inputs)
        return max(rows, stage.estimated_rows) <= _MOST_ROWS_IN_CLIENT

    def _task(self, stage: ClusterStage) -> StageTask:
        columns = [source.columns for source in stage.inputs]
        shuffle_to = len(self._workers) if stage.delivery == "shuffle" else 0
        return StageTask(self._graph.id, self._options, stage.plan_json, columns, shuffle_to)

    def _add(self, stage: ClusterStage) -> None:
        task, number = self._task(stage), len(self._senders)
        senders = []
        for share, worker in enumerate(self._workers if stage.everywhere else self._workers[:1]):
            inputs = [self._input(source, share) for source in stage.inputs]
            senders.append(
                self._graph.add("stage", worker, _worker.run_stage, task, number, share, *inputs)
            )
        self._senders.append(senders)

    def _input(self, source: ClusterInput, share: int) -> object:
        if source.kind == "exchange":
            return List(*(task.ref() for task in self._pieces(source.stage, share)))
        part = share if source.kind == "share" else None
        return self._tables[source.table].on(self._workers[share], part)

    def _pieces(self, stage: int, share: int) -> list[Task]:
        """The tasks whose results are what the stage sends to this share."""
        senders, delivery = self._senders[stage], self._stages[stage].delivery
        if delivery == "keep":
            return senders[share : share + 1]
        if delivery != "shuffle":
            return senders
        # Taken out where they were made, so that only they travel.
        if (stage, share) not in self._received:
            self._received[stage, share] = [
                self._graph.add("piece", worker, operator.getitem, sender.ref(), share)
                for sender, worker in zip(senders, self._workers, strict=False)
            ]
        return self._received[stage, share]

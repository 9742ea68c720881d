"""Runs a worker's part of a query: its stages, each as soon as its rows have arrived."""

import asyncio
import functools
import time
from collections import defaultdict
from dataclasses import dataclass, field

import distributed

from .._native import ClusterStop
from ._messages import all_of, send
from ._worker import DeviceOptions, Parcels, Runtime, Step, Worker, compute, share_at, size_of

Address = tuple[int, int, int]
"""Of some rows: the stage that made them, and the shares that send and receive them."""


@dataclass(frozen=True)
class Stage:
    step: Step
    inputs: list[list[str] | int]  # Dask's key of a `Share` for each share, or an earlier stage.
    delivery: str
    width: int  # This many shares run it, from the first on,
    readers: int  # and this many read its rows.
    to_client: bool  # Which gets what the first share would.

    def senders_to(self, share: int) -> range:
        return range(share, share + 1) if self.delivery == "keep" else range(self.width)

    def rows_for(self, share: int, made: list[Parcels]) -> Parcels:
        return made[share if self.delivery == "shuffle" else 0]


@dataclass(frozen=True)
class Job:
    id: str
    options: DeviceOptions
    workers: list[Worker]  # By share.
    stages: dict[int, Stage]


@dataclass
class Report:
    """What one worker tells the client."""

    rows: dict[tuple[int, int], Parcels] = field(default_factory=dict)  # By stage and share.
    seconds: dict[tuple[int, int], float] = field(default_factory=dict)  # Likewise.
    bytes_sent: int = 0
    delegated: set[str] = field(default_factory=set)


class _Inbox:
    """The rows that a worker's stages wait for, by job."""

    def __init__(self) -> None:
        self.awaited: dict[str, dict[Address, asyncio.Future[Parcels]]] = {}
        self.grown = asyncio.Event()


def _inbox(worker: distributed.Worker) -> _Inbox:
    inbox: _Inbox = worker.extensions.setdefault("kiln", _Inbox())
    return inbox


async def _deliver(job: str, rows: dict[Address, Parcels], worker: distributed.Worker) -> None:
    inbox = _inbox(worker)
    # The job is yet to begin here. Or else it has failed, and the client will stop the sender.
    while job not in inbox.awaited:
        await inbox.grown.wait()
    for address, parcels in rows.items():
        arrival = inbox.awaited[job].pop(address)
        if not arrival.cancelled():
            arrival.set_result(parcels)


class _Run:
    def __init__(self, job: Job, worker: distributed.Worker) -> None:
        self._job, self._worker = job, worker
        self._report = Report()

    async def all_stages(self) -> Report:
        job, inbox = self._job, _inbox(self._worker)
        awaited: dict[Address, asyncio.Future[Parcels]] = defaultdict(asyncio.Future)

        def arrivals(stage: int, share: int) -> list[asyncio.Future[Parcels]]:
            return [awaited[stage, x, share] for x in job.stages[stage].senders_to(share)]

        work = [
            self._stage(
                number, share, {x: arrivals(x, share) for x in stage.inputs if isinstance(x, int)}
            )
            for number, stage in job.stages.items()
            for share in range(stage.width)
            if job.workers[share].id == self._worker.id
        ]
        inbox.awaited[job.id] = awaited
        inbox.grown.set()
        inbox.grown.clear()
        try:
            await all_of(work)
        finally:
            del inbox.awaited[job.id]
        return self._report

    async def _stage(
        self, number: int, share: int, arrivals: dict[int, list[asyncio.Future[Parcels]]]
    ) -> None:
        stage = self._job.stages[number]
        received = {x: [parcel for rows in arrivals[x] for parcel in await rows] for x in arrivals}

        def run(runtime: Runtime, stop: ClusterStop) -> tuple[list[Parcels], list[str]]:
            inputs = [
                received[x] if isinstance(x, int) else share_at(self._worker, x[share])
                for x in stage.inputs
            ]
            return runtime.run(stage.step, inputs, stop)

        start = time.perf_counter()
        made, delegated = await compute(self._worker, self._job.options, run)
        self._report.seconds[number, share] = time.perf_counter() - start
        self._report.delegated.update(delegated)
        await self._send(number, share, made)

    async def _send(self, number: int, share: int, made: list[Parcels]) -> None:
        stage = self._job.stages[number]
        if stage.to_client and share in stage.senders_to(0):
            self._report.rows[number, share] = stage.rows_for(0, made)
            self._report.bytes_sent += size_of(stage.rows_for(0, made))
        mail: dict[Worker, dict[Address, Parcels]] = defaultdict(dict)
        for reader, worker in enumerate(self._job.workers[: stage.readers]):
            if share in stage.senders_to(reader):
                mail[worker][number, share, reader] = stage.rows_for(reader, made)
        await all_of(self._post(worker, rows) for worker, rows in mail.items())

    async def _post(self, worker: Worker, rows: dict[Address, Parcels]) -> None:
        deliver = functools.partial(_deliver, self._job.id, rows)
        if worker.id == self._worker.id:
            await deliver(self._worker)
        else:
            # Shares on one worker get one copy of a broadcast.
            self._report.bytes_sent += sum(map(size_of, {id(x): x for x in rows.values()}.values()))
            await send(self._worker.rpc(worker.address).kiln, worker, deliver)


async def run_job(job: Job, worker: distributed.Worker) -> Report:
    return await _Run(job, worker).all_stages()

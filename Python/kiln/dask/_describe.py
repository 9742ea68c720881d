"""What the client asks of a worker before it can plan."""

import functools

import distributed

from .._native import ClusterStop
from ._messages import all_of
from ._worker import DeviceOptions, Runtime, compute, share_at


async def describe_device(options: DeviceOptions, worker: distributed.Worker) -> tuple[str, str]:
    """Its name and kind."""
    return await compute(worker, options, lambda x, _: (x.device.device_name(), x.kind))


async def summarize(
    options: DeviceOptions, shares: int, columns: dict[str, list[str]], worker: distributed.Worker
) -> dict[str, list[str]]:
    """Loads some columns of each of these shares, and describes them."""

    def load(key: str, runtime: Runtime, stop: ClusterStop) -> list[str]:
        table = share_at(worker, key).load(runtime.device, columns[key], stop)
        return [table.summarize(column, shares) for column in columns[key]]

    loads = (compute(worker, options, functools.partial(load, key)) for key in columns)
    return dict(zip(columns, await all_of(loads), strict=True))

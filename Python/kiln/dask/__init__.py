"""Runs SQL on the workers of a `dask.distributed` cluster. See docs/cluster.md."""

try:
    import distributed  # noqa: F401
    import pyarrow  # noqa: F401
except ImportError as error:
    raise ImportError(
        f"kiln.dask needs {error.name}: install it with `pip install 'kiln-sql[dask]'`"
    ) from error

from ._connection import Connection, Result, connect

__all__ = ["Connection", "Result", "connect"]

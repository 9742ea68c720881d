"""The driver manager's DB-API, with results that stream. Their rows are counted only on request."""

from typing import Any

from adbc_driver_manager import dbapi


class Cursor(dbapi.Cursor):  # type: ignore[misc]
    @property
    def rowcount(self) -> int:
        """If rows are still to come, they may have to be computed now."""
        count = super().rowcount
        return count if count >= 0 else int(self.adbc_statement.get_option("kiln.row_count"))


class Connection(dbapi.Connection):  # type: ignore[misc]
    def cursor(self, *, adbc_stmt_kwargs: Any = None) -> dbapi.Cursor:
        options = {"kiln.count_at_once": "false", **(adbc_stmt_kwargs or {})}
        cursor = super().cursor(adbc_stmt_kwargs=options)
        cursor.__class__ = Cursor  # The base class tracks only cursors that it has made.
        return cursor

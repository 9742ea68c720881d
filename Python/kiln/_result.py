"""A statement's rows, and how they came about."""

from __future__ import annotations

import functools

from . import _native
from ._display import Preview
from ._fetching import ALL, Description, describe
from ._link import Link, Tables
from ._relation import Relation, new_name


class Result(Relation):
    """All the rows of a statement, in host memory. They may be read after the connection closes."""

    def __init__(self, rows: _native.Rows, link: Link | None = None) -> None:
        """A step that is built on it runs in `link`, or else in the default connection."""
        self._rows = rows
        self._conditions = ()
        self._open = None
        self._source = self.alias = new_name()
        if link is not None:
            self._link = link

    @functools.cached_property
    def _link(self) -> Link:  # type: ignore[override]
        from ._default import default_connection

        return default_connection()._link

    @functools.cached_property
    def _tables(self) -> Tables:  # type: ignore[override]
        return {self._source: self._as_table()}

    def _query_in(self, link: Link) -> tuple[str | None, Tables]:
        return self._select(), self._tables

    def _whole(self) -> _native.Rows:
        return self._rows.peek(ALL)

    @functools.cached_property
    def description(self) -> Description:
        """For each column its name and type. There are none if the statement returns no rows."""
        return describe(self._rows.names, self._rows.types)

    @property
    def rows_changed(self) -> int | None:
        """How many rows the statement wrote or deleted, where that has a meaning."""
        return None if self._rows.rows_changed < 0 else self._rows.rows_changed

    @property
    def native(self) -> bool:
        """Whether Kiln's kernels computed it, and not DuckDB."""
        return self._rows.native

    @property
    def fallback_reason(self) -> str | None:
        """Why DuckDB had to run the query."""
        return self._rows.fallback_reason or None

    @property
    def delegated(self) -> list[str]:
        """The expressions of a native query that DuckDB worked out."""
        return self._rows.delegated

    @property
    def notice(self) -> str | None:
        """Says so if a query that was too large for the GPU ran on the CPU."""
        return self._rows.notice or None

    @property
    def load_ms(self) -> float:
        """The time spent reading columns and copying them to the device."""
        return self._rows.load_ms

    @property
    def compile_ms(self) -> float:
        """The time spent planning and compiling."""
        return self._rows.compile_ms

    def __len__(self) -> int:
        return self._rows.size

    def _preview(self, most_rows: int = 20) -> Preview:
        return Preview.of(self._rows, most_rows, has_more=False)

    def __repr__(self) -> str:
        if not self.types:
            changed = self.rows_changed
            return "<kiln.Result: done>" if changed is None else f"<kiln.Result: {changed} changed>"
        return super().__repr__()

    def _repr_html_(self) -> str | None:
        return super()._repr_html_() if self.types else None

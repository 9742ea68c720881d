"""A session for as long as it is open, and the statements that run in it."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
import time
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from . import _native
from ._native import Delivery, Executor
from ._progress import Progress
from ._sql import with_query
from ._tables import can_be_table, to_table
from .errors import ConnectionException, InputError, _unless_exiting, exiting, invalid

Tables = Mapping[str, _native.Table]
_Outcome = TypeVar("_Outcome")

_OWN_MODULES = ("kiln._", "functools")  # The latter calls the cached properties.

links: weakref.WeakSet[Link] = weakref.WeakSet()


def checked_sql(query: object) -> str:
    if not isinstance(query, str):
        raise invalid(f"SQL must be a str, not {type(query).__name__}")
    try:
        query.encode()
    except UnicodeEncodeError as error:
        raise invalid(f"The SQL is not valid Unicode: {error}") from error
    return query


def statements_of(script: str) -> list[str]:
    return (";" in checked_sql(script) and _native.split_script(script)) or [script]


def seconds_of(timeout: float | None) -> float:
    if timeout is not None and not timeout > 0:
        raise invalid(f"A timeout must be more than 0 seconds, not {timeout}")
    return timeout or 0


def _find_variable(name: str) -> Any:
    """Of whoever called this package. Case does not matter, though an exact match comes first."""
    caller = sys._getframe()
    while caller.f_back and caller.f_globals.get("__name__", "").startswith(_OWN_MODULES):
        caller = caller.f_back
    scopes = (dict(caller.f_locals), dict(caller.f_globals))
    exact = [scope[name] for scope in scopes if name in scope]
    others = [v for scope in scopes for k, v in scope.items() if k.lower() == name.lower()]
    return next(filter(can_be_table, exact[:1] or others), None)


class Link:
    """What a connection shares with its relations, and with what its `execute` returns."""

    def __init__(
        self, session: _native.Session, maker: _native.MatrixMaker, shows_progress: bool
    ) -> None:
        self.session: _native.Session | None = session
        self.maker = maker
        self._is_first = True
        self.shared_name: str | None = None
        """Of a database in memory that `connect` finds again."""
        self.latest: _native.Rows | None = None
        """The rows of the last `execute`."""
        self.progress: Progress | None = Progress(session.progress, shows_progress)
        self._calls: set[object] = set()
        self._dependents: weakref.WeakSet[Link | _native.Rows] = weakref.WeakSet()
        self._process = os.getpid()
        links.add(self)

    @contextlib.contextmanager
    def call(self) -> Iterator[_native.Session]:
        call = object()
        self._calls.add(call)
        try:
            session = self.session
            if session is None:
                raise _unless_exiting(invalid("The connection is closed", ConnectionException))
            yield session
        finally:
            self._calls.discard(call)

    def another(self, *, is_cursor: bool) -> Link:
        """To the same database. A cursor closes with this one."""
        with self.call() as session:
            shows_progress = self.progress is not None and self.progress.is_on
            other = Link(_native.Session(session), self.maker, shows_progress)
            other._is_first, other.shared_name = False, self.shared_name
            if is_cursor:
                self._dependents.add(other)
        return other

    def with_query(self, statement: str, name: str, data: Any) -> tuple[str, Tables]:
        """Gives `data` that name. A relation joins the statement's text, to be planned with it."""
        query, tables = data._query_in(self) if hasattr(type(data), "_query_in") else (None, {})
        if query is not None and (longer := with_query(statement, name, query)) is not None:
            return longer, tables
        return statement, {name: to_table(data)}

    def with_variables(
        self,
        run: Callable[[_native.Session, str, Tables], _Outcome],
        statement: str = "",
        tables: Tables | None = None,
    ) -> _Outcome:
        """Runs a statement, with the caller's variables for the tables that the database lacks."""
        known, tried = dict(tables or {}), set()
        while True:
            try:
                with self.call() as session:
                    return run(session, statement, known)
            except InputError as error:
                missing = error.missing_table
                if missing is None or missing in tried:
                    raise
                data = _find_variable(missing)
                if data is None:
                    raise
            tried.add(missing)
            statement, more = self.with_query(statement, missing, data)
            known.update(more)

    def execute(
        self,
        statement: str,
        parameters: Sequence[_native.Parameter] = (),
        tables: Tables | None = None,
        executor: Executor = Executor.AUTO,
        seconds: float = 0,
        delivery: Delivery = Delivery.WHOLE,
    ) -> Any:
        """`Rows`, or `DeviceRows` for `Delivery.ON_DEVICE`."""
        progress = self.progress

        def run(session: _native.Session, text: str, known: Tables) -> Any:
            rows = session.execute(text, parameters, known, executor, seconds, delivery, progress)
            if delivery is Delivery.STREAM:
                self._dependents.add(rows)  # They may keep the database open.
            return rows

        rows = self.with_variables(run, checked_sql(statement), tables)
        if progress is not None and "able_progress_bar" in statement.lower():
            setting = "SELECT value = 'true' FROM duckdb_settings() WHERE name = ?"
            name = _native.Parameter("enable_progress_bar", "VARCHAR", "")
            progress.is_on = self.execute(setting, [name]).tuples(1)[0][0]
        return rows

    def script(self, script: str, parameters: Sequence[_native.Parameter], **how: Any) -> Any:
        """Runs each statement. The parameters and the delivery are the last one's."""
        *earlier, last = statements_of(script)
        for statement in earlier:
            self.execute(statement, **{**how, "delivery": Delivery.WHOLE})
        return self.execute(last, parameters, **how)

    def explain(
        self,
        query: str,
        parameters: Sequence[_native.Parameter],
        analyze: bool,
        tables: Tables | None = None,
    ) -> str:
        def run(session: _native.Session, text: str, known: Tables) -> str:
            return session.explain(text, parameters, known, analyze)

        return self.with_variables(run, checked_sql(query), tables)

    def register(self, name: str, rows: _native.Table) -> None:
        """Cursors see the first link's tables, and keep their own, so threads may use one name."""
        with self.call() as session:
            session.register_table(name, rows, self._is_first)

    def close(self) -> None:
        session, self.session, self.progress = self.session, None, None
        while session is not None and self._calls and self._process == os.getpid():
            session.interrupt()
            time.sleep(0.001)
        for dependent in list(self._dependents):
            dependent.close()
            while getattr(dependent, "is_computing", False) and self._process == os.getpid():
                time.sleep(0.001)
        self.latest = None


@atexit.register
def _close_all() -> None:
    """No query may still run, nor a thread wait for the GIL, while the interpreter shuts down."""
    exiting.set()
    for link in list(links):
        link.close()

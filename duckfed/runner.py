"""Running one of DuckDB's statements on a duckfed connection: in its scope, and with its errors made whole."""

from __future__ import annotations

import contextlib
import re
import weakref
from collections.abc import Callable, Iterator
from typing import TypeVar

import duckdb
from duckdb import DuckDBPyConnection

from duckfed import engine
from duckfed.errors import ReadOnlyError, TableChangedError
from duckfed.federation import Federation
from duckfed.names import fold
from duckfed.reading.scope import Scope
from duckfed.sql.tokens import Reader, split_script

T = TypeVar("T")

#: Each run can find a value that needs more digits than the last one did.
_MAX_RUNS = 8
_RECURSIVE = re.compile(r"\brecursive\b", re.IGNORECASE)
_WRITE_TO_A_VIEW = re.compile(r"is not an? table|Can only (delete from|update|merge into) base table")

_runners: weakref.WeakKeyDictionary[DuckDBPyConnection, Runner] = weakref.WeakKeyDictionary()


class Runner:
    """Belongs to DuckDB's connection and not to our wrapper, because a lazy relation holds only the former."""

    def __init__(self, federation: Federation) -> None:
        self._federation = weakref.ref(federation)
        self.scope = Scope()

    @staticmethod
    def of(connection: DuckDBPyConnection, federation: Federation) -> Runner:
        engine.intercept_relations(_run_relation)
        if connection not in _runners:
            runner = _runners[connection] = Runner(federation)
            weakref.finalize(connection, runner.scope.end_transaction).atexit = False
        return _runners[connection]

    @property
    def federation(self) -> Federation:
        federation = self._federation()
        if federation is None:
            raise duckdb.ConnectionException("Connection Error: Connection already closed!")
        return federation

    def run(self, connection: DuckDBPyConnection, sql: str, call: Callable[[], T], *, may_repeat: bool = True) -> T:
        runs_left = _MAX_RUNS if may_repeat and not self.scope.transaction else 1
        while True:
            runs_left -= 1
            try:
                with self.restoring_errors(), self.scope.running(may_rescan=bool(_RECURSIVE.search(sql))):
                    return call()
            except TableChangedError:
                # A lone statement that failed has changed nothing and returned nothing.
                if not runs_left or len(connection.extract_statements(sql)) > 1:
                    raise
            except (duckdb.CatalogException, duckdb.BinderException) as error:
                source = self._written_source(connection, sql) if _WRITE_TO_A_VIEW.search(str(error)) else None
                if source:
                    raise ReadOnlyError(f"Cannot write to {source}: sources are read-only") from None
                raise

    @contextlib.contextmanager
    def restoring_errors(self) -> Iterator[None]:
        """DuckDB turns a scanner's exception into the text of another, with a traceback in it."""
        try:
            yield
        except (duckdb.Error, OSError) as error:
            cause, self.scope.error = self.scope.error, None
            if cause is not None and (isinstance(cause, KeyboardInterrupt) or str(cause)[:40] in str(error)):
                raise cause.with_traceback(None) from None
            raise

    def _written_source(self, connection: DuckDBPyConnection, sql: str) -> str | None:
        """The source that a write names, or else the one in USE."""
        sources = {fold(name): name for name in self.federation.source_names}
        for _, tokens in split_script(sql):
            reader = Reader(tokens)
            while reader.rest:
                if not any(map(reader.skip, ("INTO", "DELETE FROM", "UPDATE", "TRUNCATE TABLE", "TRUNCATE", "COPY"))):
                    del reader.rest[0]
                elif (name := reader.name()) and reader.skip(".") and fold(name) in sources:
                    return sources[fold(name)]
        with contextlib.suppress(duckdb.Error):
            return sources.get(fold(connection.execute("SELECT current_database()").fetchall()[0][0]))
        return None


def _run_relation(connection: DuckDBPyConnection, sql: str, call: Callable[[], T]) -> T:
    runner = _runners.get(connection)
    return runner.run(connection, sql, call) if runner else call()

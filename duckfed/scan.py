"""A remote table as a source for DuckDB's Arrow scan, which offers it filters and asks it for columns."""

from __future__ import annotations

import contextlib
import logging
import threading
import weakref
from collections.abc import Iterator, Sequence

import pyarrow as pa

from duckfed import engine
from duckfed.errors import ConfigurationError
from duckfed.read import Filter, TableRead
from duckfed.reading.scope import Scope, Statement
from duckfed.scanner import TableName
from duckfed.source import Source
from duckfed.tables import MARKER, LocalTable
from duckfed.translate.conditions import translate
from duckfed.translate.dialect import RefusedError
from duckfed.translate.expressions import NullTest

log = logging.getLogger("duckfed")

#: A recursive query opens a scan once a round. One this small is read from the source only the first time.
_REPLAY_BYTES = 8 << 20


class _PlannedScan:
    """One scan in one of DuckDB's plans."""

    def __init__(self, source: Source, table: LocalTable, statement: Statement) -> None:
        self.table = table
        self._source = source
        self._statement = statement
        self._unfinished = threading.Lock()
        self._replay: tuple[pa.Schema, list[pa.RecordBatch]] | None = None
        statement.add_scan(source.pool)

    def finish(self) -> None:
        if self._unfinished.acquire(blocking=False):
            self._statement.finish_scan(self._source.pool)

    def batches(self, schema: pa.Schema, filters: Sequence[Filter]) -> Iterator[pa.RecordBatch]:
        if self._replay and self._replay[0] == schema:
            yield from self._replay[1]
            return
        statement = self._statement
        if self._unfinished.locked():
            self._unfinished = threading.Lock()
            statement.add_scan(self._source.pool)
        read = TableRead(self._source, self.table, schema, filters)
        on_end = None if statement.may_rescan else self.finish
        kept, size = [], 0
        with _reporting_to(statement.scope):
            for batch in read.run(statement.snapshot(self._source.pool), statement.scope, on_end):
                size += batch.get_total_buffer_size()
                kept.append(batch)
                if size > _REPLAY_BYTES:
                    kept.clear()
                yield batch
        if size <= _REPLAY_BYTES:
            self._replay = schema, kept


_accepted: weakref.WeakKeyDictionary[engine.Predicate, Filter | _PlannedScan] = weakref.WeakKeyDictionary()


class _LastBound(threading.local):
    """The version of each table that this thread's statement was bound to; another thread may replace it since."""

    def __init__(self) -> None:
        self.tables: weakref.WeakKeyDictionary[TableScan, LocalTable] = weakref.WeakKeyDictionary()


_last_bound = _LastBound()


class TableScan(engine.ScanSource):
    def __init__(self, source: Source, name: TableName) -> None:
        super().__init__()
        self._source = source
        self._name = name

    def __arrow_c_schema__(self) -> object:
        scope = Scope.current()
        with _reporting_to(scope):
            table = _last_bound.tables[self] = self._source.table(self._name, scope)
        return table.schema.__arrow_c_schema__()

    @property
    def _table(self) -> LocalTable:
        return _last_bound.tables.get(self) or self._source.table(self._name, Scope.current())

    def rows(self) -> int | None:
        return self._table.remote.rows

    def accepts(self, predicate: engine.Predicate) -> bool:
        table = self._table
        try:
            condition = engine.to_condition(predicate)
            if condition == NullTest(MARKER, is_null=True):
                scan = _accepted[predicate] = _PlannedScan(self._source, table, Statement.being_planned())
                weakref.finalize(predicate, scan.finish).atexit = False
            else:
                sql = translate(condition, table.pushable, self._source.scanner.dialect)
                _accepted[predicate] = Filter(condition, sql)
        except RefusedError as refusal:
            if log.isEnabledFor(logging.DEBUG):
                log.debug("%s: DuckDB applies %s, because %s", self._source.name, predicate.fragment(), refusal)
            return False
        return True

    def stream(self, columns: Sequence[int] | None, filters: Sequence[engine.Predicate]) -> tuple[object, bool]:
        accepted = [_accepted[predicate] for predicate in filters]
        # With filter pushdown turned off, DuckDB keeps the marker's filter to itself.
        scan = next((each for each in accepted if isinstance(each, _PlannedScan)), None)
        scan = scan or _PlannedScan(self._source, self._table, Statement())
        schema = scan.table.schema if columns is None else pa.schema(map(scan.table.schema.field, columns))
        batches = scan.batches(schema, [each for each in accepted if isinstance(each, Filter)])
        return pa.RecordBatchReader.from_batches(schema, batches).__arrow_c_stream__(), columns is not None


class AmbiguousName(engine.ScanSource):
    """Stands under a name that several remote tables share."""

    def __init__(self, message: str) -> None:
        super().__init__()
        self._message = message

    def __arrow_c_schema__(self) -> object:
        with _reporting_to(Scope.current()):
            raise ConfigurationError(self._message)


@contextlib.contextmanager
def _reporting_to(scope: Scope) -> Iterator[None]:
    try:
        yield
    except (Exception, KeyboardInterrupt) as error:
        scope.error = scope.error or error
        raise

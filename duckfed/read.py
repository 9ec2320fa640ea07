"""One read of a remote table, from the Select that is sent to batches that match the declared schema."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from duckfed.errors import MisfitError, SourceError, TableChangedError
from duckfed.reading.convert import convert_column, sql_type_name
from duckfed.reading.job import Job, Read
from duckfed.reading.scope import Scope
from duckfed.reading.snapshot import Snapshot
from duckfed.scanner import (
    Batch,
    Batches,
    DriverError,
    MisfitValueError,
    RejectedError,
    Select,
    Session,
    Splitter,
    StaleSnapshotError,
)
from duckfed.source import Source
from duckfed.tables import MARKER, LocalColumn, LocalTable
from duckfed.translate.dialect import quote_text
from duckfed.translate.expressions import Comparison, Condition, leaves

_MAX_COUNTED_ROWS = 1 << 20


class Filter(NamedTuple):
    condition: Condition
    sql: str


class TableRead:
    def __init__(self, source: Source, table: LocalTable, schema: pa.Schema, filters: Sequence[Filter]) -> None:
        self._source = source
        self._table = table
        self._schema = schema
        self._label = f"{source.name}.{source.spell(table.remote.name)}"
        names = [name for name in schema.names if name != MARKER]
        if source.scanner.dialect.is_loosely_typed:
            names += [
                leaf.column for each in filters for leaf in leaves(each.condition) if isinstance(leaf, Comparison)
            ]
        self._columns = [table.by_name[name] for name in dict.fromkeys(names)]
        self._select = Select(
            table=table.remote,
            columns=[column.remote for column in self._columns],
            conditions=[each.sql for each in filters],
            is_lookup=any(self._is_lookup(each.condition) for each in filters),
        )
        self._query = source.log.start(source.name, source.scanner.dialect.select(self._select))
        self._splitter: Splitter | None = None
        self._was_widened = False

    def _is_lookup(self, condition: Condition) -> bool:
        return (
            isinstance(condition, Comparison)
            and condition.is_equality
            and (self._table.pushable[condition.column].indexed)
        )

    def run(self, snapshot: Snapshot, scope: Scope, on_end: Callable[[], None] | None) -> Iterator[pa.RecordBatch]:
        """`on_end` is called when the source has no more to send, which can be before the last batch is taken."""

        def end(error: BaseException | None) -> None:
            self._query.end(error)
            if on_end:
                on_end()

        job = Job(snapshot, functools.partial(self._next_part, snapshot), end)
        scope.adopt(job)
        try:
            yield from job.run()
        except (DriverError, MisfitValueError) as error:
            raise self._explain(error, scope) from None
        # The size decides how a table is read, so one that has outgrown its estimate is described again.
        estimate = self._table.remote.rows
        if estimate is not None and self._query.rows > 100_000 + 4 * estimate:
            self._source.forget(self._table.remote.name)

    def _next_part(self, snapshot: Snapshot, session: Session[Any]) -> tuple[Read[pa.RecordBatch], bool]:
        self._splitter = self._splitter or session.split(self._select)
        if self._splitter:
            snapshot.begin(session)
            read, is_last = self._splitter(session)
        else:
            read, is_last = lambda session: session.read(self._select), True
        self._query.parts += 1
        return functools.partial(self._read_part, read), is_last

    def _read_part(
        self, read: Callable[[Session[Any]], Batches], session: Session[Any]
    ) -> Generator[pa.RecordBatch, None, None]:
        with contextlib.closing(read(session)) as batches:
            for batch in batches:
                self._query.count(batch)
                if batch.rows:
                    yield from self._conform(batch)

    def _conform(self, batch: Batch) -> Iterator[pa.RecordBatch]:
        """DuckDB would silently misread a batch that differs from the schema, so each one is built against it."""
        arrays = {MARKER: pa.nulls(min(batch.rows, _MAX_COUNTED_ROWS) if not batch.columns else batch.rows)}
        for column, values in zip(self._columns, batch.columns, strict=True):
            arrays[column.name] = array = self._convert(column, values)
            if len(array) != batch.rows or array.type != column.type:
                raise DriverError(f"the scanner gave {len(array)} {array.type} for {batch.rows} rows of {column.name}")
        whole = pa.RecordBatch.from_arrays([arrays[name] for name in self._schema.names], schema=self._schema)
        for start in range(0, batch.rows, len(whole)):
            yield whole.slice(0, batch.rows - start)

    def _convert(self, column: LocalColumn, values: pa.Array) -> pa.Array:
        name = column.remote.name
        try:
            return convert_column(name, values, column.convert)
        except MisfitValueError:
            if name in self._table.digits and self._source.widen(self._table, name, values):
                self._was_widened = True
            raise

    def _explain(self, error: DriverError | MisfitValueError, scope: Scope) -> Exception:
        if self._was_widened and isinstance(error, MisfitValueError):
            return TableChangedError(
                f"Column {error.column} of {self._label} holds {error.value}, which needs more digits than the "
                "sampled rows did. The column is wider now: run the query again"
            )
        if isinstance(error, StaleSnapshotError):
            self._source.forget(self._table.remote.name)
            return TableChangedError(f"Could not read {self._label}: {error}")
        if isinstance(error, RejectedError | MisfitValueError):
            with contextlib.suppress(SourceError):
                if self._source.has_changed(self._table, scope):
                    return TableChangedError(f"The columns of {self._label} have changed: run the query again")
        if isinstance(error, DriverError):
            return SourceError(f"Could not read {self._label}: {error}")
        column = next(column for column in self._columns if column.remote.name == error.column)
        path = quote_text(f"{self._source.spell(self._table.remote.name)}.{error.column}")
        other_type = "BLOB" if pa.types.is_string(column.type) else "VARCHAR"
        return MisfitError(
            f"Column {error.column} ({column.remote.remote_type}) of {self._label} holds {error.value}, which does "
            f"not fit {sql_type_name(column.type)}. To read it as another type, attach {self._source.name} with "
            f"COLUMN_TYPES {{{path}: '{other_type}'}}"
        )

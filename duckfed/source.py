"""One attached source: its connections, and what is known of its tables."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable, Generator, Mapping
from typing import Any, TypeVar

import pyarrow as pa

from duckfed.errors import ConfigurationError, SourceError, TableChangedError
from duckfed.link import Link
from duckfed.querylog import QueryLog
from duckfed.reading.decimals import SAMPLE_ROWS, Digits, is_unsized
from duckfed.reading.job import Job
from duckfed.reading.pool import Pool
from duckfed.reading.scope import Scope
from duckfed.reading.snapshot import Snapshot
from duckfed.scanner import (
    DriverError,
    Listing,
    MisfitValueError,
    Scanner,
    Select,
    Session,
    StaleSnapshotError,
    Table,
    TableName,
)
from duckfed.settings import SourceOptions
from duckfed.tables import LocalTable, match_name, parse_overrides

T = TypeVar("T")

#: After this many single tables someone is listing the catalog, and the rest are described at once.
_SINGLE_DESCRIBES = 25


class Source:
    def __init__(self, name: str, scanner: Scanner[Any], options: SourceOptions, log: QueryLog) -> None:
        self.name = name
        self.scanner = scanner
        self.log = log
        self.pool = Pool(scanner, options.max_connections, options.timeout)
        self.link = Link()
        self._tables: dict[TableName, LocalTable] = {}
        self._described: dict[TableName, Table[Any]] = {}
        self._describes = 0
        try:
            self.listing = self._list_tables(options.schema)
            self._overrides = {
                table: self._checked_overrides(table, types)
                for table, types in parse_overrides(options.column_types, self.listing).items()
            }
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self.pool.close()

    def spell(self, name: TableName) -> str:
        """A table's name within this source, as users write it."""
        return name.table if name.schema == self.listing.default_schema else f"{name.schema}.{name.table}"

    def table(self, name: TableName, scope: Scope) -> LocalTable:
        if name not in self._tables:
            self._describes += 1
            if self._describes == _SINGLE_DESCRIBES:
                tables = self._ask(lambda session: session.describe_all(), scope, f"read the catalog of {self.name}")
                self._described = {table.name: table for table in tables}
            remote = self._described.pop(name, None) or self._describe(name, scope)
            self._remember(remote, self._sample(remote, scope))
        return self._tables[name]

    def is_current(self, table: LocalTable) -> bool:
        return self._tables.get(table.remote.name) is table

    def has_changed(self, table: LocalTable, scope: Scope) -> bool:
        """Look at the table again, and say whether its columns differ from what `table` has."""
        remote = self._describe(table.remote.name, scope)
        if remote.columns == table.remote.columns:
            return False
        self.forget(remote.name)
        return True

    def forget(self, name: TableName) -> None:
        self._tables.pop(name, None)

    def widen(self, table: LocalTable, column: str, numerals: pa.Array) -> bool:
        """Give a sampled decimal column room for these values from the next query on, if a DECIMAL has the room."""
        digits = table.digits[column].including(numerals)
        if digits == table.digits[column] or not digits.fit_a_decimal:
            return False
        self._remember(table.remote, {**table.digits, column: digits})
        return True

    def _remember(self, remote: Table[Any], digits: Mapping[str, Digits]) -> None:
        self._tables[remote.name] = LocalTable(remote, self._overrides.get(remote.name, {}), digits)

    def _list_tables(self, schema: str | None) -> Listing:
        listing = self._ask(lambda session: session.list_tables(), Scope.current(), f"attach {self.name}")
        if schema is None:
            return listing
        schemas = sorted({name.schema for name in listing.tables})
        chosen = match_name(schema, schemas)
        if chosen is None:
            raise ConfigurationError(
                f"{self.name} has no readable table in schema {schema!r}. It has some in {schemas}"
            )
        return Listing(chosen, [name for name in listing.tables if name.schema == chosen])

    def _checked_overrides(self, name: TableName, types: Mapping[str, str]) -> dict[str, str]:
        columns = [column.name for column in self._describe(name, Scope.current()).columns]
        checked = {}
        for wanted, sql_type in types.items():
            column = match_name(wanted, columns)
            if column is None:
                raise ConfigurationError(f"COLUMN_TYPES: {self.spell(name)} has no column {wanted!r}. It has {columns}")
            checked[column] = sql_type
        return checked

    def _describe(self, name: TableName, scope: Scope) -> Table[Any]:
        label = f"{self.name}.{self.spell(name)}"
        remote = self._ask(lambda session: session.describe(name), scope, f"describe {label}")
        if remote is None:
            self.forget(name)
            raise SourceError(f"{label} no longer exists, or has no column that this user may read")
        return remote

    def _sample(self, remote: Table[Any], scope: Scope) -> dict[str, Digits]:
        overrides = self._overrides.get(remote.name, {})
        columns = [column for column in remote.columns if is_unsized(column.type) and column.name not in overrides]
        digits = {column.name: Digits() for column in columns}

        def measure(session: Session[Any]) -> None:
            # A value that no type holds is the concern of the queries that read it.
            with contextlib.suppress(MisfitValueError):
                for batch in session.read(Select(table=remote, columns=columns, limit=SAMPLE_ROWS)):
                    for column, numerals in zip(columns, batch.columns, strict=True):
                        digits[column.name] = digits[column.name].including(numerals)

        if columns:
            self._ask(measure, scope, f"sample the decimals of {self.name}.{self.spell(remote.name)}")
        return digits

    def start_asking(self, question: Callable[[Session[Any]], T], snapshot: Snapshot, scope: Scope) -> Job[T]:
        def read(session: Session[Any]) -> Generator[T, None, None]:
            start = time.perf_counter()
            answer = question(session)
            self.link.observe(time.perf_counter() - start)
            yield answer

        job = Job(snapshot, lambda _: (read, True), on_end=lambda _: None)
        scope.adopt(job)
        job.start()
        return job

    def _ask(self, question: Callable[[Session[Any]], T], scope: Scope, purpose: str) -> T:
        try:
            (answer,) = self.start_asking(question, scope.snapshot(self.pool), scope).run()
        except DriverError as error:
            kind = TableChangedError if isinstance(error, StaleSnapshotError) else SourceError
            raise kind(f"Could not {purpose}: {error}") from None
        return answer

"""Rows that a statement needs more than once, kept in temporary tables, where DuckDB can spill them."""

from __future__ import annotations

import contextlib
import secrets

import duckdb

from duckfed.planner.duck import Duck
from duckfed.transaction import is_in_transaction


class Holding:
    def __init__(self, duck: Duck, tables: list[str]) -> None:
        """The names of the tables are added to `tables`, for whoever drops them."""
        self._duck = duck
        self._tables = tables
        self.is_own_transaction = False

    def _run(self, sql: str) -> int | None:
        duck = self._duck
        duck.memory.catch_up(duck.connection)
        rows = duck.rows(sql)
        duck.memory.pass_over(duck.connection)
        return rows[0][0] if rows else None

    def hold(self, select: str) -> tuple[str, int]:
        """The table's name, and its rows."""
        name = f"temp.main.__duckfed_held_{secrets.token_hex(6)}"
        self._tables.append(name)
        return name, self._run(f"CREATE TEMP TABLE {name.rpartition('.')[2]} AS {select}") or 0

    def keep_one_state(self) -> None:
        """Make later stages see the same state of DuckDB's own tables as this one."""
        if not self.is_own_transaction and not is_in_transaction(self._duck.connection):
            self._run("BEGIN")
            self.is_own_transaction = True

    def end(self, keyword: str) -> None:
        if self.is_own_transaction:
            self.is_own_transaction = False
            self._run(keyword)


def drop(duck: Duck, tables: list[str]) -> None:
    """As far as that can be done now: not while a result is being read, nor in a transaction that has failed."""
    with contextlib.suppress(duckdb.Error):
        while tables:
            Holding(duck, tables)._run(f"DROP TABLE IF EXISTS {tables[-1]}")
            tables.pop()

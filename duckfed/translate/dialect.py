"""How one kind of database spells things. The base class pushes no comparison: a dialect allows them type by type."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Generic

from duckfed.scanner import C, Select, Table, TableName
from duckfed.translate.expressions import Comparison


class RefusedError(Exception):
    """The source cannot compute this with DuckDB's meaning. The message says why."""


def quote_name(name: str, quote: str = '"') -> str:
    return quote + name.replace(quote, quote * 2) + quote


def quote_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


class Dialect(Generic[C]):
    #: Set where any column can hold any value. Columns that are only filtered on are then read too, so that a
    #: stray value which passes the filter is an error and not a row.
    is_loosely_typed = False

    def name(self, name: str) -> str:
        return quote_name(name)

    def table(self, name: TableName) -> str:
        return f"{self.name(name.schema)}.{self.name(name.table)}"

    def from_item(self, table: Table[C]) -> str:
        return self.table(table.name)

    def value(self, column: C) -> str:
        """The expression that the reader selects."""
        return self.name(column.name)

    def null_operand(self, column: C) -> str:
        """An expression that is NULL exactly where the column reads as NULL."""
        return self.value(column)

    def operand(self, column: C, comparison: Comparison) -> str:
        """An expression that compares with `literal`s exactly as DuckDB compares the column's values."""
        raise RefusedError(f"{column.remote_type} values are not known to compare as DuckDB's do")

    def literal(self, column: C, value: Any) -> str:
        raise RefusedError(f"{column.remote_type} constants cannot be written")

    def index_hint(self, column: C, comparison: Comparison) -> str | None:
        """Where `operand` hides the column from its index: a test that can use it, and passes every matching row."""
        return None

    def select(self, select: Select[C], outputs: Sequence[str] | None = None) -> str:
        if outputs is None:
            outputs = [self.value(column) for column in select.columns] or ["count(*)"]
        sql = f"SELECT {', '.join(outputs)} FROM {self.from_item(select.table)}"
        if select.conditions:
            sql += " WHERE " + " AND ".join(select.conditions)
        return sql if select.limit is None else f"{sql} LIMIT {select.limit}"


def compare(operand: str, operator: str, literals: Sequence[str]) -> str:
    joined = ", ".join(literals)
    return f"{operand} {operator} ({joined})" if operator.endswith("IN") else f"{operand} {operator} {joined}"

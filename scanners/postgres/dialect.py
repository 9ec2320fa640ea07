"""PostgreSQL's SQL."""

from __future__ import annotations

import datetime
from decimal import Decimal
from typing import Any

from duckfed.translate.dialect import Dialect, RefusedError, compare, quote_text
from duckfed.translate.expressions import Comparison

from .columns import STRING_TYPES, PostgresColumn

# These order as in DuckDB. Floats too: both put NaN above infinity and call it equal to itself.
_SAME_ORDER = (
    *("bool", "int2", "int4", "int8", "float4", "float8", "numeric", "bytea"),
    *("date", "time", "timestamp", "timestamptz"),
)


def text_literal(text: str) -> str:
    # The E form means the same whatever standard_conforming_strings is.
    return "E" + quote_text(text.replace("\\", "\\\\")) if "\\" in text else quote_text(text)


class PostgresDialect(Dialect[PostgresColumn]):
    def value(self, column: PostgresColumn) -> str:
        name = self.name(column.name)
        brackets = "[]" if column.dimensions else ""
        if column.base == "money":
            name += f"::numeric{brackets}"
        if column.as_text and column.dimensions:
            return f"to_json({name})::text"
        if column.binary or (column.base in ("bytea", "text", "varchar") and not column.as_text):
            return name
        if column.base == "inet" and not brackets:
            # Its cast to text adds a netmask that its own text does not have.
            return f"abbrev({name})"
        return f"{name}::text{brackets}"

    def null_operand(self, column: PostgresColumn) -> str:
        # To PostgreSQL, a row value whose fields are all NULL IS NULL.
        return self.value(column) if column.base == "row" else self.name(column.name)

    def operand(self, column: PostgresColumn, comparison: Comparison) -> str:
        name = self.name(column.name)
        if column.base in _SAME_ORDER:
            return name
        if column.base in ("money", "oid"):
            return f"{name}::{'numeric' if column.base == 'money' else 'int8'}"
        if not isinstance(comparison.values[0], str):
            return super().operand(column, comparison)
        return name if self._compares_bytes(column, comparison) else f'{self.value(column)} COLLATE "C"'

    def _compares_bytes(self, column: PostgresColumn, comparison: Comparison) -> bool:
        is_ordering = comparison.operator in ("<", "<=", ">", ">=")
        return column.base in ("text", "varchar") and (column.is_bytewise if is_ordering else column.is_deterministic)

    def index_hint(self, column: PostgresColumn, comparison: Comparison) -> str | None:
        if not comparison.is_equality or self._compares_bytes(column, comparison):
            return None
        # An enum rejects a constant that is not one of its labels.
        if column.base in STRING_TYPES or column.labels.issuperset(comparison.values):
            literals = [self.literal(column, value) for value in comparison.values]
            return compare(self.name(column.name), comparison.operator, literals)
        return None

    def literal(self, column: PostgresColumn, value: Any) -> str:
        match value:
            case bool() | int():
                return str(value).upper()
            case Decimal():
                return f"{value:f}"
            case float():
                return f"'{value!r}'::float8"
            case bytes():
                return f"decode('{value.hex()}', 'hex')"
            case datetime.date() | datetime.time():
                return f"'{value}'::{column.base}"
            case str() if "\0" in value:
                raise RefusedError("PostgreSQL text cannot hold a NUL")
            case str() if not (column.is_unicode or value.isascii()):
                raise RefusedError(
                    "the database's encoding may lack the constant's characters, or order them otherwise"
                )
            case str():
                return text_literal(value)
        return super().literal(column, value)

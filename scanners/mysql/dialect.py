"""MySQL's and MariaDB's SQL."""

from __future__ import annotations

import datetime
import re
from decimal import Decimal
from typing import Any

from duckfed.translate.dialect import Dialect, RefusedError, compare, quote_name, quote_text
from duckfed.translate.expressions import Comparison

from .columns import BINARY_TYPES, DATE_TYPES, GEOMETRY_TYPES, INTEGER_BITS, MySQLColumn

# Converting to these and back gives the same text. Some East Asian character sets have two codes for one character.
_ROUND_TRIP_CHARSETS = ("utf8mb3", "utf8", "latin1", "ucs2", "utf16", "utf16le", "utf32")
# Not "?", which is what an undefined code reads as, nor the punctuation that Shift JIS has two codes for.
_IN_EVERY_CHARSET = re.compile(r"[\w @.,:/+#-]*", re.ASCII)


def _places(value: object) -> int:
    if isinstance(value, datetime.datetime | datetime.time):
        return len(f"{value.microsecond:06}".rstrip("0"))
    return len(f"{value:f}".partition(".")[2].rstrip("0")) if isinstance(value, Decimal) else 0


def text_literal(text: str) -> str:
    # Hexadecimal means the same whether or not the server takes a backslash as an escape.
    is_plain = text.isprintable() and "\\" not in text
    return quote_text(text) if is_plain else f"_utf8mb4 X'{text.encode().hex()}'"


def in_column_charset(column: MySQLColumn, literal: str) -> str:
    return f"CONVERT({literal} USING {column.charset}) COLLATE {column.collation}"


class MySQLDialect(Dialect[MySQLColumn]):
    def name(self, name: str) -> str:
        return quote_name(name, "`")

    def value(self, column: MySQLColumn) -> str:
        name = self.name(column.name)
        if column.base in ("bit", "year"):
            # A BIT arrives as bytes, and YEAR = 70 would mean 1970.
            return f"{name} + 0"
        if column.base == "float" or column.remote_type.startswith("double("):
            # Their own text is rounded.
            return f"{name} * 1e0"
        return f"ST_AsText({name})" if column.base in GEOMETRY_TYPES else name

    def null_operand(self, column: MySQLColumn) -> str:
        name = self.name(column.name)
        return f"IF({name} = 0, NULL, {name})" if column.base in DATE_TYPES else name

    def operand(self, column: MySQLColumn, comparison: Comparison) -> str:
        # An index look-up would round such a constant to the column's places, and match the rows that it then equals.
        if any(_places(value) > (column.places or 0) for value in comparison.values):
            raise RefusedError(f"the constant has more places than {column.remote_type} keeps")
        if column.base in DATE_TYPES:
            # The zero date reads as NULL.
            return self.null_operand(column)
        if column.base == "time" and comparison.operator.endswith("IN"):
            raise RefusedError("MySQL 9 does not find midnight in a list of times")
        if column.base in ("bit", "year") or column.remote_type.startswith(("float(", "double(")):
            return self.value(column)
        if column.base in (*INTEGER_BITS, *BINARY_TYPES, "decimal", "float", "double", "time"):
            return self.name(column.name)
        if not isinstance(comparison.values[0], str):
            return super().operand(column, comparison)
        # Even the _bin collations ignore trailing blanks; binary strings do not.
        value = self.value(column)
        return f"CAST({value if column.charset == 'utf8mb4' else f'CONVERT({value} USING utf8mb4)'} AS BINARY)"

    def index_hint(self, column: MySQLColumn, comparison: Comparison) -> str | None:
        literals = [self.literal(column, value) for value in comparison.values]
        if column.base in DATE_TYPES and comparison.operator not in ("<>", "NOT IN"):
            return compare(self.name(column.name), comparison.operator, literals)
        if not (column.collation and comparison.is_equality):
            return None
        if column.base in ("enum", "set") and "" in comparison.values:
            # An invalid value reads as empty, but is not in the index as that.
            return None
        is_portable = column.charset != "swe7" and all(map(_IN_EVERY_CHARSET.fullmatch, comparison.values))
        if column.charset != "utf8mb4" and not is_portable:
            if column.charset not in _ROUND_TRIP_CHARSETS:
                return None
            # Unconverted, a constant with a character that the column's set lacks is an error.
            literals = [in_column_charset(column, literal) for literal in literals]
        return compare(self.name(column.name), comparison.operator, literals)

    def literal(self, column: MySQLColumn, value: Any) -> str:
        match value:
            case bool() | int():
                return str(int(value))
            case Decimal():
                return f"{value:f}"
            case float():
                # Without an exponent it would be a decimal.
                return f"{value:.17e}"
            case bytes():
                return f"_binary X'{value.hex()}'"
            case datetime.datetime():
                # The session's time zone is UTC, which is a zoned constant's too.
                return f"TIMESTAMP '{value.replace(tzinfo=None)}'"
            case datetime.date():
                return f"DATE '{value}'"
            case datetime.time():
                return f"TIME '{value}'"
            case str():
                return text_literal(value)
        return super().literal(column, value)

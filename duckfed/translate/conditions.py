"""One condition as remote SQL that passes exactly the rows that DuckDB would."""

from __future__ import annotations

from collections.abc import Mapping

from duckfed.scanner import C
from duckfed.translate.dialect import Dialect, RefusedError, compare
from duckfed.translate.expressions import Condition, Junction, NullTest, leaves

# Within what every supported server takes by default: SQLite nests 1,000 deep, and MySQL's packets may be 4 MB.
MAX_TESTS = 300
MAX_LENGTH = 1_000_000


def translate(condition: Condition, columns: Mapping[str, C], dialect: Dialect[C]) -> str:
    """SQL that can be ANDed with other conditions. `columns` holds those that the source may test."""
    if len(leaves(condition)) > MAX_TESTS:
        raise RefusedError(f"it has more than {MAX_TESTS} tests")
    sql = _translate(condition, columns, dialect)
    if len(sql) > MAX_LENGTH:
        raise RefusedError(f"its SQL is longer than {MAX_LENGTH} characters")
    return sql


def _translate(condition: Condition, columns: Mapping[str, C], dialect: Dialect[C]) -> str:
    if isinstance(condition, Junction):
        joined = f" {condition.operator} ".join(_translate(each, columns, dialect) for each in condition.operands)
        return f"({joined})" if condition.operator == "OR" else joined
    column = columns.get(condition.column)
    if column is None:
        raise RefusedError(f"{condition.column} is read as another type than the source's")
    if isinstance(condition, NullTest):
        return f"{dialect.null_operand(column)} IS {'' if condition.is_null else 'NOT '}NULL"
    operand = dialect.operand(column, condition)
    exact = compare(operand, condition.operator, [dialect.literal(column, value) for value in condition.values])
    hint = dialect.index_hint(column, condition)
    return f"{hint} AND {exact}" if hint else exact

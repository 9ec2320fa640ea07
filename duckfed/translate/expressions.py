"""Conditions on the columns of one table, with DuckDB's meaning."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

Operator = Literal["=", "<>", "<", "<=", ">", ">=", "IN", "NOT IN"]

# Every DuckDB type is totally ordered, NaN included, so each comparison has an exact opposite.
_OPPOSITE: dict[Operator, Operator] = {
    "=": "<>",
    "<>": "=",
    "<": ">=",
    ">=": "<",
    ">": "<=",
    "<=": ">",
    "IN": "NOT IN",
    "NOT IN": "IN",
}


@dataclass(frozen=True)
class Comparison:
    """A column against constants of its own type, none of them NULL."""

    column: str
    operator: Operator
    values: tuple[Any, ...]

    @property
    def is_equality(self) -> bool:
        return self.operator in ("=", "IN")

    def negated(self) -> Comparison:
        return Comparison(self.column, _OPPOSITE[self.operator], self.values)


@dataclass(frozen=True)
class NullTest:
    column: str
    is_null: bool

    def negated(self) -> NullTest:
        return NullTest(self.column, not self.is_null)


@dataclass(frozen=True)
class Junction:
    operator: Literal["AND", "OR"]
    operands: tuple[Condition, ...]

    def negated(self) -> Junction:
        return Junction("OR" if self.operator == "AND" else "AND", tuple(each.negated() for each in self.operands))


# There is no NOT. Without it FALSE and NULL both reject a row, which lets a dialect add an index hint to any test.
Condition = Comparison | NullTest | Junction


def leaves(condition: Condition) -> list[Comparison | NullTest]:
    if isinstance(condition, Junction):
        return [leaf for operand in condition.operands for leaf in leaves(operand)]
    return [condition]

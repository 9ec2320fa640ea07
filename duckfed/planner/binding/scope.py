"""What the names in a query stand for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from duckfed.names import fold
from duckfed.planner.duck import UnsupportedError
from duckfed.planner.plan import Node, Query
from duckfed.translate.expressions import Expr

#: Columns that DuckDB's own tables and files have without listing them.
_VIRTUAL_COLUMNS = ("rowid", "filename", "file_row_number", "file_index")


class Relation(NamedTuple):
    node: Node
    names: Sequence[str]
    values: Sequence[Expr]

    @property
    def query(self) -> Query:
        return Query(self.node, tuple(self.values))


class Named(NamedTuple):
    #: The table's name as written, folded; empty for the merged column of a USING.
    table: tuple[str, ...]
    name: str
    value: Expr
    #: Set once a USING has merged it, after which only its table's name finds it.
    is_merged: bool = False


@dataclass
class Scope:
    columns: list[Named]
    outer: Scope | None = None
    #: Names that mean something here without being columns, such as the aliases of the select list.
    aliases: set[str] = field(default_factory=set)

    def find(self, parts: Sequence[str]) -> tuple[Expr, Sequence[str]] | None:
        """The column of this scope alone that a dotted name starts with, and the struct fields that follow it."""
        folded = [fold(part) for part in parts]
        found = []
        for length in range(min(len(parts), 4)):
            matches = [each for each in self.of_table(folded[:length]) if fold(each.name) == folded[length]]
            if len({each.value for each in matches}) > 1:
                raise UnsupportedError(f"the name {'.'.join(parts)}, which several columns have")
            found += [(each.value, parts[length + 1 :]) for each in matches[:1]]
        if len(found) > 1 and len(parts) > 2:
            raise UnsupportedError(f"the name {'.'.join(parts)}, which can be read in two ways")
        return found[-1] if found else None

    def of_table(self, qualifiers: Sequence[str]) -> list[Named]:
        if not qualifiers:
            return [each for each in self.columns if not each.is_merged]
        named = [each for each in self.columns if each.table[-1:] == (qualifiers[-1],)]
        return [each for each in named if set(qualifiers) <= set(each.table)] or named

    def find_outside(self, parts: Sequence[str]) -> tuple[Expr, Sequence[str]] | None:
        """The same, in the enclosing queries."""
        if not self.outer:
            return None
        found = self.outer.find(parts) or self.outer.find_outside(parts)
        name = fold(parts[0])
        if found and len(parts) == 1 and (name in (*self.aliases, *_VIRTUAL_COLUMNS) or self.of_table([name])):
            raise UnsupportedError(f"the name {parts[0]}, which means something in two nested queries")
        return found


def distinct_column_names(names: Sequence[str]) -> list[str]:
    """As DuckDB renames the columns of a subquery."""
    repeats: dict[str, int] = {}
    result = []
    for name in names:
        renamed = name
        while fold(renamed) in repeats:
            repeats[fold(name)] += 1
            renamed = f"{name}_{repeats[fold(name)]}"
        repeats[fold(renamed)] = 0
        result.append(renamed)
    return result

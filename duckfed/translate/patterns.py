"""LIKE patterns as DuckDB reads them, and what it does to the case of letters."""

from __future__ import annotations

from collections.abc import Sequence

from duckfed.translate.dialect import Operator, RefusedError
from duckfed.translate.expressions import Constant, Expr
from duckfed.translate.query_dialect import Pattern as Pattern
from duckfed.translate.query_dialect import Wildcard

#: The only letters outside ASCII that DuckDB's lower() and upper() bring into it.
INTO_ASCII = {
    "lower": {"\N{LATIN CAPITAL LETTER I WITH DOT ABOVE}": "i", "\N{KELVIN SIGN}": "k"},
    "upper": {"\N{LATIN SMALL LETTER DOTLESS I}": "I", "\N{LATIN SMALL LETTER LONG S}": "S"},
}


def parse(pattern: str, escapes: Sequence[Expr]) -> Pattern:
    """Without an ESCAPE clause, DuckDB has no escape character."""
    escape = None
    for each in escapes:
        escape = each.value if isinstance(each, Constant) else None
        if not isinstance(escape, str) or len(escape.encode()) != 1 or escape in "%_\0":
            raise RefusedError("its escape is not one ordinary character")
    parsed: list[str | Wildcard] = []
    characters = iter(pattern)
    for character in characters:
        if character == escape:
            parsed.append(next(characters, ""))
        else:
            parsed.append(Wildcard(character) if character in "%_" else character)
    if "" in parsed or "\0" in parsed:
        raise RefusedError("its pattern holds a NUL, or ends in its escape")
    return parsed


def prefix_bounds(pattern: Pattern) -> list[tuple[Operator, str]]:
    """The range that holds exactly the matches, if the pattern is a prefix and `%`."""
    prefix = "".join(each for each in pattern if isinstance(each, str))
    if not prefix or list(pattern[len(prefix) :]) != [Wildcard.ANY] or prefix[-1] >= "\ud7ff":
        return []
    return [(">=", prefix), ("<", prefix[:-1] + chr(ord(prefix[-1]) + 1))]

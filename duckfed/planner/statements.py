"""Where the query stands in a statement, and the statement's parameters as constants in it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, cast

from duckfed import engine
from duckfed.planner.binding import syntax
from duckfed.planner.duck import Ast, Duck, UnsupportedError
from duckfed.sql.tokens import Reader, Token, split_script
from duckfed.translate.dialect import quote_text

_QUERY_STARTS = ("SELECT", "WITH", "FROM", "VALUES", "TABLE", "PIVOT", "UNPIVOT", "(")
_WRITES = ("INSERT", "UPDATE", "DELETE", "MERGE")


class Parts(NamedTuple):
    query: str
    #: What goes around the query: the EXPLAIN, and the rest of a statement that writes its rows.
    explain: str = ""
    before: str = ""
    after: str = ""

    @property
    def is_analyzed(self) -> bool:
        return "ANALY" in self.explain


def parts_of(sql: str) -> Parts | None:
    """None for a statement that runs no query, or for several statements."""
    statements = list(split_script(sql))
    if len(statements) != 1:
        return None
    (text, tokens), encoded = statements[0], sql.encode()
    end = tokens[0].start + len(text.encode())

    def between(start: int, stop: int) -> str:
        """Up to a token, and ending any comment."""
        return encoded[
            tokens[start].start if start < len(tokens) else end : tokens[stop].start if stop < len(tokens) else end
        ].decode() + "\n" * (start < stop)

    first = _after_explain(tokens)
    outer = _outermost(tokens, first)
    words = [tokens[at].word for at in outer]
    leading = first
    if (
        words[:1] == ["WITH"]
        and (verb := next((word for word in words if word in (*_WRITES, "SELECT", "FROM")), "")) in _WRITES
    ):
        skipped = words.index(verb)
        first, outer, words = outer[skipped], outer[skipped:], words[skipped:]
    span = _query_span(tokens, outer, words)
    if span is None:
        return None
    start, stop = span
    if any(token.text in ("?", "$") for token in (*tokens[first:start], *tokens[stop:])):
        raise UnsupportedError("a parameter outside the statement's query")
    query = between(start, stop)
    if words[0] == "COPY" and words[1] != "(":
        query = f"FROM {query}"
    if leading < first:
        if stop < len(tokens):
            raise UnsupportedError("WITH before an INSERT that has more after its query")
        query = f"{between(leading, first)} FROM ({query})"
    is_bare = words[0] == "COPY" and words[1] != "("
    before, after = between(first, start) + "(" * is_bare, ")" * is_bare + between(stop, len(tokens))
    return Parts(query, " ".join(token.word for token in tokens[:leading]), before, after)


def _after_explain(tokens: Sequence[Token]) -> int:
    if tokens[0].word != "EXPLAIN":
        return 0
    at = 1 + (len(tokens) > 1 and tokens[1].word in ("ANALYZE", "ANALYSE"))
    if at + 1 < len(tokens) and tokens[at].text == "(" and tokens[at + 1].word not in _QUERY_STARTS:
        return _outermost(tokens, at)[1] + 1
    return at


def _outermost(tokens: Sequence[Token], start: int) -> list[int]:
    """The places of the tokens that are in no brackets, the outermost brackets themselves included."""
    places, depth = [], 0
    for at in range(start, len(tokens)):
        depth -= tokens[at].text == ")"
        if not depth:
            places.append(at)
        depth += tokens[at].text == "("
    return places


def _query_span(tokens: Sequence[Token], outer: list[int], words: list[str]) -> tuple[int, int] | None:
    end = len(tokens)
    if not words or words[0] in _QUERY_STARTS:
        return (outer[0], end) if words else None
    if words[0] == "CREATE" and "AS" in words and "TABLE" in words[:5] and words[-2:] != ["NO", "DATA"]:
        return outer[words.index("AS")] + 1, end - 2 * (words[-2:] == ["WITH", "DATA"])
    if words[0] == "COPY" and "TO" in words and "FROM" not in words:
        if words[1] == "(":
            return outer[1] + 1, outer[2]
        return None if "(" in words[: words.index("TO")] else (outer[1], outer[words.index("TO")])
    if words[0] == "INSERT":
        starts = (at for at in outer if tokens[at].word in _QUERY_STARTS and at + 1 < end)
        start = next((at for at in starts if tokens[at].text != "(" or tokens[at + 1].word in _QUERY_STARTS), None)
        ends = (at for at in outer if Reader(tokens[at : at + 2]).skip("ON CONFLICT") or tokens[at].word == "RETURNING")
        return None if start is None else (start, next(ends, end))
    if words[0] in _WRITES:
        raise UnsupportedError(words[0])
    return None


def with_values(duck: Duck, tree: Ast, values: Sequence[object] | Mapping[str, object]) -> Ast:
    """With a constant in place of each parameter. Outputs keep the names that they had from their text."""
    pairs = values.items() if isinstance(values, Mapping) else enumerate(values, 1)
    literals = {
        str(key).lower(): quote_text(value) if isinstance(value, str) else engine.parameter_sql(value)
        for key, value in pairs
    }
    if any("\0" in each for each in literals.values()):
        raise UnsupportedError("a parameter that holds a NUL")
    constants = dict(zip(literals, duck.parse(f"SELECT {', '.join(literals.values())}")["select_list"], strict=True))

    def named(item: Ast) -> Ast:
        has_parameter = any(each.get("class") == "PARAMETER" for each in syntax.nodes_in(item))
        is_unnamed = has_parameter and not item["alias"] and not syntax.stars_in(item)
        return item | {"alias": duck.deparse_expression(item)} if is_unnamed else item

    def changed(part: Any) -> Any:
        if isinstance(part, list):
            return list(map(changed, part))
        if not isinstance(part, dict):
            return part
        if part.get("class") == "PARAMETER":
            return constants[part["identifier"].lower()] | {"alias": part["alias"]}
        if "select_list" in part:
            part = part | {"select_list": list(map(named, part["select_list"]))}
        return {key: [] if key == "named_param_map" else changed(value) for key, value in part.items()}

    return cast(Ast, changed(tree))

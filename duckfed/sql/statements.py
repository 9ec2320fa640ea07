"""Parsing ATTACH and CREATE SECRET. No message here may quote the statement, which can hold a password."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass

import duckdb

from duckfed.errors import ConfigurationError
from duckfed.sql.tokens import Reader, Token, split_list

Value = Sequence[Token]


@dataclass(frozen=True, repr=False)
class Attach:
    target: Value
    name: str | None
    options: dict[str, Value]
    or_replace: bool
    if_not_exists: bool


@dataclass(frozen=True, repr=False)
class CreateSecret:
    name: str | None
    options: dict[str, Value]
    or_replace: bool
    if_not_exists: bool
    is_persistent: bool


def parse_attach(tokens: Sequence[Token]) -> Attach:
    usage = "ATTACH [OR REPLACE | IF NOT EXISTS] 'connection string' AS name (TYPE type, OPTION value, ...)"
    reader = Reader(tokens[1:])
    or_replace, if_not_exists = reader.skip("OR REPLACE"), reader.skip("IF NOT EXISTS")
    reader.skip("DATABASE")
    target: list[Token] = []
    depth = 0
    while reader.rest:
        word = reader.rest[0].word
        starts_options = word == "(" and bool(target) and not target[-1].is_name and target[-1].text != "||"
        if not depth and (word == "AS" or starts_options):
            break
        depth += (word == "(") - (word == ")")
        target.append(reader.rest.pop(0))
    if not target or (len(target) > 1 and target[0].is_string and target[1].is_name):
        raise _syntax_error(usage)
    name = None
    if reader.skip("AS") and not (name := reader.name()):
        raise _syntax_error(usage)
    return Attach(target, name, _parse_options(reader.rest, usage), or_replace, if_not_exists)


def parse_create_secret(tokens: Sequence[Token]) -> CreateSecret | None:
    reader = Reader(tokens)
    if not reader.skip("CREATE"):
        return None
    or_replace, is_persistent = reader.skip("OR REPLACE"), reader.skip("PERSISTENT")
    _ = reader.skip("TEMPORARY") or reader.skip("TEMP")
    if not reader.skip("SECRET"):
        return None
    if_not_exists = reader.skip("IF NOT EXISTS")
    name = None if reader.rest and reader.rest[0].word == "IN" else reader.name()
    if reader.skip("IN"):
        is_persistent |= (reader.name() or "").lower() != "memory"
    options = _parse_options(reader.rest, "CREATE [OR REPLACE] SECRET name (TYPE type, PARAMETER value, ...)")
    return CreateSecret(name, options, or_replace, if_not_exists, is_persistent)


def _parse_options(tokens: Sequence[Token], usage: str) -> dict[str, Value]:
    if not tokens:
        return {}
    if (tokens[0].text, tokens[-1].text) != ("(", ")"):
        raise _syntax_error(usage)
    options: dict[str, Value] = {}
    for key, *value in split_list(tokens[1:-1]):
        name = key.unquoted.lower()
        if not key.is_name:
            raise _syntax_error(usage)
        if name in options:
            raise ConfigurationError(f"{name.upper()} is given twice")
        options[name] = value[1:] if value and value[0].text == "=" else value
    return options


def _syntax_error(usage: str) -> duckdb.ParserException:
    return duckdb.ParserException(f"Parser Error: the statement is not of the form {usage}")


def evaluate(what: str, value: Value, connection: duckdb.DuckDBPyConnection) -> object:
    """An option's value: true if it has none, a bare word as text, or else any constant expression."""
    if not value:
        return True
    if len(value) == 1 and (value[0].is_string or value[0].is_name or value[0].text.isdigit()):
        return value[0].unquoted
    sql, variables = [], []
    rest = Reader(value)
    while rest.rest:
        # Only DuckDB's command line has getenv().
        if rest.skip("GETENV (") and (variable := rest.name()) and rest.skip(")"):
            if variable not in os.environ:
                raise ConfigurationError(f"{what} reads the environment variable {variable}, which is not set")
            variables.append(os.environ[variable])
            sql.append("?")
        elif rest.rest:
            sql.append(rest.rest.pop(0).text)
    try:
        result = connection.execute(f"SELECT ({' '.join(sql)})", variables).fetchall()[0][0]
    except duckdb.Error:
        result = None
    if result is None:
        raise ConfigurationError(f"{what} has no value. Text goes in single quotes, and options between commas")
    return result

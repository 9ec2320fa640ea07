"""Telling from its names alone whether SQL may read a remote table. A wrong answer costs only time."""

from __future__ import annotations

import contextlib
import re

import duckdb

from duckfed import engine
from duckfed.planner.binding.tables import dotted
from duckfed.planner.duck import Duck

_PART = r'(?:"(?:[^"]|"")+"|[^\W\d][\w$]*)'
_NOT_CODE = r"--[^\n]*|/\*.*?(?:\*/|\Z)|[eE]'(?:\\.|[^'\\])*'|'[^']*'|\$\$.*?\$\$"
_NAME = re.compile(rf"{_NOT_CODE}|({_PART}(?:\s*\.\s*{_PART})*)|\w+", re.DOTALL)
_FROM_CLAUSE = re.compile(r"\bFROM\b(.*?)(?=\b(?:FROM|WHERE|GROUP|ORDER|SELECT)\b|\Z)", re.IGNORECASE | re.DOTALL)
_BARE_TABLE = re.compile(r'(?:^|,|\bJOIN\b)\s*"?([^\W\d]\w*)\b(?!"?\s*[.(])', re.IGNORECASE)


def names_a_remote_table(duck: Duck, sql: str) -> bool:
    if any(_is_remote(duck, name) for name in set(_NAME.findall(sql)) - {""}):
        return True
    names = {name for clause in _FROM_CLAUSE.findall(sql) for name in _BARE_TABLE.findall(clause)}
    with contextlib.suppress(duckdb.Error):
        unknown = (name for name in names if engine.table_kind(duck.connection, (name,)) == "none")
        return any(text and names_a_remote_table(duck, text) for text in map(engine.relation_sql, unknown))
    return False


def _is_remote(duck: Duck, name: str) -> bool:
    parts = re.findall(_PART, name) if "." in name else [name]
    path = tuple(part[1:-1].replace('""', '"') if part[0] == '"' else part for part in parts)
    if path[-1].lower() == "remote_scan" or (len(path) > 1 and duck.federation.catalog_named(path[0])):
        return True
    try:
        is_view = len(path) < 4 and engine.table_kind(duck.connection, path) == "view"
        return is_view and bool(duck.catalog_shape(f"SELECT * FROM {dotted(path)}").tables)
    except duckdb.Error:
        return False

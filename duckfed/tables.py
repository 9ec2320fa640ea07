"""A remote table as DuckDB sees it: its names made distinct, and its types sized or overridden."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from duckfed.errors import ConfigurationError
from duckfed.names import distinct_names, fold
from duckfed.reading.convert import Converter, cast_text, convert, parse_type
from duckfed.reading.decimals import Digits, is_unsized
from duckfed.scanner import Column, Listing, Table, TableName

#: Column 0 of every scan, always NULL. The table's view hides it, and filters on it: DuckDB then hands the same
#: filter object to `accepts` and to `stream`, and frees it with the plan. That is how a scan knows its statement.
MARKER = "__duckfed"


@dataclasses.dataclass(frozen=True)
class LocalColumn:
    name: str
    type: pa.DataType
    #: What to ask the scanner for.
    remote: Column
    convert: Converter


class LocalTable:
    def __init__(self, remote: Table[Any], overrides: Mapping[str, str], digits: Mapping[str, Digits]) -> None:
        self.remote = remote
        #: What each unsized decimal column is known to need.
        self.digits = digits
        names = distinct_names([MARKER, *(column.name for column in remote.columns)])[1:]
        self.columns = [
            _local_column(name, column, overrides.get(column.name), digits)
            for name, column in zip(names, remote.columns, strict=True)
        ]
        self.schema = pa.schema([(MARKER, pa.null()), *((column.name, column.type) for column in self.columns)])
        self.by_name = {column.name: column for column in self.columns}


def _local_column(name: str, column: Column, override: str | None, digits: Mapping[str, Digits]) -> LocalColumn:
    if override:
        cast = functools.partial(cast_text, sql_type=override)
        as_text = dataclasses.replace(column, as_text=True, is_opaque=True)
        return LocalColumn(name, cast(pa.nulls(1, pa.binary())).type, as_text, cast)
    if is_unsized(column.type):
        needed = digits[column.name]
        column = dataclasses.replace(column, type=needed.size(column.type), is_opaque=not needed.fit_a_decimal)
    return LocalColumn(name, column.type, column, functools.partial(convert, target=column.type))


def parse_overrides(column_types: Mapping[str, str], listing: Listing) -> dict[TableName, dict[str, str]]:
    """`{'orders.total': 'DOUBLE'}` by table. The column names are still as the user spelled them."""
    by_spelling: dict[str, TableName] = {}
    for name in listing.tables if column_types else ():
        by_spelling[f"{name.schema}.{name.table}"] = name
        if name.schema == listing.default_schema:
            by_spelling[name.table] = name
    overrides: dict[TableName, dict[str, str]] = {}
    for path, sql_type in column_types.items():
        # Names may hold dots themselves, so each dot is tried as the one before the column.
        for dot in reversed([at for at, character in enumerate(path) if character == "."]):
            if spelling := match_name(path[:dot], list(by_spelling)):
                overrides.setdefault(by_spelling[spelling], {})[path[dot + 1 :]] = parse_type(sql_type)
                break
        else:
            raise ConfigurationError(
                f"COLUMN_TYPES: {path!r} names no table of this source. Write 'table.column' or 'schema.table.column'"
            )
    return overrides


def match_name(wanted: str, names: Sequence[str]) -> str | None:
    """The name spelled so, or else the only one that differs in case."""
    matches = [wanted] if wanted in names else [name for name in names if fold(name) == fold(wanted)]
    return matches[0] if len(matches) == 1 else None

"""Tables and columns, from information_schema."""

from __future__ import annotations

import itertools
from typing import Any

from duckfed.scanner import Listing, TableName
from duckfed.translate.dialect import quote_name

from .columns import MySQLColumn, MySQLTable, arrow_type
from .dialect import text_literal
from .wire import Wire

_SYSTEM_SCHEMAS = "('information_schema', 'performance_schema', 'mysql', 'sys')"
_IS_LISTED = f"({{0}} NOT IN {_SYSTEM_SCHEMAS} OR {{0}} = DATABASE())"


def list_tables(wire: Wire) -> Listing:
    default = wire.query("SELECT DATABASE() AS name")[0]["name"]
    rows = wire.query(
        f"SELECT table_schema AS s, table_name AS t FROM information_schema.tables "
        f"WHERE {_IS_LISTED.format('table_schema')}"
    )
    return Listing(default, [TableName(row["s"], row["t"]) for row in rows])


def describe(wire: Wire, name: TableName | None) -> list[MySQLTable]:
    """One table, or with no name all of them."""

    def fetch(outputs: str, view: str, rest: str = "", schema: str = "table_schema") -> list[dict[str, Any]]:
        # Constants for both names let the server open just that table.
        chosen = f"{schema} = {text_literal(name.schema)} AND table_name = {text_literal(name.table)}" if name else ""
        rows = wire.query(
            f"SELECT {schema} AS s, table_name AS t, {outputs} FROM information_schema.{view} "
            f"WHERE {chosen or _IS_LISTED.format(schema)} {rest}"
        )
        return [row | {"table": TableName(row["s"], row["t"])} for row in rows]

    columns = fetch(
        "column_name AS name, ordinal_position AS position, data_type AS base, column_type AS spelled, "
        "numeric_precision AS digits, coalesce(numeric_scale, datetime_precision) AS scale, "
        "character_set_name AS charset, collation_name AS collated, column_key AS keyed",
        "columns",
        "AND FIND_IN_SET('select', privileges)",
    )
    tables = {row["table"]: row for row in fetch("table_rows AS size, engine AS engine", "tables")}
    first_of_key = "AND index_name = 'PRIMARY' AND seq_in_index = 1 AND sub_part IS NULL"
    keys = {row["table"]: row["name"] for row in fetch("column_name AS name", "statistics", first_of_key)}
    checks = set()
    if wire.is_mariadb and any(row["base"] == "longtext" for row in columns):
        # MariaDB's JSON is LONGTEXT with a check.
        rows = fetch("check_clause AS clause", "check_constraints", schema="constraint_schema")
        checks = {(row["table"], row["clause"]) for row in rows}

    described = []
    columns.sort(key=lambda row: (row["table"], row["position"]))
    for table, group in itertools.groupby(columns, key=lambda row: row["table"]):
        if table in tables and name in (None, table):
            own = [_column(row, (table, f"json_valid({quote_name(row['name'], '`')})") in checks) for row in group]
            # Only InnoDB stores rows in the order of their key.
            key_name = keys.get(table) if tables[table]["engine"] == "InnoDB" else None
            key = next((column for column in own if column.name == key_name), None)
            described.append(MySQLTable(name=table, columns=own, rows=tables[table]["size"], key=key))
    return described


def _column(row: dict[str, Any], is_json: bool) -> MySQLColumn:
    base = "json" if is_json and row["base"] == "longtext" else row["base"]
    return MySQLColumn(
        name=row["name"],
        type=arrow_type(base, row["spelled"], row["digits"], row["scale"]),
        remote_type=row["spelled"],
        indexed=bool(row["keyed"]),
        base=base,
        charset=row["charset"],
        collation=row["collated"],
        places=row["scale"],
    )

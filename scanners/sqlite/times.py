"""Dates and timestamps, which SQLite stores as text in whichever ISO spelling the writer chose."""

from __future__ import annotations

import contextlib
import functools

import pyarrow as pa
import pyarrow.compute as pc

from duckfed.reading.convert import cast_text, convert, convert_column

from .columns import SQLiteColumn

# SQLiteDialect.operand must bring every spelling that is accepted here to one form.
_MIDNIGHT = r"^(.{10})[ T]00:00(?::00(?:\.0+)?)?(?:Z|\+00:00)?$"
_EXCESS = r"^(.{10}[ T][\d:]+(?:\.\d{1,6})?)(?:0*)(?:Z|\+00:00)?$"


def parse_dated(column: SQLiteColumn, text: pa.Array) -> pa.Array:
    if pa.types.is_timestamp(column.type) and column.type.tz:
        return convert_column(column.name, text, functools.partial(cast_text, sql_type="TIMESTAMPTZ"))
    with contextlib.suppress(ValueError):
        return convert(text, column.type)
    # What the usual spelling lacks is dropped if it says nothing: midnight, UTC, or zeros past the microsecond.
    return pc.replace_substring_regex(text, _MIDNIGHT if pa.types.is_date(column.type) else _EXCESS, r"\1")

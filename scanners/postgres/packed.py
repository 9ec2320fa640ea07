"""A range of rows as one row, each column of it concatenated: far fewer bytes and messages than row by row.

    SELECT count(*), string_agg(int4send(id), NULL), string_agg(coalesce(name, <null mark>), <separator>), count(name)

Nothing is escaped. The counts show when a value held the separator or equalled a null mark, and an overlong value is
sent as an extra separator. `unpack` then declines, and the range is read row by row.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from duckfed.reading.arrays import binary_from_numpy
from duckfed.translate.dialect import Dialect

from ..fields import Bytes, Fields
from .columns import STRING_TYPES, Binary, PostgresColumn
from .decode import from_binary

_SEPARATOR, _NULL_MARK = 0x1F, 0x1E
#: Bounds the memory of a range, since a page can point to values of any size.
_LONGEST_VALUE = 4096
#: Each column can take two of the 1,664 outputs that a query may have.
_MAX_COLUMNS = 800
_SHORT_TEXTS = ("numeric", "money", "enum", "name", "inet", "timetz")
_NEVER_THE_MARK = ("bool", "date", "time", "timestamp", "timestamptz", "numeric", "money")


def can_pack(columns: Sequence[PostgresColumn]) -> bool:
    return len(columns) <= _MAX_COLUMNS and all(
        not column.dimensions and (column.binary or column.base in (*_SHORT_TEXTS, *STRING_TYPES)) for column in columns
    )


def expecting_nulls_as_in(columns: Sequence[PostgresColumn], sample: Sequence[pa.Array]) -> list[PostgresColumn]:
    """Most columns that allow NULL hold none, and allowing for it costs the server a tenth of its time."""
    return [replace(column, is_nullable=values.null_count > 0) for column, values in zip(columns, sample, strict=True)]


def _null_mark(binary: Binary) -> bytes:
    return bytes.fromhex("80a7c3e15b9d2f46" * 2)[: np.dtype(binary.dtype).itemsize]


def _needs_count(column: PostgresColumn) -> bool:
    """Whether a value could equal the null mark."""
    return column.is_nullable and (column.as_text or column.base not in _NEVER_THE_MARK)


def outputs(columns: Sequence[PostgresColumn], dialect: Dialect[PostgresColumn]) -> Iterator[str]:
    yield "count(*)"
    separator = f"E'\\x{_SEPARATOR:x}'"
    for column in columns:
        value = dialect.value(column)
        if column.binary:
            sent = f"{column.binary.send}({value})"
            if column.is_nullable:
                sent = f"coalesce({sent}, decode('{_null_mark(column.binary).hex()}', 'hex'))"
            yield f"string_agg({sent}, NULL)"
        else:
            # A NULL where none is expected must also spoil the count.
            null = f"E'\\x{_NULL_MARK:x}'" if column.is_nullable else separator
            sent = f"coalesce({value}, {null})"
            if column.base not in _SHORT_TEXTS and (column.length or _LONGEST_VALUE) * 4 > _LONGEST_VALUE:
                sent = f"CASE WHEN octet_length({value}) > {_LONGEST_VALUE} THEN {separator} ELSE {sent} END"
            yield f"string_agg({sent}, {separator})"
        if _needs_count(column):
            yield f"count({dialect.column(column)})"


def unpack(columns: Sequence[PostgresColumn], fields: Iterator[Bytes]) -> tuple[list[pa.Array], int] | None:
    """The columns and the number of rows, or None if the range cannot be told apart."""
    rows = int.from_bytes(next(fields).data)
    if not rows:
        return [pa.nulls(0) for _ in columns], 0
    arrays = []
    for column in columns:
        data = next(fields)
        null_count = rows - int.from_bytes(next(fields).data) if _needs_count(column) else None
        array = _unpack_column(column, data, rows, may_have_nulls=column.is_nullable and null_count != 0)
        if array is None or null_count not in (None, array.null_count):
            return None
        arrays.append(array)
    return arrays, rows


def _unpack_column(column: PostgresColumn, data: Bytes, rows: int, *, may_have_nulls: bool) -> pa.Array | None:
    nulls = None
    if column.binary:
        values = data.view(column.binary.dtype)
        if len(values) != rows:
            return None
        if may_have_nulls and (marks := values == np.frombuffer(_null_mark(column.binary), values.dtype)).any():
            nulls = marks
            values = values.copy()
            values[nulls] = np.zeros(1, values.dtype)
        return from_binary(column, column.binary, values, nulls)
    is_separator = data == _SEPARATOR
    if np.count_nonzero(is_separator) != rows - 1:
        return None
    may_have_nulls = may_have_nulls and bool((data == _NULL_MARK).any())
    width, spare = divmod(len(data) + 1 - rows, rows)
    if not spare and not may_have_nulls and is_separator[width :: width + 1].all():
        return _same_length_texts(data, rows, width)
    separators = np.flatnonzero(is_separator)
    starts, ends = np.concatenate(([0], separators + 1)), np.concatenate((separators, [len(data)]))
    if may_have_nulls:
        nulls = (ends - starts == 1) & (data.take(starts, mode="clip") == _NULL_MARK)
    return Fields(data, starts, ends, nulls).as_binary()


def _same_length_texts(data: Bytes, rows: int, width: int) -> pa.Array:
    """Flags and codes need no search for their ends."""
    values = np.ascontiguousarray(np.ndarray((rows, width), np.uint8, data, strides=(width + 1, 1)))
    return binary_from_numpy(np.arange(rows + 1, dtype=np.int32) * np.int32(width), values)

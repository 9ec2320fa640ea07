"""A range of rows as one row, each column of it concatenated: far fewer bytes and messages than row by row.

    SELECT count(*), string_agg(int4send(id), NULL), string_agg(coalesce(name, <null mark>), <separator>), count(name)

Nothing is escaped. The counts show when a value held the separator or equalled a null mark, and an overlong value is
sent as an extra separator. `unpack` then declines, and the range is read row by row.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from duckfed.translate.dialect import Dialect

from ..fields import Bytes, Fields
from .columns import STRING_TYPES, Binary, PostgresColumn
from .decode import from_binary, from_text

_SEPARATOR, _NULL_MARK = 0x1F, 0x1E
#: Bounds the memory of a range, since a page can point to values of any size.
_LONGEST_VALUE = 4096
#: Each column can take two of the 1,664 outputs that a query may have.
_MAX_COLUMNS = 800
_SHORT_TEXTS = ("numeric", "money", "enum", "name", "inet", "timetz")


def can_pack(columns: Sequence[PostgresColumn]) -> bool:
    return len(columns) <= _MAX_COLUMNS and all(
        not column.dimensions and (column.binary or column.base in (*_SHORT_TEXTS, *STRING_TYPES)) for column in columns
    )


def _null_mark(binary: Binary) -> bytes:
    return bytes.fromhex("80a7c3e15b9d2f46" * 2)[: np.dtype(binary.dtype).itemsize]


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
            # A NULL where the catalog promised none must also spoil the count.
            null = f"E'\\x{_NULL_MARK:x}'" if column.is_nullable else separator
            sent = f"coalesce({value}, {null})"
            if column.base not in _SHORT_TEXTS and (column.length or _LONGEST_VALUE) * 4 > _LONGEST_VALUE:
                sent = f"CASE WHEN octet_length({value}) > {_LONGEST_VALUE} THEN {separator} ELSE {sent} END"
            yield f"string_agg({sent}, {separator})"
        if column.is_nullable:
            yield f"count({dialect.name(column.name)})"


def unpack(columns: Sequence[PostgresColumn], row: memoryview) -> tuple[list[pa.Array], int] | None:
    """The columns and the number of rows, or None if the range cannot be told apart."""
    fields = _fields(row)
    rows = int.from_bytes(next(fields))
    if not rows:
        return [pa.nulls(0) for _ in columns], 0
    arrays = []
    for column in columns:
        data = np.frombuffer(next(fields), np.uint8)
        null_count = rows - int.from_bytes(next(fields)) if column.is_nullable else 0
        array = _unpack_column(column, data, rows, has_nulls=null_count > 0)
        if array is None or array.null_count != null_count:
            return None
        arrays.append(array)
    return arrays, rows


def _fields(row: memoryview) -> Iterator[memoryview]:
    position = 2
    while True:
        length = max(int.from_bytes(row[position : position + 4], signed=True), 0)
        position += 4 + length
        yield row[position - length : position]


def _unpack_column(column: PostgresColumn, data: Bytes, rows: int, *, has_nulls: bool) -> pa.Array | None:
    nulls = None
    if column.binary:
        values = data.view(column.binary.dtype)
        if len(values) != rows:
            return None
        if has_nulls:
            nulls = values == np.frombuffer(_null_mark(column.binary), values.dtype)
            values = np.where(nulls, np.zeros(1, values.dtype), values).astype(values.dtype, copy=False)
        return from_binary(column, column.binary, values, nulls)
    separators = np.flatnonzero(data == _SEPARATOR)
    if len(separators) != rows - 1:
        return None
    starts, ends = np.concatenate(([0], separators + 1)), np.concatenate((separators, [len(data)]))
    if has_nulls:
        nulls = (ends - starts == 1) & (data.take(starts, mode="clip") == _NULL_MARK)
    return from_text(column, Fields(data, starts, ends, nulls))

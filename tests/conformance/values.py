"""Awkward values of each type that all sources have."""

import datetime as dt
from decimal import Decimal

TEXTS = [
    *("kim", "KIM", "Kim", "go", "go ", " go", "", " ", "Zed", "apple", "/v1/a", "/v10", "resume", "résumé", "ß", "ss"),
    *("D'Arcy", 'say "hi"', "C:\\tmp", "C:\\", "\\'; --", "a\tb", "a\nb", "a\r\n", "go\t", "%", "_", "[x]1", "%s", "?"),
    *("東京", "Zoë", "Zoe\u0308", "😀", "😁", "\uffff", "\x1f", "\x1e", "NULL", "\\N", "9", "10", "1.5", "-0"),
]

VALUES = {
    "BOOLEAN": [True, False],
    "SMALLINT": [0, 1, -1, 32767, -32768, -32601],
    "INTEGER": [0, 7, -7, 2**31 - 1, -(2**31), -2136489503],
    "BIGINT": [0, 3 * 10**18, 2**63 - 1, -(2**63), 2**53, 2**53 + 1],
    "FLOAT": [0.0, 0.5, 0.10000000149011612, 16777216.0, -1234.5677490234375, 1.0000001192092896],
    "DOUBLE": [0.0, 0.1, 0.1 + 0.2, 1 / 3, -2.5, 1e15, 1.7976931348623157e308, 5e-324, 123456789.12345679],
    "DECIMAL(9,0)": [Decimal(text) for text in ("0", "9", "10", "-999999999")],
    "DECIMAL(15,2)": [Decimal(text) for text in ("0", "1.5", "0.07", "-0.01", "9999999999999.99", "1.15", "4.35")],
    "DECIMAL(30,6)": [Decimal(text) for text in ("0", "0.000001", "-12345.678901", "9007199254740993", "1.1")],
    "VARCHAR": TEXTS,
    "BLOB": [b"", b"\x00", b"\x00\x00", b"a", b"A", b"a ", b"'", b"\\", b"\xff\xfe", b"\x03\xf5\xc0\xc1", b"12"],
    "DATE": [
        dt.date(1, 1, 1),
        dt.date(999, 12, 31),
        dt.date(1969, 12, 31),
        dt.date(2024, 2, 29),
        dt.date(9999, 12, 31),
    ],
    "TIMESTAMP": [
        dt.datetime(1, 1, 1),
        dt.datetime(1969, 12, 31, 23, 59, 59, 999999),
        dt.datetime(2024, 6, 1),
        dt.datetime(2024, 6, 1, 8, 0, 0, 7000),
        dt.datetime(2262, 4, 12),
        dt.datetime(9999, 12, 31, 23, 59, 59, 999999),
    ],
    "TIME": [dt.time(0), dt.time(8, 0, 0, 1), dt.time(23, 59, 59, 999999)],
}


def constant(value, kind):
    if isinstance(value, bytes):
        return f"from_hex('{value.hex()}')"
    return "'" + str(value).replace("'", "''") + f"'::{kind}"


def is_pushable(source, kind, value):
    """The documented exceptions: SQLite has no one spelling of a time, and keeps 15 digits of a constant."""
    if source != "sqlite":
        return True
    if kind in ("FLOAT", "DOUBLE", "DECIMAL(30,6)"):
        number = Decimal(str(value)).normalize()
        return len(number.as_tuple().digits) <= 15 and (not number or Decimal("1e-7") <= abs(number) < 10**15)
    return kind != "TIME"

"""The allow-list of functions: for which arguments each has one meaning that a dialect can spell."""

from __future__ import annotations

from collections.abc import Sequence

from duckfed.translate import types
from duckfed.translate.dialect import RefusedError
from duckfed.translate.expressions import Call, Constant, Expr
from duckfed.translate.types import DATE, INTEGER, TIMESTAMP, VARCHAR

DATE_PARTS = ("year", "quarter", "month", "week", "day", "dayofweek", "isodow", "dayofyear")
TIME_PARTS = ("hour", "minute", "second")
TRUNCATIONS = ("year", "quarter", "month", "week", "day", "hour", "minute", "second")
#: What DuckDB's trim() takes off when it is not told: every space separator.
SPACES = " \xa0\u1680" + "".join(map(chr, range(0x2000, 0x200B))) + "\u202f\u205f\u3000"
_LONGEST = 1 << 30
_DAYS = ("TINYINT", "SMALLINT", INTEGER)


def signature_of(call: Call) -> tuple[str, Sequence[Expr]]:
    """The name under which dialects list the call, and the arguments that their SQL takes."""
    args = call.args
    kinds = tuple(arg.type for arg in args)
    match call.name, args:
        case name, (_,) if (name in DATE_PARTS and kinds == (DATE,)) or (
            name in (*DATE_PARTS, *TIME_PARTS) and kinds == (TIMESTAMP,)
        ):
            return name, args
        case "date_trunc", (Constant(value=str(part)), moment) if moment.type in (DATE, TIMESTAMP):
            if part.lower() in TRUNCATIONS and call.type == TIMESTAMP:
                return f"trunc_{part.lower()}", [moment if moment.type == TIMESTAMP else _cast(moment, TIMESTAMP)]
        case "cast", (_,) if (*kinds, call.type) == (TIMESTAMP, DATE):
            return "date", args
        case "utc" | "from utc", (_,):
            return call.name, args
        case "+" | "-", (_, days) if kinds[0] == call.type == DATE and days.type in _DAYS:
            return "add_days" if call.name == "+" else "subtract_days", args
        case "-", (_, _) if kinds == (DATE, DATE):
            return "days_between", args
        case "-" | "abs", (number,) if types.exact_digits(number.type) and not str(number.type).startswith("U"):
            return "negate" if call.name == "-" else "abs", args
        case "%" | "//", (_, divisor) if all(kind in types.INTEGERS for kind in kinds) and _is_within(divisor, 1):
            if call.type in types.INTEGERS and types.HUGEINT not in kinds:
                return "modulo" if call.name == "%" else "quotient", args
    if kinds and kinds[0] == VARCHAR:
        return _text_signature(call)
    raise RefusedError(f"{call.name} of {', '.join(map(str, kinds))} is not known to mean the same there")


def _text_signature(call: Call) -> tuple[str, Sequence[Expr]]:
    match call.name, call.args:
        case "length", (_,):
            return "length", call.args
        case "substring", (_, start) if _is_within(start, 1):
            return "substring", [call.args[0], _integer(start), Constant("", INTEGER, _LONGEST)]
        case "substring", (_, start, length) if _is_within(start, 1) and _is_within(length, 0):
            return "substring", [call.args[0], *map(_integer, (start, length))]
        case "left", (text, length) if _is_within(length, 0):
            return "substring", [text, Constant("", INTEGER, 1), _integer(length)]
        case "right", (text, length) if _is_within(length, 1):
            return "right", [text, _integer(length)]
        case "replace", (_, Constant(value=str(old)), new) if old and new.type == VARCHAR:
            return "replace", call.args
        case "strpos", (_, Constant(value=str(sought))) if sought:
            return "strpos", call.args
        case "trim" | "ltrim" | "rtrim", (text,):
            return call.name, [text, Constant("", VARCHAR, SPACES)]
        case "trim" | "ltrim" | "rtrim", (_, Constant(value=str(characters))) if characters:
            return call.name, call.args
    raise RefusedError(f"{call.name} with these arguments is not known to mean the same there")


def _is_within(number: Expr, least: int) -> bool:
    return isinstance(number, Constant) and type(number.value) is int and least <= number.value <= _LONGEST


def _integer(number: Expr) -> Expr:
    return Constant(number.sql, INTEGER, number.value) if isinstance(number, Constant) else number


def _cast(expression: Expr, sql_type: str) -> Expr:
    return Call("cast", (expression,), sql_type)

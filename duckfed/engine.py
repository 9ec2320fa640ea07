"""Every private DuckDB name that duckfed leans on. tests/test_engine_contract.py pins what it assumes of them."""

from __future__ import annotations

import datetime
import functools
import sys
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from types import FrameType
from typing import Any, TypeVar, cast

import duckdb
from duckdb import _seam
from duckdb._sources import ArrowScanSource, nodes

from duckfed.translate.dialect import RefusedError
from duckfed.translate.expressions import Comparison, Condition, Junction, NullTest, Operator

T = TypeVar("T")
Predicate = nodes.Node
Handle = _seam.SourceHandle

_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.UTC)
_MAX_DEPTH = 50
_CALL = compile("__duckfed_call__()", "<duckfed>", "eval")


class ScanSource(ArrowScanSource):
    """What DuckDB's Arrow scan reads: subclasses give `__arrow_c_schema__`, `rows`, `accepts` and `stream`."""

    def __init__(self) -> None:
        super().__init__(None)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.stream(None, ())[0]


def register(connection: duckdb.DuckDBPyConnection, source: ScanSource, label: str) -> Handle:
    """Let all connections to this database read `source` as `handle.name`, for as long as the handle lives.

    Nothing is asked of the source until a statement names it, and no transaction is involved.
    """
    return _seam.register_source(connection, source, label)


def create_owning_view(connection: duckdb.DuckDBPyConnection, name: tuple[str, ...], sql: str, handle: Handle) -> None:
    """Create a view that keeps `handle` alive for as long as the view exists."""
    connection._create_view(name, sql, sources=[handle])


def to_condition(predicate: Predicate, depth: int = 0) -> Condition:
    if depth > _MAX_DEPTH:
        raise RefusedError(f"it nests more than {_MAX_DEPTH} deep")
    match predicate:
        case nodes.Binary(op="AND" | "OR" as junction):
            return Junction(junction, tuple(to_condition(each, depth + 1) for each in _chained(predicate)))
        case nodes.Unary(op="NOT", operand=operand):
            return to_condition(operand, depth + 1).negated()
        case nodes.Postfix(op="IS NULL" | "IS NOT NULL" as test, operand=nodes.Col(parts=(column,))):
            return NullTest(column, test == "IS NULL")
        case nodes.In(operand=nodes.Col(parts=(column,)), values=values):
            return Comparison(column, "IN", tuple(map(_constant, values)))
        case nodes.Binary(op="=" | "!=" | "<" | "<=" | ">" | ">=" as operator, left=nodes.Col(parts=(column,))):
            return Comparison(column, cast(Operator, operator.replace("!=", "<>")), (_constant(predicate.right),))
    raise RefusedError("it is not a test of a whole column")


def _chained(junction: nodes.Binary) -> list[Predicate]:
    """The operands of a chain of ANDs or of ORs, which DuckDB nests as deep as the chain is long."""
    operands: list[Predicate] = []
    pending: list[Predicate] = [junction]
    while pending:
        node = pending.pop()
        if isinstance(node, nodes.Binary) and node.op == junction.op:
            pending += (node.right, node.left)
        else:
            operands.append(node)
    return operands


def _constant(node: Predicate) -> object:
    if not isinstance(node, nodes.Lit) or not nodes.exact_value(node):
        raise RefusedError("its constant has no exact form in Python")
    if node.type == "TIMESTAMP WITH TIME ZONE":
        return _EPOCH + datetime.timedelta(microseconds=cast(int, node.value))
    return node.value


def as_caller(function: Callable[..., T], *args: Any, **kwargs: Any) -> T:
    """Call into DuckDB with the user's variables in view, since it finds DataFrames by name in the calling frame."""
    frame: FrameType = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in ("duckdb", "duckfed"):
        frame = frame.f_back
    call = {"__duckfed_call__": functools.partial(function, *args, **kwargs)}
    return cast(T, eval(_CALL, frame.f_globals, ChainMap(call, _Locals(frame))))  # type: ignore[arg-type]


class _Locals(Mapping[str, Any]):
    """Read only if DuckDB asks: before Python 3.13, a look at `f_locals` keeps variables alive past their `del`."""

    def __init__(self, frame: FrameType) -> None:
        self._frame = frame

    def __getitem__(self, name: str) -> Any:
        return self._frame.f_locals[name]

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._frame.f_locals))

    def __len__(self) -> int:
        return len(self._frame.f_locals)


RelationRunner = Callable[[duckdb.DuckDBPyConnection, str, Callable[[], Any]], Any]


@functools.cache
def intercept_relations(runner: RelationRunner) -> None:
    """Send every execution of a lazy relation through `runner(connection, sql, execute)`."""
    submit = _seam.submit

    def intercepted(con: duckdb.DuckDBPyConnection, sql: str, *args: Sequence[Any], **kwargs: Any) -> Any:
        return runner(con, sql, lambda: as_caller(submit, con, sql, *args, **kwargs))

    _seam.submit = intercepted  # type: ignore[assignment]

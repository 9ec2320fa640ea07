"""What of a plan its source can run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from duckfed.planner import logic, plan
from duckfed.planner.plan import Node
from duckfed.planner.remote_sql import RemoteSql
from duckfed.source import Source
from duckfed.translate.dialect import RefusedError
from duckfed.translate.expressions import TRUE, Expr, is_call, operands
from duckfed.translate.translator import Translator

#: The conditions that are left to DuckDB, and why each is.
Residue = dict[Expr, str]


class Sendable:
    """Takes only nodes whose tables are all in one source."""

    def __init__(self) -> None:
        self._writers: dict[Source, RemoteSql] = {}
        self._peeled: dict[Node, tuple[Node, Residue]] = {}

    def _writer(self, node: Node) -> RemoteSql:
        source = node.source
        assert source
        if source not in self._writers:
            self._writers[source] = RemoteSql(source.scanner.dialect)
        return self._writers[source]

    def refusal(self, node: Node) -> str | None:
        if node.free:
            return "it is correlated with an enclosing query"
        return self._writer(node).refusal(node)

    def _attempt(self, nodes: Sequence[Node], action: Callable[[Translator[Any]], object]) -> str | None:
        try:
            action(self._writer(nodes[0]).translator(*(self.peeled(each)[0] for each in nodes)))
        except RefusedError as refusal:
            return str(refusal)
        return None

    def _test_refusal(self, condition: Expr, nodes: Sequence[Node]) -> str | None:
        if not condition.refs <= frozenset().union(*[each.outputs for each in nodes]):
            return "it is correlated with an enclosing query"
        return self._attempt(nodes, lambda translator: self._writer(nodes[0]).condition(translator, condition))

    def can_test(self, condition: Expr, *nodes: Node) -> bool:
        return not self._test_refusal(condition, nodes)

    def can_compute(self, value: Expr, node: Node) -> bool:
        return value.type is not None and not self._attempt([node], lambda translator: translator.value(value))

    def peeled(self, node: Node) -> tuple[Node, Residue]:
        """The node less the conditions that its source cannot test, where they can as well be tested afterwards."""
        if node not in self._peeled:
            self._peeled[node] = self._peel(node)
            self._peeled.setdefault(self._peeled[node][0], (self._peeled[node][0], {}))
        return self._peeled[node]

    def _peel(self, node: Node) -> tuple[Node, Residue]:
        if isinstance(node, plan.Join) and node.kind != "full":
            left, residue = self.peeled(node.left)
            return (node, {}) if node.left.is_volatile else (node.with_inputs([left, node.right]), residue)
        if not isinstance(node, plan.Filter | plan.InnerJoin) or any(each.is_volatile for each in node.inputs):
            return node, {}
        if len(set(node.conditions)) < len(node.conditions) and node.is_volatile:
            return node, {}
        parts = [self.peeled(each) for each in node.inputs]
        inputs, residue = [core for core, _ in parts], {test: why for _, own in parts for test, why in own.items()}
        sent: list[Expr] = []
        for condition in node.conditions:
            refusal = self._test_refusal(condition, inputs)
            if not refusal:
                sent.append(condition)
            elif not is_call(condition, "keys"):
                residue[condition] = f"{node.source and node.source.name} cannot: {refusal}"
                # The source can still drop the rows that fail the part that it can test.
                weaker = logic.implied(condition, lambda part: part is not condition and self.can_test(part, *inputs))  # noqa: B023
                sent += [each for each in operands(weaker) if each != TRUE and each not in node.conditions]
        if isinstance(node, plan.Filter) and not sent:
            return inputs[0], residue
        node = node.with_inputs(inputs)
        return node if tuple(sent) == tuple(node.expressions) else replace(node, conditions=tuple(sent)), residue  # type: ignore[call-arg]

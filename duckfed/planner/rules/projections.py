"""Computed columns are computed as late as they can be, so that subqueries and views do not stand between tables.

FROM (SELECT k, a * b AS c FROM t) JOIN u USING (k) WHERE c > 0

SELECT *, a * b AS c FROM t JOIN u USING (k) WHERE a * b > 0
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from duckfed.planner import logic, plan
from duckfed.planner.plan import Item, Node
from duckfed.translate.expressions import Expr, Kind, Ref, is_call, substituted

#: Larger expressions stay where they are: each level of a query could double their size.
_LARGEST = 200


def lift_projections(node: Node) -> Node:
    node = node.mapped(lift_projections)
    if isinstance(node, plan.SetOperation | plan.Local):
        return node
    inputs: list[Node] = []
    lifted: list[Item] = []
    visible: list[Item] = []
    for each in node.inputs:
        if isinstance(each, plan.Project):
            rising, staying = logic.partition(each.items, lambda item: _can_rise(item, each, node))  # noqa: B023
            lifted += rising
            visible += [item for item in rising if item[0] in node.outputs and not isinstance(node, plan.Aggregate)]
            each = plan.Project(each.child, tuple(staying)) if staying else each.child
        inputs.append(each)
    if not lifted:
        return node
    node = with_values(node.with_inputs(inputs), dict(lifted))
    if isinstance(node, plan.Project):
        return replace(node, items=(*visible, *node.items))
    return plan.Project(node, tuple(visible)) if visible and not isinstance(node, plan.Query) else node


def _can_rise(item: Item, project: Node, parent: Node) -> bool:
    column, value = item
    if Kind.PINNED & value.kinds or (value.size > _LARGEST and column in parent.uses):
        return False
    is_condition = isinstance(parent, plan.Filter | plan.InnerJoin | plan.Join) and column in parent.uses
    if is_condition and Kind.CAN_FAIL in value.kinds:
        return False
    if not isinstance(parent, plan.Join):
        return True
    is_padded = parent.kind == "full" or (parent.kind == "left" and project is parent.right)
    return column not in parent.right.free and (not is_padded or logic.is_null_with(value, project.inputs[0].outputs))


def with_values(node: Node, values: Mapping[Ref, Expr]) -> Node:
    """With these columns replaced in its own expressions."""

    def change(expression: Expr) -> Expr:
        # GROUPING names the keys that an aggregate gives, not those that it takes.
        return expression if is_call(expression, "grouping") else substituted(expression, values)

    def items(pairs: tuple[Item, ...]) -> tuple[Item, ...]:
        return tuple((ref, change(value)) for ref, value in pairs)

    match node:
        case plan.Filter() | plan.InnerJoin():
            return replace(node, conditions=tuple(map(change, node.conditions)))
        case plan.Join():
            return replace(
                node, conditions=tuple(map(change, node.conditions)), value=node.value and change(node.value)
            )
        case plan.Project():
            return replace(node, items=items(node.items))
        case plan.Query():
            return replace(node, values=tuple(map(change, node.values)))
        case plan.Aggregate():
            return replace(node, keys=items(node.keys), measures=items(node.measures))
        case plan.Sort():
            order = tuple(each._replace(value=change(each.value)) for each in node.order)
            return replace(node, order=order, distinct_on=tuple(map(change, node.distinct_on)))
    return node

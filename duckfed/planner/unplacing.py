"""Taking a placement back, so that a plan can be placed again with what a stage has learned."""

from __future__ import annotations

from dataclasses import replace

from duckfed.planner import plan
from duckfed.planner.plan import Node
from duckfed.planner.rules.filters import filtered


def unplaced(node: Node, *, keeps_choices: bool = False) -> Node:
    """The plan as it was before it was placed, but for what has been fetched or filtered since."""
    if isinstance(node, plan.Remote):
        return node.plan
    if isinstance(node, plan.Reduced):
        is_undone = node.child is node.chosen and not keeps_choices
        return node.original if is_undone else unplaced(node.child, keeps_choices=keeps_choices)
    if isinstance(node, plan.Aggregate) and node.undivided:
        early = _early_aggregate(node)
        is_kept = keeps_choices or early is None or early.child is not early.chosen
        keys, measures = (node.keys, node.measures) if is_kept else node.undivided
        node = replace(node, keys=keys, measures=measures, undivided=None)
    node = node.mapped(lambda each: unplaced(each, keeps_choices=keeps_choices))
    if isinstance(node, plan.Filter):
        settled = filtered(node.child, node.conditions)
        return replace(settled, reason=node.reason) if isinstance(settled, plan.Filter) and node.reason else settled
    if isinstance(node, plan.Sort) and isinstance(node.child, plan.Sort) and not node.drops_rows:
        return node.child if node.order == node.child.order else node
    if isinstance(node, plan.InnerJoin) and any(isinstance(each, plan.InnerJoin) for each in node.members):
        members = [
            inner for each in node.members for inner in (each.inputs if isinstance(each, plan.InnerJoin) else [each])
        ]
        inner = [test for each in node.members if isinstance(each, plan.InnerJoin) for test in each.conditions]
        return plan.InnerJoin(tuple(members), (*node.conditions, *inner), reason=node.reason)
    return node


def _early_aggregate(node: Node) -> plan.Reduced | None:
    for each in node.inputs if not isinstance(node, plan.Join) or node.kind in ("left", "full") else node.inputs[:1]:
        if isinstance(each, plan.Reduced):
            return each
        if isinstance(each, plan.Filter | plan.Project | plan.InnerJoin | plan.Join) and (
            found := _early_aggregate(each)
        ):
            return found
    return None

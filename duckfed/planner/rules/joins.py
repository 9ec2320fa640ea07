"""Outer, semi and anti joins move so that the tables of one source stand together.

a.x JOIN b.y ON ... LEFT JOIN a.z ON z.k = x.k      (a.x LEFT JOIN a.z ON z.k = x.k) JOIN b.y ON ...
a.x LEFT JOIN b.y ON ... JOIN a.z ON z.k = x.k      (a.x JOIN a.z ON z.k = x.k) LEFT JOIN b.y ON ...
"""

from __future__ import annotations

from dataclasses import replace

from duckfed.planner import logic, plan
from duckfed.planner.plan import Node
from duckfed.planner.rules.filters import inner_join, settled_join


def gather_joins(node: Node) -> Node:
    node = node.mapped(gather_joins)
    if isinstance(node, plan.InnerJoin):
        return _with_mixed_joins_on_top(node)
    return _attached(node.left, node) if isinstance(node, plan.Join) else node


def _with_mixed_joins_on_top(node: plan.InnerJoin) -> Node:
    for at, member in enumerate(node.members):
        if not isinstance(member, plan.Join) or member.kind == "full" or member.is_volatile or member.source:
            continue
        if node.uses.isdisjoint(member.outputs - member.left.outputs):
            rest = inner_join([*node.members[:at], member.left, *node.members[at + 1 :]], node.conditions)
            return _attached(_with_mixed_joins_on_top(rest) if isinstance(rest, plan.InnerJoin) else rest, member)
    return node


def _attached(left: Node, join: plan.Join) -> Node:
    is_movable = join.kind in ("left", "semi", "anti") and not (join.is_volatile or join.right.free)
    moved = _beside_its_source(left, join) if is_movable and join.right.source else None
    return moved or (join if left is join.left else settled_join(replace(join, left=left)))


def _beside_its_source(node: Node, join: plan.Join) -> Node | None:
    """The node with the join made on a part of it that is all in the source of the join's right side."""
    if not join.uses - join.right.outputs <= node.outputs:
        return None
    if node.source is join.right.source:
        return replace(join, left=node)
    candidates: tuple[Node, ...] = ()
    if isinstance(node, plan.InnerJoin | plan.Filter) and not node.is_volatile:
        candidates = node.inputs
    elif isinstance(node, plan.Join) and node.kind != "full":
        needs_right = any(logic.rejects_null(each, node.right.outputs) for each in join.conditions)
        candidates = node.inputs if node.kind == join.kind == "left" and needs_right else (node.left,)
    for candidate in candidates:
        if moved := _beside_its_source(candidate, join):
            return node.with_inputs([moved if each is candidate else each for each in node.inputs])
    return None

"""No source is asked for rows that cannot reach the result.

a JOIN (FROM b WHERE k < 5 AND k > 9) ON ...        a join of two empty tables
"""

from __future__ import annotations

from duckfed.planner import plan
from duckfed.planner.plan import Node


def skip_empty(node: Node, *, is_unread: bool = False) -> Node:
    if not node.has_scans:
        return node
    is_unread = is_unread or node.is_empty
    if isinstance(node, plan.Scan) and is_unread:
        nulls = ", ".join(f"NULL::{each}" for each in node.types)
        return plan.Held(node.columns, f"(SELECT {nulls} WHERE false)", f"{node.label}, which is not asked", rows=0)
    return node.mapped(lambda each: skip_empty(each, is_unread=is_unread))

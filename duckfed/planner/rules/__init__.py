"""Rewrites that always pay, in the order in which they run. Each takes a plan and gives one with the same rows."""

from __future__ import annotations

from typing import cast

from duckfed.planner.plan import Node, Query
from duckfed.planner.rules.filters import push_filters
from duckfed.planner.rules.joins import gather_joins
from duckfed.planner.rules.limits import push_limits
from duckfed.planner.rules.projections import lift_projections
from duckfed.planner.rules.subqueries import unnest_subqueries
from duckfed.planner.rules.unions import aggregate_in_branches
from duckfed.planner.rules.unused import drop_unused

RULES = (
    lift_projections,
    push_filters,
    unnest_subqueries,
    lift_projections,
    push_filters,
    drop_unused,
    gather_joins,
    aggregate_in_branches,
    push_limits,
)


def normalized(query: Query) -> Query:
    node: Node = query
    for rule in RULES:
        node = rule(node)
    return cast(Query, node)

"""Random queries, with their tables spread over the sources, against plain DuckDB."""

import os
import re

import duckdb
import pytest

from tests.planner import random_queries
from tests.planner.sites import result_of

SEEDS = range(int(os.environ.get("DUCKFED_TEST_SEEDS", "2")))
# A source may overflow on rows that DuckDB drops first; and two keys of a ROLLUP may happen to be the same value.
EXPECTED_FALLBACKS = re.compile("overflow|out of range|in two spellings")
SETTINGS = {
    "default": {},
    "collation": {"default_collation": "nocase"},
    "order": {"default_null_order": "nulls_first", "default_order": "desc", "integer_division": "true"},
    "zone": {"TimeZone": "America/St_Johns", "default_null_order": "nulls_last_on_asc_first_on_desc"},
}


def copy_tables_into_duckdb(sites):
    for name in random_queries.TABLES:
        sites.both(f"CREATE TABLE {name} AS FROM pg.{name}")


def check(sites, sql):
    try:
        expected = result_of(sites.plain, sql)
    except duckdb.Error:
        return False
    for mode in ("true", "force"):
        sites.con.execute(f"SET duckfed_planner = {mode}")
        known = sites.fallbacks()
        assert result_of(sites.con, sql) == expected, f"duckfed_planner = {mode}: {sql}"
        assert [each for each in sites.fallbacks()[len(known) :] if not EXPECTED_FALLBACKS.search(each)] == [], sql
    return True


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("settings", SETTINGS)
def test_random_queries(sites, settings, seed):
    copy_tables_into_duckdb(sites)
    queries = random_queries.Queries(f"{settings} {seed}", is_collated=settings == "collation")
    for name, value in SETTINGS[settings].items():
        sites.both(f"SET {name} = '{value}'")
    try:
        assert sum(check(sites, queries.statement()) for _ in range(40)) > 20
    finally:
        for name in SETTINGS[settings]:
            sites.both(f"RESET {name}")

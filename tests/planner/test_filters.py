"""Filters travel, and expressions are sent."""

import pytest

from duckfed.translate import functions, patterns

EVERYWHERE = [
    *(
        "d * (1 - e) > 1.5",
        "k + h * 2 = 4",
        "-k < h",
        "abs(k) = 1",
        "k % 2 = -1",
        "n // 3 = -2",
        "k / 4 > 0.3",
        "d = k",
    ),
    *("CASE WHEN ok THEN k ELSE h END > 1", "coalesce(d, e, 0) < 1", "nullif(k, 2) IS NULL", "k IS DISTINCT FROM h"),
    *("ok", "NOT ok", "ok IS NOT TRUE", "(k > 1) = ok", "k IN (h, 2)", "k NOT IN (1, NULL)", "k IN [1, 2]", "s < u"),
    *("s LIKE 'k%'", "s LIKE '_im'", "s NOT LIKE '%o%'", "u LIKE 'C:\\%'", "u LIKE '[x]%'", "s LIKE 'a!%b' ESCAPE '!'"),
    *("s ILIKE 'KIM'", "lower(s) = 'kim'", "upper(s) IN ('SS', 'GO')", "contains(s, '%')", "ends_with(s, ' ')"),
    *("length(s) = 3", "substr(s, 2, 1) = 'i'", "left(s, 1) = 'K'", "right(s, 1) = 'é'", "s || u > 'k'"),
    *("concat(s, '!') = '!'", "replace(s, 'k', 'K') = 'Kim'", "strpos(s, 'm') = 3"),
    *("year(day) = 2024", "month(ts) = 2", "week(day) = 1", "extract(dow FROM day) = 0", "hour(ts) = 23"),
    *("date_trunc('month', ts) = '2024-02-01'", "date_trunc('week', day) = '2024-02-26'", "ts::DATE = day"),
    *("day < TIMESTAMP '2024-03-01 08:00'", "day > DATE '2024-03-01' - INTERVAL 3 DAY", "day < current_date"),
]


def test_expressions_are_sent(sites, big):
    for condition in EVERYWHERE:
        query = f"SELECT id FROM {big}.a WHERE {condition}"
        matches = len(sites.plain.sql(query).fetchall())
        assert sum(each.rows for each in sites.check(query)) == matches, query


@pytest.mark.parametrize("condition", ["regexp_matches(s, '^k')", "lower(s) = 'résumé'", "k / h > 1", "d::INTEGER = 2"])
def test_what_could_differ_stays_in_duckdb(sites, big, condition):
    assert sites.moved(f"SELECT id FROM {big}.a WHERE {condition}") == [(big, 24)]


def test_the_part_of_an_or_that_can_be_sent_is(sites, big):
    query = f"SELECT id FROM {big}.orders WHERE (id < 10 AND regexp_matches(note, 'a')) OR id = 500"
    assert sites.moved(query) == [(big, 11)]


def test_a_filter_crosses_an_equality(sites, big, small):
    query = f"SELECT o.id FROM {big}.orders o JOIN {small}.line l ON l.order_id = o.id WHERE l.order_id % 10000 = 1"
    assert sites.moved(query) == sorted([(big, 3), (small, 6)])


def test_a_filter_goes_only_to_its_own_table(sites, big, small):
    sites.check(f"SELECT a.id, b.k FROM {big}.a JOIN {small}.b ON b.id = a.k WHERE a.k < 3")


def test_a_filter_comes_out_of_an_or_that_spans_tables(sites, big, small):
    query = f"""SELECT o.id FROM {big}.orders o, {small}.country n
        WHERE (o.id < 5 AND n.id = 1 AND o.total > n.region) OR (o.id > 29994 AND n.id = 2)"""
    assert sites.moved(query) == sorted([(big, 10), (small, 2)])


def test_a_filter_goes_into_subqueries_unions_and_windows(sites, big, small):
    union = f"(SELECT id, total FROM {big}.orders UNION ALL SELECT id + 1, total FROM {small}.orders)"
    assert sites.moved(f"FROM {union} WHERE id = 7") == sorted([(big, 1), (small, 1)])
    ranked = f"(SELECT day, id, rank() OVER (PARTITION BY day ORDER BY total) AS place FROM {big}.orders)"
    assert sites.moved(f"FROM {ranked} WHERE day = '2024-02-01' AND id % 2 = 0") == [(big, 100)]


def test_a_filter_does_not_pass_a_limit(sites, big):
    assert sites.moved(f"FROM (FROM {big}.orders ORDER BY id LIMIT 10) WHERE regexp_matches(status, 'paid')") == [
        (big, 10)
    ]


def test_a_branch_that_contradicts_the_filter_is_not_asked(sites, big, small):
    union = f"SELECT id, 'x' AS part FROM {big}.orders WHERE id < 10 UNION ALL SELECT id, 'y' FROM {small}.orders WHERE id >= 10"
    assert sites.moved(f"FROM ({union}) WHERE id BETWEEN 2 AND 4") == [(big, 3)]
    assert sites.moved(f"FROM ({union}) WHERE part = 'x'") == [(big, 10)]


def test_a_subquery_is_run_first_and_sent_as_constants(sites, big, small):
    assert sites.moved(f"FROM {big}.orders WHERE id < (SELECT max(region) FROM {small}.country)") == sorted(
        [(big, 4), (small, 1)]
    )
    query = f"FROM {big}.customer WHERE country_id NOT IN (SELECT id FROM {small}.country WHERE id > 0)"
    assert sites.moved(query) == sorted([(big, 20), (small, 99)])


def test_a_cast_that_can_fail_stays_behind_the_filter_that_guards_it(forced, big, small):
    numbers = f"SELECT u::INTEGER AS number FROM {big}.a WHERE regexp_matches(u, '^[0-9]+$')"
    forced.check(f"FROM ({numbers}) JOIN {small}.b ON b.id = number WHERE number > 1")


@pytest.mark.parametrize(
    ("setting", "query"),
    [
        ("default_collation = nocase", "SELECT id FROM {0}.a WHERE s = 'kim' OR s LIKE 'Z%'"),
        ("default_collation = nocase", "SELECT count(DISTINCT s), count(*) FROM {0}.a JOIN {0}.b USING (s)"),
        ("integer_division = true", "SELECT id FROM {0}.a WHERE k / 2 = 1"),
        ("default_null_order = nulls_first", "SELECT k FROM {0}.a ORDER BY k LIMIT 5"),
        ("default_order = 'desc'", "SELECT k FROM {0}.a ORDER BY k LIMIT 5"),
        ("TimeZone = 'Asia/Tokyo'", "SELECT id FROM {0}.a WHERE ts < TIMESTAMPTZ '2024-02-29 20:00:00+00'"),
    ],
)
def test_settings_count_from_the_moment_they_change(forced, big, setting, query):
    forced.check(query.format(big))
    forced.both(f"SET SESSION {setting}" if "TimeZone" in setting else f"SET {setting}")
    try:
        forced.check(query.format(big))
    finally:
        forced.both(f"RESET {setting.split()[0]}")


def test_a_macro_is_not_taken_for_the_function_that_it_hides(sites, big):
    query = f"SELECT id FROM {big}.a WHERE length(s) = 3"
    sites.check(query)
    sites.con.cursor().execute("CREATE MACRO length(text) AS strlen(text) + 1")
    sites.plain.execute("CREATE MACRO length(text) AS strlen(text) + 1")
    assert sites.moved(query) == [(big, 24)]


def test_zoned_timestamps_are_taken_apart_remotely_only_in_utc(empty_sites):
    moments = "SELECT n, TIMESTAMPTZ '2024-01-01 00:00:00+00' + INTERVAL (n) HOUR FROM range(48) r(n)"
    empty_sites.table("t", {"id": "INTEGER", "moment": "TIMESTAMPTZ"}, moments, sources=["pg"])
    query = "SELECT id FROM pg.t WHERE hour(moment) = 3 OR moment::DATE = '2023-12-31' OR day(date_trunc('day', moment)) = 9"
    for zone, rows in {"UTC": 2, "America/New_York": 48}.items():
        empty_sites.connect().both(f"SET TimeZone = '{zone}'")
        assert empty_sites.moved(query) == [("pg", rows)]


def test_what_is_assumed_of_duckdbs_letters(con):
    letters = "(SELECT chr(n::INTEGER) AS letter FROM (FROM range(1, 55296) UNION FROM range(57344, 1114112)) r(n))"
    for name, expected in patterns.INTO_ASCII.items():
        changed = f"SELECT letter, {name}(letter) AS other FROM {letters} WHERE unicode(letter) > 127"
        assert (
            dict(con.sql(f"FROM ({changed}) WHERE unicode(other) < 128 OR length(other) <> 1").fetchall()) == expected
        )
    spaces = con.sql(f"SELECT string_agg(letter, '' ORDER BY letter) FROM {letters} WHERE trim(letter) = ''").fetchall()
    assert spaces == [(functions.SPACES,)]

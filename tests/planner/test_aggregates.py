"""Aggregates and limits go below joins."""

import pytest

MEASURES = [
    "count(*), count(total), sum(total), min(total), max(status), avg(total), avg(o.id)",
    "sum(total * 2 + o.id), count(*) FILTER (total > 500), sum(total) FILTER (c.country_id = 3), bool_and(total > 1)",
    "sum(c.country_id), avg(c.id), count(c.name), min(c.name), sum(total * c.country_id), count(DISTINCT c.name)",
    "sum(CASE WHEN c.country_id > 50 THEN total WHEN c.id < 9 THEN 1 ELSE 0 END), count_if(total > 9)",
]


@pytest.mark.parametrize("measures", MEASURES)
@pytest.mark.parametrize("join", ["JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"])
def test_one_row_moves_for_each_key(forced, big, measures, join):
    # Keys repeat on this side, some match nothing, and one is NULL.
    forced.both("CREATE TABLE c AS SELECT nullif(id % 1500 * 2, 8) AS id, name, country_id FROM pg.customer")
    query = f"SELECT c.country_id % 3, {measures} FROM {big}.orders o {join} c ON c.id = o.customer_id GROUP BY 1"
    ((source, rows),) = forced.moved(query)
    assert source == big
    # On the padded side, a test of the rows is a further key.
    assert rows <= (5000 if join in ("RIGHT JOIN", "FULL JOIN") else 2000)


def test_cost_chooses_to_group_early(sites):
    query = """SELECT n.name, sum(l.order_id), avg(l.place) FROM pg.line l JOIN my.country n ON n.id = l.quantity GROUP BY ALL"""
    assert sites.moved(query) == [("my", 100), ("pg", 7)]


def test_cost_keeps_a_grouping_into_nearly_as_many_groups(sites, big, small):
    sent = sites.check(
        f"SELECT c.name, sum(quantity) FROM {big}.line JOIN {small}.orders o ON o.id = order_id, (SELECT 'x' AS name) c GROUP BY o.note, c.name"
    )
    assert [each.sql for each in sent if "GROUP BY" in each.sql] == []


def test_averages_are_duckdbs_to_the_last_bit(forced, big):
    query = f"SELECT customer_id, avg(total), avg(id) FROM {big}.orders GROUP BY ALL ORDER BY 1"
    assert forced.moved(query) == [(big, 2000)]
    pushed = forced.con.sql(query).fetchall()
    assert forced.con.execute("SET duckfed_planner = false").sql(query).fetchall() == pushed


def test_distinct_aggregates(forced, big, small):
    assert forced.moved(f"SELECT count(DISTINCT status), sum(DISTINCT customer_id) FROM {big}.orders") == [(big, 1)]
    query = f"""SELECT region, count(DISTINCT place), avg(DISTINCT place), count(*)
        FROM {big}.line JOIN {small}.country n ON n.id = quantity GROUP BY ALL"""
    assert dict(forced.moved(query))[big] == 14


@pytest.mark.parametrize(
    "measures", ["count(*), sum(k), avg(d), min(s)", "sum(2), avg(0.5), min(1), count(DISTINCT 1)"]
)
def test_empty_input(forced, big, small, measures):
    nothing = f"(FROM {big}.a WHERE id % 100 = 99)"
    forced.check(f"SELECT {measures}, avg(h) FROM {nothing}")
    forced.check(f"SELECT 'x', {measures}, avg(h) FROM {nothing} GROUP BY 1")
    forced.check(f"SELECT {measures} FROM {nothing}, (SELECT id FROM {small}.b)")
    forced.check(f"SELECT {measures} FROM (FROM {nothing} UNION ALL FROM {nothing})")
    forced.check(f"SELECT ok, {measures} FROM {nothing} GROUP BY ROLLUP (ok)")


def test_text_is_grouped_by_its_bytes(forced, big):
    assert forced.moved(f"SELECT status, count(*) FROM {big}.orders GROUP BY status") == [(big, 4)]
    assert forced.moved(f"SELECT DISTINCT status FROM {big}.orders") == [(big, 4)]


def test_long_text_is_grouped_and_sorted_by_all_of_it(empty_sites):
    rows = [("x" * 5000 + end,) for end in "bab"]
    empty_sites.table("t", {"s": "VARCHAR"}, rows, remote_types={"my": {"s": "text"}}, sources=["my"])
    empty_sites.connect().con.execute("SET duckfed_planner = 'force'")
    empty_sites.check("SELECT s, count(*) FROM my.t GROUP BY s")
    empty_sites.check("FROM my.t ORDER BY s LIMIT 1")


def test_rollup_and_windows_are_made_from_remote_groups(forced, big):
    query = f"""SELECT status, month(day), grouping(status), sum(total), rank() OVER (ORDER BY sum(total))
        FROM {big}.orders GROUP BY ROLLUP (status, month(day))"""
    assert forced.moved(query) == [(big, 40)]


def test_each_branch_of_a_union_is_grouped(forced, big, small):
    union = (
        f"(SELECT 'x' AS site, status, total FROM {big}.orders UNION ALL SELECT 'y', status, total FROM {small}.orders)"
    )
    assert forced.moved(f"SELECT site, avg(total), count(*) FROM {union} GROUP BY ALL") == sorted(
        [(big, 1), (small, 1)]
    )
    assert forced.moved(f"SELECT status FROM {big}.orders UNION SELECT status FROM {small}.orders") == sorted(
        [(big, 4), (small, 4)]
    )
    forced.check(f"SELECT count(*) FROM {big}.a UNION SELECT count(*) FROM {small}.a LIMIT 5")


@pytest.mark.parametrize(
    "order", ["k", "k DESC", "k NULLS FIRST", "s", "s DESC NULLS FIRST", "d DESC", "day", "d * k", "1"]
)
def test_the_top_rows_are_duckdbs(sites, big, order):
    assert sites.moved(f"SELECT h, id, d FROM {big}.a ORDER BY {order}, id LIMIT 5 OFFSET 2") == [(big, 5)]


def test_a_limit_is_sent(sites, big):
    (sent,) = sites.sent(lambda: sites.con.sql(f"FROM {big}.orders LIMIT 7").fetchall())
    assert sent.rows == 7
    assert sites.moved(f"FROM {big}.orders LIMIT 0") == []


def test_the_top_rows_are_found_before_an_outer_join(sites, big, small):
    query = f"""SELECT o.id, l.quantity, l.place FROM {big}.orders o LEFT JOIN {small}.line l ON l.order_id = o.id
        ORDER BY o.total DESC, o.id LIMIT 4 OFFSET 2"""
    assert sites.moved(f"FROM ({query})") == sorted([(big, 6), (small, 12)])


def test_the_top_rows_are_not_cut_before_an_inner_join(forced, big, small):
    forced.check(f"SELECT a.id, b.id FROM {big}.a JOIN {small}.b USING (s) ORDER BY a.id DESC, b.id LIMIT 3")


def test_each_branch_of_a_union_sends_its_top_rows(sites, big, small):
    query = f"SELECT id, total FROM {big}.orders UNION ALL SELECT -id, total FROM {small}.orders ORDER BY 2, 1 LIMIT 3"
    assert sites.moved(query) == sorted([(big, 3), (small, 3)])


def test_a_column_that_is_selected_twice_is_two_keys(forced):
    forced.check(
        "SELECT k, again, grouping(k, again), count(*) FROM (SELECT k, k AS again FROM pg.a) GROUP BY ROLLUP (k, again)"
    )
    forced.check("SELECT sum(id) AS again FROM (SELECT id, k, k AS again FROM pg.a) GROUP BY k HAVING again > 20")
    forced.compare("SELECT k + 1 AS x, k::INTEGER + 1 AS y, count(*) FROM pg.a GROUP BY ROLLUP (x, y)")
    forced.compare("SELECT 'all' AS c, upper(c), count(*) FROM pg.a GROUP BY ROLLUP (c) HAVING c IS NULL")

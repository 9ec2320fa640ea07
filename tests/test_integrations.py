"""Tools that are handed a DuckDB connection."""

import subprocess
import sys

import duckdb
import ibis
import pytest

import duckfed
from tests.lab import OFFLINE, sent_by


@pytest.mark.parametrize("module", [duckdb, duckfed])
def test_ibis(postgres, module):
    postgres.table("item", {"id": "BIGINT", "name": "VARCHAR"}, [(1, "pen"), (2, "ink"), (3, "pen")])
    with module.connect(config=OFFLINE) as con:
        duckfed.attach(con, postgres.remote.url, "shop")
        backend = ibis.duckdb.from_connection(con)
        # Ibis lists tables through a method that DuckDB 2's own connection no longer has.
        assert module is duckdb or backend.list_tables(database=("shop", "public")) == ["item"]
        item = backend.table("item", database=("shop", "public"))
        query = item.filter(item.name == "pen").join(ibis.memtable({"id": [2, 3]}), "id")
        assert query.execute().to_dict("records") == [{"id": 3, "name": "pen"}]
        assert [each.rows for each in sent_by(con)] == [2]


def test_jupysql(shop, tmp_path):
    cells = f"""
import duckfed
con = duckfed.connect()
%load_ext sql
%sql con
%sql ATTACH '{shop}' AS shop (TYPE sqlite)
result = %sql SELECT name FROM shop.item WHERE id = 2
print("answer:", list(result), result.DataFrame().shape)
"""
    (tmp_path / "cells.ipy").write_text(cells)
    done = subprocess.run(
        [sys.executable, "-m", "IPython", "cells.ipy"], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert "answer: [('ink',)] (1, 1)" in done.stdout, done.stdout + done.stderr

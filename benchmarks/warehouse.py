"""TPC-H at scale factor 1, spread over three databases as queries/workload.sql describes."""

import re
import subprocess
import sys
from pathlib import Path

from benchmarks import tables
from tests import servers

#: Each database's kind, and its tables with their primary keys and indexes.
DATABASES = {
    "sales": (
        "postgres",
        {
            "orders": ["o_orderkey", "o_custkey", "o_orderdate"],
            "lineitem": ["l_orderkey, l_linenumber", "l_partkey, l_suppkey", "l_suppkey", "l_shipdate"],
        },
    ),
    "parts": (
        "postgres",
        {
            "part": ["p_partkey"],
            "partsupp": ["ps_partkey, ps_suppkey", "ps_suppkey"],
            "supplier": ["s_suppkey", "s_nationkey"],
        },
    ),
    "crm": ("mysql", {"customer": ["c_custkey", "c_nationkey"], "nation": ["n_nationkey"], "region": ["r_regionkey"]}),
}


def load(duck, postgres, mysql, folder):
    """Fill the servers, and give `duck` the same tables under the same names."""
    generator = Path(sys.executable).with_name("tpchgen-cli")
    subprocess.run([generator, "parquet", "-s", "1", "--output-dir", folder], check=True)
    for database, (kind, indexes_by_table) in DATABASES.items():
        server = postgres if kind == "postgres" else mysql
        with server.connect() as admin:
            admin.cursor().execute(f"CREATE DATABASE {database}")
        duck.execute(f"CREATE SCHEMA {database}; USE {database}")
        with server.connect(database) as admin:
            for name, (key, *indexes) in indexes_by_table.items():
                tables.create(duck, name, f"FROM '{folder}/{name}.parquet'", folder)
                getattr(tables, f"load_{kind}")(admin, duck, name, folder, key, indexes)
    duck.execute("USE main")
    subprocess.run(["sync"], check=True)


def attach_statements(postgres, mysql):
    login = f"host=127.0.0.1 user={servers.ADMIN} password={servers.PASSWORD}"
    places = {"postgres": f"port={postgres.port} dbname", "mysql": f"port={mysql.port} database"}
    return [
        f"ATTACH '{login} {places[kind]}={name}' AS {name} (TYPE {kind}, READ_ONLY)"
        for name, (kind, _) in DATABASES.items()
    ]


def read_queries(suite):
    text = (Path(__file__).parent / "queries" / f"{suite}.sql").read_text()
    return dict(re.findall(r"^-- name: (\w+)\n(.*?);$", text, re.MULTILINE | re.DOTALL))

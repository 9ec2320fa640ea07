"""What the benchmarks share: engines in processes of their own, a limited link, and Markdown tables."""

import contextlib
import json
import subprocess
import sys

from tests import servers


class Engine(contextlib.AbstractContextManager):
    def __init__(self, version=None):
        python = f".venv-duckdb-{version}/bin/python" if version else sys.executable
        command = [python, "-P", "benchmarks/engine.py", "duckdb" if version else "duckfed"]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.run("SELECT 1")

    def run(self, sql, check=None, limit=None):
        print(json.dumps([sql, check, limit]), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())

    def __exit__(self, *exception):
        self.process.communicate()


def start_servers(stack, **postgres_settings):
    postgres = stack.enter_context(servers.postgres(shared_buffers="3GB", max_wal_size="8GB", **postgres_settings))
    mysql = stack.enter_context(servers.mysql(**{"innodb-buffer-pool-size": "4G", "innodb-log-file-size": "1G"}))
    return postgres, mysql


@contextlib.contextmanager
def limited_link():
    subprocess.run("tc qdisc add dev lo root tbf rate 1gbit burst 256kb latency 400ms".split(), check=True)  # noqa: SIM905
    try:
        yield
    finally:
        subprocess.run(["tc", "qdisc", "del", "dev", "lo", "root"], check=True)


def heading(*names):
    print()
    row(*names)
    row(*["---"] * len(names))


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)

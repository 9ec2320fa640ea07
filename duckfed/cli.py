"""The `duckfed` command."""

from __future__ import annotations

import argparse
from importlib.metadata import version

from duckfed.demo import run_demo


def main() -> None:
    parser = argparse.ArgumentParser(prog="duckfed", description="Query many databases as one, from DuckDB.")
    parser.add_argument("--version", action="version", version=f"duckfed {version('duckfed')}")
    commands = parser.add_subparsers(title="commands")
    commands.add_parser("demo", help=run_demo.__doc__, description=run_demo.__doc__).set_defaults(run=run_demo)
    parser.set_defaults(run=parser.print_help)
    parser.parse_args().run()

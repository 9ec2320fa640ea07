"""Finding scanners, through the entry point group `duckfed.scanners`."""

from __future__ import annotations

import functools
import re
from importlib.metadata import EntryPoint, entry_points
from typing import Any, cast

from duckfed.scanner import Scanner

_SCHEME = re.compile(r"\s*(?:jdbc:)?(\w+)(?:\+\w+)?:", re.IGNORECASE)


@functools.cache
def _entry_points() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group="duckfed.scanners")}


def type_names() -> list[str]:
    return sorted(_entry_points())


def scanner_named(name: str) -> type[Scanner[Any]] | None:
    entry = _entry_points().get(name.lower())
    return cast("type[Scanner[Any]]", entry.load()) if entry else None


def scanner_of_scheme(target: str) -> type[Scanner[Any]] | None:
    scheme = _SCHEME.match(target)
    return scanner_named(scheme[1]) if scheme else None


def scanner_for(target: str, type_name: object) -> type[Scanner[Any]] | None:
    """None if this is no source of ours, such as a DuckDB file."""
    if type_name is not None:
        return scanner_named(str(type_name))
    candidates = filter(None, dict.fromkeys(map(scanner_named, type_names())))
    return scanner_of_scheme(target) or next((each for each in candidates if each.recognises(target)), None)

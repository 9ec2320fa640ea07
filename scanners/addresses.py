"""Connection strings as settings. No message here may quote the string, which can hold a password."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from urllib.parse import unquote

from duckfed.errors import ConfigurationError
from duckfed.settings import check_names

_URL = re.compile(r"(?:jdbc:)?[\w+]+://(.*)", re.DOTALL | re.IGNORECASE)
_HOST = r"(?:\[[^\]]*\]|[^:/?@,\[\]]*)(?::\d*)?"
_LOCATION = re.compile(rf"(?P<hosts>{_HOST}(?:,{_HOST})*)(?:/(?P<database>[^?@]*))?(?:\?(?P<query>(?:[\w-]+=.*)?))?")
_PAIR = re.compile(
    r"""\s*(?P<key>[\w-]+)\s*=(?:
        \s*'(?P<single>(?:\\.|[^\\'])*)' | \s*"(?P<double>(?:\\.|[^\\"])*)"
        | (?=\s+[\w-]+\s*=) | \s*(?P<bare>(?!['"])(?:\\.|\S)*)
    )(?:\s+|$)""",
    re.VERBOSE | re.DOTALL,
)


def parse_target(target: str) -> dict[str, str]:
    """A URL or a `key=value` string. A URL's parts are named user, password, host, port and database."""
    target = target.strip()
    if url := _URL.fullmatch(target):
        return _parse_url(url[1])
    # DuckDB's extensions take their name as a prefix.
    return _parse_pairs(re.sub(r"^\w+:", "", target))


def _parse_url(rest: str) -> dict[str, str]:
    # People leave @, / and ? in passwords unescaped, so the user part ends where a valid location begins.
    for start in [0, *(at + 1 for at, character in enumerate(rest) if character == "@")]:
        if location := _LOCATION.fullmatch(rest, start):
            break
    else:
        raise ConfigurationError(
            "The URL is not of the form scheme://user:password@host:port/database?option=value. "
            "The port must be a number, and an @ in the database name is written %40"
        )
    user, _, password = rest[: max(start - 1, 0)].partition(":")
    addresses = [re.fullmatch(r"\[?(.*?)\]?(?::(\d*))?", host) for host in location["hosts"].split(",")]
    hosts, ports = zip(*((address[1], address[2] or "") for address in addresses if address), strict=True)
    settings = {
        "user": user,
        "password": password,
        "host": ",".join(hosts),
        "port": ",".join(ports) if any(ports) else "",
        "database": location["database"],
    }
    for pair in filter(None, (location["query"] or "").split("&")):
        key, _, value = pair.partition("=")
        settings[key] = value
    return {key: unquote(value) for key, value in settings.items() if value}


def _parse_pairs(text: str) -> dict[str, str]:
    settings = {}
    position = 0
    while position < len(text):
        pair = _PAIR.match(text, position)
        if pair is None:
            raise ConfigurationError(
                f"The connection string is neither a URL nor key=value pairs, from character {position + 1}. "
                "Put spaces between the pairs, and single quotes around a value that holds a space"
            )
        settings[pair["key"]] = re.sub(r"\\(.)", r"\1", pair["single"] or pair["double"] or pair["bare"] or "")
        position = pair.end()
    return settings


def merge(layers: Iterable[Mapping[str, str]], synonyms: Mapping[str, str], known: Iterable[str]) -> dict[str, str]:
    """The layers under one name for each setting, later ones winning."""
    merged = {}
    for layer in layers:
        for key, value in layer.items():
            name = key.lower().replace("-", "_")
            merged[synonyms.get(name, name)] = value
    check_names(merged, known, "connection option")
    return {name: value for name, value in merged.items() if value}

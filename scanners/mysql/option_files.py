"""The client groups of MySQL's option files. configparser cannot follow `!include` or their quoting rules."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from duckfed.errors import ConfigurationError

_USUAL_FILES = ("/etc/my.cnf", "/etc/mysql/my.cnf", "~/.my.cnf")
_CLIENT_GROUPS = ("client", "client-server", "client-mariadb")
_MAX_INCLUDE_DEPTH = 10
_OPTION = re.compile(
    r"""([\w-]+)\s*(?:=\s*(?:"((?:\\.|[^\\"])*)"|'((?:\\.|[^\\'])*)'|([^#]*?)))?\s*(?:#.*)?""",
)
_ESCAPES = {"b": "\b", "t": "\t", "n": "\n", "r": "\r", "s": " ", "\\": "\\", '"': '"', "'": "'"}


def read_option_files(path: str | None, group: str | None) -> dict[str, str]:
    """The options in `path`, or with none in the usual files. Those of `group` outrank the client groups'."""
    files = [Path(each).expanduser() for each in ([path] if path else _USUAL_FILES)]
    if path and not files[0].is_file():
        raise ConfigurationError(f"The option file {files[0]} does not exist")
    entries = [entry for file in files for entry in _entries(file, 0)]
    chosen = {name: value for found, name, value in entries if found == (group or "").lower()}
    if group and not chosen:
        raise ConfigurationError(f"No option file has options under [{group}]")
    return {name: value for found, name, value in entries if found in _CLIENT_GROUPS} | chosen


def _entries(file: Path, depth: int) -> Iterator[tuple[str, str, str]]:
    try:
        lines = file.read_text(encoding="utf-8-sig").splitlines()
    except (FileNotFoundError, PermissionError):
        return
    except UnicodeDecodeError:
        raise ConfigurationError(f"{file} is not UTF-8 text: save it as UTF-8") from None
    group = None
    for line in map(str.strip, lines):
        if heading := re.match(r"\[(.*?)\]", line):
            group = heading[1].strip().lower()
        elif (include := re.fullmatch(r"!include(dir)?\s+(.+)", line)) and depth < _MAX_INCLUDE_DEPTH:
            for included in sorted(Path(include[2]).glob("*.cnf")) if include[1] else [Path(include[2])]:
                yield from _entries(included, depth + 1)
        elif group and (option := _OPTION.fullmatch(line)):
            name = option[1].lower().replace("-", "_").removeprefix("loose_")
            value = next((each for each in option.groups()[1:] if each is not None), None)
            if value is not None:
                yield group, name, re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[0]), value)
            elif name.removeprefix("skip_").startswith("ssl"):
                yield group, name.removeprefix("skip_"), str(not name.startswith("skip_"))

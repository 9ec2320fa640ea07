"""Running a script one statement at a time, where it holds statements that concern sources."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeVar

import duckdb

from duckfed import plugins
from duckfed.errors import ConfigurationError
from duckfed.federation import Federation
from duckfed.reading.scope import Scope
from duckfed.reading.snapshot import Snapshots
from duckfed.sql import statements
from duckfed.sql.tokens import Token, split_script

T = TypeVar("T")

_BEGINS = ("BEGIN", "START")
_ENDS = ("COMMIT", "END", "ROLLBACK", "ABORT")
_KEYWORDS = (*_BEGINS, *_ENDS, "ATTACH", "DETACH")
# A cheap first look, since most queries hold none of these. A keyword must start the text or follow `;` or a comment.
_MAY_CONCERN_US = re.compile(rf"\bsecret\b|(?:^|;|\*/|--.*[\r\n])\s*(?:{'|'.join(_KEYWORDS)})\b", re.IGNORECASE)
#: Does nothing and returns no rows, so that our statements leave the same result behind as DuckDB's.
_NO_OPERATION = "DETACH DATABASE IF EXISTS __duckfed_nothing"


class Commands:
    def __init__(self, connection: duckdb.DuckDBPyConnection, federation: Federation, scope: Scope) -> None:
        self._connection = connection
        self._federation = federation
        self._scope = scope

    def run(self, script: str, run_earlier: Callable[[str], object], run_last: Callable[[str], T]) -> T:
        """Run our own statements here, and DuckDB's through the callbacks."""
        pieces = list(split_script(script)) if _MAY_CONCERN_US.search(script) else []
        if not any(_concerns_us(tokens) for _, tokens in pieces):
            return run_last(script)
        # Like DuckDB, run nothing if any statement is malformed.
        for text, tokens in pieces:
            if not _may_hold_a_password(tokens):
                self._connection.extract_statements(text)
        for text, tokens in pieces[:-1]:
            self._run_one(text, tokens, run_earlier)
        return self._run_one(*pieces[-1], run_last)

    def _run_one(self, text: str, tokens: Sequence[Token], run: Callable[[str], T]) -> T:
        keyword = tokens[0].word
        try:
            with _hiding_sql() if _may_hold_a_password(tokens) else contextlib.nullcontext():
                result = run(_NO_OPERATION if self._run_own(tokens) else text)
            if keyword in _BEGINS:
                self._scope.transaction = Snapshots()
            return result
        except duckdb.ParserException:
            keyword = ""
            raise
        finally:
            # A COMMIT that fails ends the transaction too.
            if keyword in _ENDS:
                self._scope.end_transaction()
            if keyword in _KEYWORDS and not self._scope.transaction and self._federation.source_names:
                self._federation.close_detached(self._connection)

    def _run_own(self, tokens: Sequence[Token]) -> bool:
        if tokens[0].word == "ATTACH":
            return self._attach(statements.parse_attach(tokens))
        if secret := statements.parse_create_secret(tokens):
            return self._create_secret(secret)
        name = statements.parse_drop_secret(tokens)
        return name is not None and self._federation.secrets.drop(name)

    def _attach(self, statement: statements.Attach) -> bool:
        target = str(statements.evaluate("The connection string", statement.target, self._connection))
        type_name = self._type_of(statement.options)
        scanner = plugins.scanner_for(target, type_name)
        if scanner:
            with self._scope.running(may_rescan=False):
                self._federation.attach(
                    self._connection,
                    scanner,
                    target,
                    statement.name,
                    self._evaluate(statement.options),
                    or_replace=statement.or_replace,
                    if_not_exists=statement.if_not_exists,
                )
        elif type_name and plugins.is_misspelled(str(type_name)):
            raise ConfigurationError(f"Unknown TYPE {type_name}. Sources are of type {', '.join(plugins.type_names())}")
        elif not type_name and re.search(r"(^|\s)(dbname|host|password|passwd)\s*=", target):
            # DuckDB would make a file of that name, password and all.
            raise ConfigurationError(
                "A key=value connection string needs its kind of database, such as (TYPE postgres)"
            )
        return scanner is not None

    def _create_secret(self, statement: statements.CreateSecret) -> bool:
        scanner = plugins.scanner_named(str(self._type_of(statement.options)))
        if scanner and statement.is_persistent:
            raise ConfigurationError(
                "duckfed stores no secrets. Put a temporary CREATE SECRET, with getenv('NAME') for the password, "
                "in a set-up file, and run that with connect(init='setup.sql')"
            )
        if scanner:
            self._federation.secrets.create(
                statement.name,
                scanner,
                self._evaluate(statement.options),
                or_replace=statement.or_replace,
                if_not_exists=statement.if_not_exists,
            )
        return scanner is not None

    def _type_of(self, options: Mapping[str, statements.Value]) -> object:
        return statements.evaluate("TYPE", options["type"], self._connection) if "type" in options else None

    def _evaluate(self, options: Mapping[str, statements.Value]) -> dict[str, object]:
        return {name: statements.evaluate(name.upper(), value, self._connection) for name, value in options.items()}


def _may_hold_a_password(tokens: Sequence[Token]) -> bool:
    words = [token.word for token in tokens[:5]]
    return words[0] == "ATTACH" or (words[0] in ("CREATE", "DROP") and "SECRET" in words)


def _concerns_us(tokens: Sequence[Token]) -> bool:
    return tokens[0].word in _KEYWORDS or _may_hold_a_password(tokens)


@contextlib.contextmanager
def _hiding_sql() -> Iterator[None]:
    """DuckDB's messages quote the statement."""
    try:
        yield
    except duckdb.Error as error:
        error.args = (re.sub(r"(?s)\s+LINE \d+:.*| at or near \"'.*", "", str(error)),)
        raise

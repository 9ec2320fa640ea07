"""The sources, secrets and query log of one DuckDB database, shared by all of its cursors."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Mapping
from typing import Any

import duckdb
from duckdb import DuckDBPyConnection

from duckfed import engine, plugins
from duckfed.catalog import Catalog, macros_sql
from duckfed.errors import ConfigurationError
from duckfed.names import fold
from duckfed.querylog import QueryLog
from duckfed.scanner import Scanner
from duckfed.secrets import Secrets
from duckfed.settings import split_options
from duckfed.source import Source
from duckfed.translate.dialect import quote_text

_HOME = "__duckfed"
_federations: weakref.WeakValueDictionary[str, Federation] = weakref.WeakValueDictionary()
_finding = threading.Lock()


class _Anchor(engine.ScanSource):
    """Owned by a hidden view, so that a federation lives exactly as long as its database."""

    def __init__(self, federation: Federation) -> None:
        super().__init__()
        self.federation = federation


class Federation:
    def __init__(self, connection: DuckDBPyConnection) -> None:
        self.secrets = Secrets()
        self._log = QueryLog()
        self._log_handle = engine.register(connection, self._log, "duckfed_queries")
        self._catalogs: list[Catalog] = []
        self._lock = threading.RLock()
        weakref.finalize(self, _close, self._catalogs)

    @staticmethod
    def of(connection: DuckDBPyConnection) -> Federation:
        """The federation of this connection's database, with its macros defined on the connection."""
        with _finding, connection.cursor() as cursor:
            cursor.execute(f"ATTACH IF NOT EXISTS ':memory:' AS {_HOME} (HIDDEN true, READ_WRITE)")
            try:
                federation = _federations[cursor.execute(f"FROM {_HOME}.federation").fetchall()[0][0]]
            except duckdb.CatalogException:
                federation = Federation(cursor)
                anchor = engine.register(cursor, _Anchor(federation), "duckfed")
                engine.create_owning_view(cursor, (_HOME, "main", "federation"), f"SELECT '{anchor.name}'", anchor)
                _federations[anchor.name] = federation
        federation.define_macros(connection)
        return federation

    def define_macros(self, connection: DuckDBPyConnection) -> None:
        connection.execute(macros_sql(self._log_handle.name))

    @property
    def source_names(self) -> list[str]:
        return [catalog.source.name for catalog in self._catalogs]

    def attach(
        self,
        connection: DuckDBPyConnection,
        scanner_type: type[Scanner[Any]],
        target: str,
        name: str | None,
        options: Mapping[str, object],
        *,
        or_replace: bool = False,
        if_not_exists: bool = False,
    ) -> None:
        of_scheme = plugins.scanner_of_scheme(target)
        if of_scheme not in (None, scanner_type) and of_scheme:
            raise ConfigurationError(f"This is a {of_scheme.type_name} URL, but TYPE is {scanner_type.type_name}")
        common, own = split_options(options, scanner_type.parameters())
        scanner = scanner_type(target, self.secrets.find(options.get("secret"), scanner_type), own)
        name = name or scanner.default_name
        if not name:
            raise ConfigurationError("This source needs a name: add AS and one of your choice")
        with connection.cursor() as cursor:
            # Scanners would ignore this setting.
            if cursor.execute("SELECT current_setting('enable_external_access')").fetchall() != [(True,)]:
                raise duckdb.PermissionException(f"Cannot attach {name}: enable_external_access is off")
            names = cursor.execute("SELECT database_name FROM duckdb_databases()").fetchall()
        if not or_replace and fold(name) in (fold(taken) for (taken,) in names):
            if if_not_exists:
                return
            raise duckdb.BinderException(f"A database named {quote_text(name)} already exists: use ATTACH OR REPLACE")
        catalog = Catalog(Source(name, scanner, common, self._log))
        with self._lock:
            try:
                catalog.attach(connection, or_replace=or_replace)
            except BaseException:
                catalog.source.close()
                raise
            self._catalogs.append(catalog)

    def close_detached(self, connection: DuckDBPyConnection) -> None:
        """Close the sources that DuckDB has let go of, by DETACH, ATTACH OR REPLACE or ROLLBACK."""
        with self._lock, connection.cursor() as cursor:
            paths = cursor.execute("SELECT path FROM duckdb_databases() WHERE path IS NOT NULL").fetchall()
            attached = {os.path.basename(path) for (path,) in paths}
            _close([catalog for catalog in self._catalogs if catalog.file_stem not in attached])
            self._catalogs[:] = [catalog for catalog in self._catalogs if catalog.file_stem in attached]


def _close(catalogs: list[Catalog]) -> None:
    for catalog in catalogs:
        catalog.source.close()

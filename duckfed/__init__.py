"""Query PostgreSQL, MySQL and SQLite together from DuckDB."""

from duckfed.connection import Connection, attach, connect, detach
from duckfed.errors import ConfigurationError, MisfitError, ReadOnlyError, SourceError, TableChangedError

__all__ = [
    "ConfigurationError",
    "Connection",
    "MisfitError",
    "ReadOnlyError",
    "SourceError",
    "TableChangedError",
    "attach",
    "connect",
    "detach",
]

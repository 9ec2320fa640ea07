"""DuckDB expressions as remote SQL with the same meaning, or the reason why not."""

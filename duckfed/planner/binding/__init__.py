"""From SQL text to a plan. DuckDB parses, and is the authority on every name and type."""

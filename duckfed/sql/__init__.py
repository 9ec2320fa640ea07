"""The statements that duckfed runs itself, or must know of, before DuckDB gets the rest."""

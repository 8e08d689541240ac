"""The service's own DuckDB file. All SQL for it is in this package."""

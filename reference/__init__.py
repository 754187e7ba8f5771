"""A small store for agent runs, on File, SQLite and PostgreSQL."""

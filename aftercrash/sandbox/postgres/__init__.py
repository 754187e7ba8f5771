"""A real PostgreSQL: its server, its rows and its wire."""

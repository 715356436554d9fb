"""The database of evidence and cases: SQLite by default, or PostgreSQL. It needs no torch."""

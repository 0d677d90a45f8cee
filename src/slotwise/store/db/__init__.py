"""Connections, transactions and the clock, alike on SQLite and PostgreSQL."""

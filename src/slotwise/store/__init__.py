"""The database: its tables, the lease, and the only SQL."""

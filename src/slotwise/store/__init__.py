"""Everything that is kept in the database. No other package holds SQL."""

"""The server's part in import, cutover and rollback."""

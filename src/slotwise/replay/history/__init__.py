"""Job histories, as admins export and save them. `reader.read_history` is the way in."""

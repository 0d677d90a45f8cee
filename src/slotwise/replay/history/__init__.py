"""Job histories, as admins export and save them. `reading.read_history` is the way in."""

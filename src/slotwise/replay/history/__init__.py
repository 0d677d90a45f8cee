"""Reads job histories in the forms that admins export. Start at `reader.read_history`."""

"""Backups: the file, the way into it and the way back."""

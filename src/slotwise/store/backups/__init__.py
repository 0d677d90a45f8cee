"""Backups: their file format, and how they are made, recorded and restored."""

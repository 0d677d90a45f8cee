"""Keeping an installation well: nodes, metrics, backups and the purge."""

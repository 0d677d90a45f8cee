"""The models of the top-level settings: access, notifications, nodes, backups and the purge."""

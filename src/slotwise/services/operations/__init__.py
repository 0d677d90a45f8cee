"""Operating an installation: controls, alerts, nodes, metrics, backups and the audit log."""

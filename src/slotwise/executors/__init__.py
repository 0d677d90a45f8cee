"""Executors start, follow and stop jobs. They know nothing of limits or order."""

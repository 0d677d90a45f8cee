"""Runs applications on a Spark standalone cluster, as an HTTP client of its masters."""

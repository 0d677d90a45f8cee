"""Runs and their output: saving, searching, statistics and purging."""

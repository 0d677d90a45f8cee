"""Finds what a change of the set-up would save, by replaying recent runs with and without it."""

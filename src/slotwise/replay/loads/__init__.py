"""Replays a history as if its tasks had run on loads."""

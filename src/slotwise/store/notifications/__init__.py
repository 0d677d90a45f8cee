"""Notices, digests and messages that wait to be sent."""

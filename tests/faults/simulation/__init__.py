"""Runs several nodes' real engine, store, lease, relay and message sender under seeded faults."""

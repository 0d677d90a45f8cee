"""The real engine, store, lease, relay and courier of several nodes, under seeded faults."""

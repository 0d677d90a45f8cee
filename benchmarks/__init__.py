"""`python -m benchmarks` measures Slotwise beside its peers; docs/performance.md says how."""

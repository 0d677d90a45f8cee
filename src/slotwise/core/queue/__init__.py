"""One environment's waiting runs, and the order in which they start."""

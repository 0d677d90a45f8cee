"""The leader's loop: one deterministic step, and the threads that feed it when live."""

"""The leader's loop: one deterministic step, and the threads that drive it in real time."""

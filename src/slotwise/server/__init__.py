"""One node as a process: its state folder, its wiring, its start and its stop."""

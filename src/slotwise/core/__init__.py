"""The scheduler's rules. They use no I/O, clock or randomness, so any driver can run them."""

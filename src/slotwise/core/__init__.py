"""The rules. No I/O, clock or randomness: events and the time go in, decisions come out."""

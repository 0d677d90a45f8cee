"""A job history, run through the live rules in virtual time."""

"""The forms that edit the set-up: one description each, shown and read by the same code."""

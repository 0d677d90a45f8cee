"""What a replay shows: figures, a page of them, and the replayed runs."""

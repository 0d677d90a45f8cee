"""One module for each measure. Its `measure` prints figures, and yields verdicts."""

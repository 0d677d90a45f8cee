"""The results of a replay: statistics, an HTML report, and the replayed runs as CSV."""

"""Whether content is up to date, and which refreshes nobody uses."""

"""The leader's periodic work beside scheduling. Each loop has its own thread."""

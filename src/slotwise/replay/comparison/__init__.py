"""Sets the days that Tableau ran beside what Slotwise would have done with the same work."""

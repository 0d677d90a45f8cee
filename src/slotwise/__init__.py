"""Slotwise holds the queue in front of Tableau's backgrounders, commands and Spark jobs."""

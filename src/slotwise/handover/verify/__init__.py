"""Tries on a real Tableau what Slotwise assumes of it, with a scratch data source and schedule."""

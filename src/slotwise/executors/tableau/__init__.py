"""Starts, follows and stops jobs on Tableau, through the client in `slotwise.tableau`."""

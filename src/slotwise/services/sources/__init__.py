"""What people see of sources: their state, the work that uses them, and the hosts in Tableau."""

"""What asks Tableau itself, through the leader's session."""

"""The services that call Tableau, through the leader's session."""

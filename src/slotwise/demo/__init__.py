"""A made-up estate on the Tableau stand-in, to look around in."""

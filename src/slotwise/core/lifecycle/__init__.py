"""What happens to a run, from its firing to its end."""

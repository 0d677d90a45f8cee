"""Whether data is up to date, and if not, why, and until when. Nothing here changes the board."""

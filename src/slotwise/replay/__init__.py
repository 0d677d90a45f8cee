"""The live rules in virtual time: replays of job histories, and the forecast."""

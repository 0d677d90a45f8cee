"""The data that the rules work on: definitions, runs, jobs, notices and stored state."""

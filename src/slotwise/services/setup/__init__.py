"""Reading and editing the set-up: whole files, single documents, tasks and schedules."""

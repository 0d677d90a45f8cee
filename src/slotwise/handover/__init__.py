"""Taking work over from Tableau's own schedules, and giving it back."""

"""Users, API clients, sessions and sign-in tries."""

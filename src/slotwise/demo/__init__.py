"""The demo: a real server with made-up sites and tasks, on the Tableau stand-in."""

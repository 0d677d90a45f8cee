"""The web pages. They are rendered on the server, from the same services as the API."""

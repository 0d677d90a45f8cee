"""The REST API. Each route parses, calls a service and returns its view."""

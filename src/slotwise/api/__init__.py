"""The REST API. Each route parses its input, calls a service and returns the service's view."""

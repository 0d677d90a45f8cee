"""What the API and the pages share: route arguments, request bodies and error statuses."""

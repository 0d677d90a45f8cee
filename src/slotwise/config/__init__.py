"""The set-up file: its schema, its errors, and the documents that the database keeps of it."""

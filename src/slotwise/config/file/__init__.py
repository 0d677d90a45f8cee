"""The set-up as a YAML file: parsing it, reading it into documents, export, and its JSON Schema."""

"""The building blocks of the models: their base class, and the parsers of single values."""

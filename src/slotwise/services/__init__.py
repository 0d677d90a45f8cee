"""Everything that a user can do, written once for both the API and the pages.

Each function takes the `Backend` and a `Caller`, asks `access` whether that caller is allowed, and
returns view models or raises a refusal.
"""

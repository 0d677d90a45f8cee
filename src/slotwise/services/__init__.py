"""What a user can do, once for the API and the pages.

Each function takes the `Backend` and a `Caller`, asks `access` whether that caller may, and
returns view models or raises a refusal.
"""

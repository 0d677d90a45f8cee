"""Reporting loads, and seeing them."""

"""Merges a file into the stored set-up, so that neither undoes the other's edits.

The merge is three-way, key by key: what a file last said, what it says now, and what is stored.
"""

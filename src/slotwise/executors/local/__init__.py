"""Runs commands on this node.

`executor`, `launch`, `folders` and `client` run in the server. The other modules are the keeper,
a process that outlives the server. To stay small, they import only `core.model.output` and the
standard library, and not `dataclasses`.
"""

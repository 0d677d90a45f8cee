"""Commands on this node.

`executor` and `link` run in the server. The other modules make up the keeper, a process that
outlives the server; to stay small, they import only the standard library, and not `dataclasses`.
"""

"""Runs commands on this node.

`executor`, `launch`, `folders`, `loads` and `client` run in the server, and `dbt_reader` in a
process of its own. The other modules are the keeper, a process that outlives the server. To stay
small, they import only `core.model.output` and the standard library, and not `dataclasses`.
"""

"""Small, made-up versions of the files that dbt writes."""

import json
import uuid


def node(id_, *parents, materialized="table", **fields):
    name = id_.split(".")[-1]
    return {
        "unique_id": id_,
        "name": name,
        "database": "db",
        "schema": "s",
        "config": {"materialized": materialized},
        "depends_on": {"nodes": list(parents)},
    } | fields


def write_target(folder, nodes, statuses, invocation=None, **args):
    """`statuses` has, by unique id, a result's status or all its fields."""
    manifest = {"nodes": {}, "sources": {}}
    for it in nodes:
        part = "sources" if it["unique_id"].startswith("source.") else "nodes"
        manifest[part][it["unique_id"]] = it
    results = {
        "metadata": {"invocation_id": invocation or str(uuid.uuid4())},
        "args": {"which": "build"} | args,
        "results": [
            {"unique_id": id_} | (it if isinstance(it, dict) else {"status": it})
            for id_, it in statuses.items()
        ],
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "manifest.json").write_text(json.dumps(manifest))
    (folder / "run_results.json").write_text(json.dumps(results))
    return folder


def summary(report):
    """Each load as its table's last name and its outcome, with a `!` if it failed a test."""
    return sorted(
        f"{it.table.rpartition('.')[2]} {it.outcome}{'!' if it.failed_tests else ''}"
        for it in report.loads
    )

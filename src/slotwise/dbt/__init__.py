"""Reads which tables dbt has loaded, from the files that it leaves in its target folder."""

from pathlib import Path

from slotwise.core.model.loads import Report
from slotwise.dbt.artifacts import DbtError, read_manifest, read_results, target_in
from slotwise.dbt.loads import report_of

__all__ = ["DbtError", "read_report"]


def read_report(folder: Path, source: str) -> Report:
    """The loads of dbt's last invocation. `folder` is a target folder, or a project's folder."""
    target = target_in(folder)
    return report_of([read_results(target)], read_manifest(target), source)

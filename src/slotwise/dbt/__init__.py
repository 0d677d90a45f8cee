"""Reads which tables dbt has loaded, from the files that it leaves in its target folder."""

from pathlib import Path

from slotwise.core.model.loads import Outcome, Report
from slotwise.dbt.artifacts import DbtError, read_manifest, read_results, target_in
from slotwise.dbt.loads import report_of

__all__ = ["DbtError", "read_report", "warning_about"]


def read_report(folder: Path, source: str) -> Report:
    """The loads of dbt's last invocation. `folder` is a target folder, or a project's folder."""
    target = target_in(folder)
    return report_of([read_results(target)], read_manifest(target), source)


def warning_about(report: Report) -> str | None:
    """What to tell someone whose report may lack the loads that they meant it to have."""
    if any(load.outcome is not Outcome.TESTED for load in report.loads):
        return None
    return (
        "dbt's last call built no table, and each call replaces the results of the one before. "
        "If an earlier call built tables, report straight after it, or they are not refreshed."
    )

"""The filters that `runs`, `cancel` and `retry` share."""

from typing import Annotated

import typer

from slotwise.cli.client import Json

Name = Annotated[str | None, typer.Option(help="site/task; * and ? match.")]
Search = Annotated[
    str | None, typer.Option(help="Words in the name or the content, or a run's number.")
]
Statuses = Annotated[list[str] | None, typer.Option(help="Such as failed, or queued,running.")]
Reasons = Annotated[list[str] | None, typer.Option(help="Such as source_down, or error,timeout.")]
Kind = Annotated[str | None, typer.Option(help="Such as extract, command or chain.")]
Source = Annotated[
    str | None, typer.Option(metavar="NAME", help="Only the tasks that use this source now.")
]


def to_query(
    site: str | None,
    name: str | None,
    search: str | None,
    statuses: list[str] | None,
    reasons: list[str] | None,
    kind: str | None,
    environment: str | None,
    source: str | None,
    since: str | None,
) -> dict[str, Json]:
    """The filters that were given, under the API's names."""
    query = {
        "site": site,
        "name": name,
        "search": search,
        "status": _words(statuses),
        "reason": _words(reasons),
        "kind": kind,
        "environment": environment,
        "source": source,
        "since": since,
    }
    return {key: value for key, value in query.items() if value is not None}


def _words(typed: list[str] | None) -> list[str] | None:
    return [word.strip().lower() for each in typed or () for word in each.split(",")] or None

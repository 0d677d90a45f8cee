"""The calls that read a site's background jobs."""

from collections.abc import Iterator
from urllib.parse import quote

from slotwise.tableau import wire
from slotwise.tableau.site import Request, SiteClient

NOT_QUERYABLE = 400031  # the job has been cleaned up, or is of a type that only the list shows


def list_jobs(site: SiteClient, *conditions: str) -> Iterator[wire.Job]:
    return site.rows("list jobs", "/jobs", wire.read_jobs, {"filter": ",".join(conditions)})


def first_page_of_jobs(site: SiteClient, size: int, *conditions: str) -> wire.JobPage:
    query = {"filter": ",".join(conditions), "pageSize": str(size)}
    return site.call(Request("list jobs", "GET", "/jobs", wire.read_job_page, query))


def query_job(site: SiteClient, id: str) -> wire.Job:
    return site.get("show a job", f"/jobs/{quote(id, safe='')}", wire.read_job)


def check_can_list_jobs(site: SiteClient) -> None:
    """Raises `Rejected` unless the user is an administrator of the site."""
    site.call(Request("list jobs", "GET", "/jobs", wire.read_jobs, {"pageSize": "1"}))

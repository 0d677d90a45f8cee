"""The checks that only read."""

import contextlib
import uuid
from collections.abc import Callable
from xml.etree.ElementTree import Element

from slotwise.config.environments.tableau import Password, Token
from slotwise.core.model.clock import MINUTE, Instant
from slotwise.core.model.setup import Kind
from slotwise.handover.deployment import TableauDeployment
from slotwise.handover.verify.report import Notes, NotTried, describe_error, describe_skew
from slotwise.handover.verify.scratch import STAMP_SLACK_S, Scratch
from slotwise.tableau import metadata, scheduled_work, wire
from slotwise.tableau.connections import query_hosts
from slotwise.tableau.content import query_content
from slotwise.tableau.errors import OutOfScope, Rejected, TableauRefused
from slotwise.tableau.jobs import NOT_QUERYABLE, first_page_of_jobs, query_job
from slotwise.tableau.lineage import NOT_INDEXED, problems_of
from slotwise.tableau.listing import list_active_sites
from slotwise.tableau.relay import SessionInfo
from slotwise.tableau.versions import VERSION_REQUEST

_OTHER_WORK = {
    Kind.FLOW: "a flow task",
    Kind.CHAIN: "a linked task",
    Kind.SUBSCRIPTION: "a subscription",
}
_NOT_OFFERED = (403000, 404001, 404003)  # turned off for the site, or unknown to this version
_JOB_ROWS = 100


def note_server(deployment: TableauDeployment, scratch: Scratch, notes: Notes) -> None:
    credentials = deployment.spec.credentials(scratch.plan.site)
    kinds = {Token: "token", Password: "password"}
    notes.facts["credentials"] = kinds.get(type(credentials), "connected app")
    notes.facts["REST API"] = wire.format_version(scratch.site.call(VERSION_REQUEST))


def note_date_header(ahead_s: float, notes: Notes) -> None:
    """A proxy may set the header, so it is no proof of Tableau's own clock."""
    notes.facts["the Date header"] = describe_skew(ahead_s)


def check_content_by_id(scratch: Scratch, notes: Notes) -> None:
    try:
        content = query_content(scratch.site, "datasource", scratch.plan.content_id)
    except Rejected as error:
        notes.judge("content-by-id", False, describe_error(error))
    else:
        notes.judge("content-by-id", content.id == scratch.plan.content_id)


def check_connections(scratch: Scratch, notes: Notes) -> None:
    try:
        hosts = query_hosts(scratch.site, "datasource", scratch.plan.content_id)
    except Rejected as error:
        notes.judge("connections", False, describe_error(error))
    else:
        notes.judge("connections", True, f"Hosts that they name: {len(hosts):,}.")


def check_metadata(scratch: Scratch, notes: Notes) -> None:
    """The queries for workbooks and flows find nothing, but Tableau checks their fields."""
    api, id = metadata.Metadata(scratch.site), scratch.plan.content_id
    try:
        answers = {type: api.describe(type, [id])[id] for type in metadata.TYPES}
    except metadata.MetadataRefused as refusal:
        notes.judge("metadata", False, str(refusal))
        raise NotTried("The Metadata API did not answer.") from None
    notes.judge(
        "metadata-fields", all(metadata.OLD_SCHEMA not in it.codes for it in answers.values())
    )
    found = answers["datasource"]
    problems = problems_of(found.codes - {metadata.OLD_SCHEMA})
    if problems or found.row is None:
        notes.judge("metadata", False, [*problems, NOT_INDEXED][0])
    else:
        tables = found.row.get("upstreamTables") or ()
        notes.judge("metadata", True, f"Tables that it names: {len(tables):,}.")


def check_missing_content(scratch: Scratch, notes: Notes) -> None:
    code = _code_for_made_up_id(lambda id: query_content(scratch.site, "datasource", id))
    notes.judge("missing-content", code // 1000 == 404, _describe_code(code))


def check_missing_job(scratch: Scratch, notes: Notes) -> None:
    code = _code_for_made_up_id(lambda id: query_job(scratch.site, id))
    notes.judge("missing-job", code // 1000 == 404 or code == NOT_QUERYABLE, _describe_code(code))


def check_missing_task(scratch: Scratch, notes: Notes) -> None:
    """Ask in the way that sync does. A kind of work that the site does not offer is passed over."""
    site = scratch.site
    code = _code_for_made_up_id(
        lambda id: site.get("read a refresh task", f"/tasks/extractRefreshes/{id}", repr)
    )
    holds, seen = code // 1000 == 404 and code not in _NOT_OFFERED, [_describe_code(code)]
    for kind, noun in _OTHER_WORK.items():
        try:
            holds &= scheduled_work.query_work(site, kind, str(uuid.uuid4())) is None
        except Rejected as error:
            if isinstance(error, OutOfScope) or error.code in _NOT_OFFERED:
                seen.append(f"It could not be tried for {noun} (error {error.code:d}).")
            else:
                holds = False
                seen.append(f"For {noun} it is {error.code:d}.")
    notes.judge("missing-task", holds, " ".join(seen))


def check_whole_lists(scratch: Scratch, notes: Notes) -> None:
    totals = []

    def read(root: Element) -> list[wire.Content]:
        totals.append(scheduled_work.read_total(root))
        return wire.read_contents("datasource", root)

    rows = list(scratch.site.rows("list data sources", "/datasources", read))
    missing = totals[-1] - len(rows)
    seen = f"Rows missing from the list of data sources: {missing:,}." if missing > 0 else ""
    notes.judge("whole-lists", missing <= 0, seen)


def check_ended_filter(scratch: Scratch, notes: Notes) -> None:
    """Ask, as the record does, for the minute in which a job ended and for one on each side."""
    rows = first_page_of_jobs(scratch.site, _JOB_ROWS, "status:eq:Success").rows
    if not (ends := [(row.ended_at, row.id) for row in rows if row.ended_at is not None]):
        raise NotTried("The site's job list shows no job that has succeeded.")
    ended_at, id = max(ends)
    middles = ended_at - MINUTE, ended_at, ended_at + MINUTE
    try:
        pages = {middle: _ended_around(scratch, middle) for middle in middles}
    except Rejected as error:
        notes.judge("ended-filter", False, describe_error(error))
        return
    offsets_s = (abs((row.ended_at or at) - at) for at, page in pages.items() for row in page.rows)
    page = pages[ended_at]
    if max(offsets_s, default=0.0) > MINUTE / 2 + STAMP_SLACK_S:
        notes.judge("ended-filter", False, "The list has jobs that ended at other times.")
    elif any(row.id == id for row in page.rows):
        notes.judge("ended-filter", True)
    elif len(page.rows) < page.total:
        raise NotTried("Tableau counted more jobs than it listed.")
    else:
        notes.judge("ended-filter", False, "The list leaves out a job that ended at that time.")


def check_switch_site(
    deployment: TableauDeployment,
    session_info: Callable[[], SessionInfo],
    scratch: Scratch,
    notes: Notes,
) -> None:
    """Have the leader's session go to another site and back, and ask it how it did that."""
    spec, names = deployment.spec, list(deployment.known_sites)
    if not isinstance(token := spec.credentials(scratch.plan.site), Token):
        raise NotTried("Slotwise does not sign in with a token here.")
    with contextlib.suppress(TableauRefused):  # only a server administrator may list them
        names += filter(None, map(deployment.name_of, list_active_sites(scratch.site)))
    here = scratch.site.content_url.lower()
    for name in names:
        if spec.content_url(name).lower() != here and spec.credentials(name) == token:
            deployment.site(name).call(VERSION_REQUEST)
            if (has_switched := session_info().has_switched) is None:
                raise NotTried("The leader did not say whether it switched sites.")
            notes.judge("switch-site", has_switched)
            return
    raise NotTried("The token has no second site that Slotwise knows of.")


def _ended_around(scratch: Scratch, stamp: Instant) -> wire.JobPage:
    first, last = (wire.format_time(stamp + by_s) for by_s in (-MINUTE / 2, MINUTE / 2))
    span = f"completedAt:gte:{first}", f"completedAt:lte:{last}"
    return first_page_of_jobs(scratch.site, _JOB_ROWS, *span)


def _code_for_made_up_id(read: Callable[[str], object]) -> int:
    """The error's code, or 0 if there is no error."""
    try:
        read(str(uuid.uuid4()))
    except OutOfScope:
        raise
    except Rejected as error:
        return error.code
    return 0


def _describe_code(code: int) -> str:
    return f"The error is {code:d}." if code else "Tableau gave no error."

"""The checks that only read."""

import contextlib
import uuid
from collections.abc import Callable
from xml.etree.ElementTree import Element

from slotwise.config.environments.tableau import Password, Token
from slotwise.core.model.clock import format_duration
from slotwise.core.model.setup import Kind
from slotwise.handover.deployment import TableauDeployment
from slotwise.handover.verify.report import Notes, NotTried, describe_error
from slotwise.handover.verify.scratch import Scratch
from slotwise.tableau import scheduled_work, wire
from slotwise.tableau.content import query_content
from slotwise.tableau.doctor import NOTABLE_SKEW_S
from slotwise.tableau.errors import OutOfScope, Rejected, TableauRefused
from slotwise.tableau.jobs import NOT_QUERYABLE, query_job
from slotwise.tableau.listing import list_active_sites
from slotwise.tableau.relay import SessionInfo
from slotwise.tableau.versions import VERSION_REQUEST

_OTHER_WORK = {
    Kind.FLOW: "a flow task",
    Kind.CHAIN: "a linked task",
    Kind.SUBSCRIPTION: "a subscription",
}
_NOT_OFFERED = (403000, 404001, 404003)  # turned off for the site, or unknown to this version


def note_server(deployment: TableauDeployment, scratch: Scratch, notes: Notes) -> None:
    credentials = deployment.spec.credentials(scratch.plan.site)
    kinds = {Token: "token", Password: "password"}
    notes.facts["credentials"] = kinds.get(type(credentials), "connected app")
    notes.facts["REST API"] = wire.format_version(scratch.site.call(VERSION_REQUEST))


def check_clock(ahead_s: float, notes: Notes) -> None:
    way = "ahead" if ahead_s > 0 else "behind"
    seen = f"It is {format_duration(abs(ahead_s))} {way}." if abs(ahead_s) >= 2 else ""
    notes.judge("clock", abs(ahead_s) < NOTABLE_SKEW_S, seen)


def check_content_by_id(scratch: Scratch, notes: Notes) -> None:
    try:
        content = query_content(scratch.site, "datasource", scratch.plan.content_id)
    except Rejected as error:
        notes.judge("content-by-id", False, describe_error(error))
    else:
        notes.judge("content-by-id", content.id == scratch.plan.content_id)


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

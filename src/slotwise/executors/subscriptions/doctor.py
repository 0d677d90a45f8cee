"""Whether a site's subscriptions can be sent.

It does not sign in to render, since with a token that would end the session of a mailing.
"""

from collections.abc import Iterator, Sequence

from slotwise.config import rendering
from slotwise.config.tableau import TableauEnvironment
from slotwise.config.work import Subscription
from slotwise.executors.protocol import ExecutorError
from slotwise.executors.tableau import timetable
from slotwise.executors.tableau.doctor import Finding, Verdict
from slotwise.executors.tableau.session import SiteCalls
from slotwise.executors.tableau.signing import signer_for

_CHECK = "rendering"


def examine_rendering(
    spec: TableauEnvironment,
    name: str,
    site: SiteCalls,
    ours: Sequence[Subscription],
    *,
    has_mail: bool,
) -> Iterator[Finding]:
    """Says nothing of a site that has no subscriptions, here or in Tableau."""
    if not ours and not _has_its_own(site):
        return
    verdict = Verdict.PROBLEM if ours else Verdict.WARNING
    personal = not ours or any(each.is_personal for each in ours)
    if found := rendering.obstacle(spec, name, personal=personal):
        detail = f"Subscriptions cannot be imported or sent: {found.cause}."
        yield Finding(_CHECK, verdict, detail, found.mend)
    elif credentials := rendering.credentials(spec, name):
        detail = f"Subscriptions are rendered with {signer_for(credentials)}, which is not tried."
        yield Finding(_CHECK, Verdict.WARNING, detail, "Run one that goes to someone else.")
    if not has_mail:
        detail = "No mail server is set up, so no subscription can be sent."
        yield Finding(_CHECK, verdict, detail, "Add `notifications.mail`.")


def _has_its_own(site: SiteCalls) -> bool:
    rows = site.rows("list subscriptions", "/subscriptions", timetable.read_subscriptions, None, 1)
    try:
        return next(rows, None) is not None
    except ExecutorError:  # they are turned off, or the sign-in has been reported already
        return False

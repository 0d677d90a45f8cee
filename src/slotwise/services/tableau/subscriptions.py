"""Whether a member may subscribe people to a view or a workbook."""

from slotwise.config.errors import quoted
from slotwise.config.work import Subscription
from slotwise.core.refusals import NotFound, Unavailable
from slotwise.executors.protocol import ExecutorError, Refused
from slotwise.executors.subscriptions.views import find_view
from slotwise.executors.tableau.content import Target
from slotwise.services.access import Caller, Forbidden
from slotwise.services.backend import Backend
from slotwise.services.tableau import content
from slotwise.services.tableau.consulting import tableau_site


def require_own_workbook(
    backend: Backend, caller: Caller, environment: str, site: str, subscription: Subscription
) -> None:
    """A view of someone else's workbook gets the very answer of one that does not exist."""
    if subscription.view is None:
        target = Target("workbook", str(subscription.workbook))
        content.find_content(backend, caller, environment, site, target)
        return
    calls = tableau_site(backend, caller, environment, site)
    try:
        target = Target("workbook", find_view(calls, subscription.view).workbook_id)
        content.find_content(backend, caller, environment, site, target)
    except (Refused, NotFound, Forbidden):
        raise NotFound(
            f"Slotwise knows of no view {quoted(subscription.view)} in a workbook that you own in "
            f"Tableau. Check the path, and that you signed in with your Tableau account."
        ) from None
    except ExecutorError:
        raise Unavailable("Tableau could not be asked just now.") from None

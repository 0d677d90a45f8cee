"""Reading sites and their users."""

from functools import partial
from xml.etree.ElementTree import Element

from slotwise.standin.api.calls import ApiCall, Route
from slotwise.standin.api.lists import FilterField, paged, select
from slotwise.standin.estate import Site, User
from slotwise.standin.wire import ApiError, ApiReply, respond, tag


def list_sites(call: ApiCall) -> ApiReply:
    user = call.session.user
    if call.switches.cloud or not user.server_admin:
        raise ApiError(403069 if call.switches.cloud else 403004, "Sites cannot be listed.")
    return paged(call, "sites", list(call.state.sites.values()), _site)


def query_site(call: ApiCall) -> ApiReply:
    call.require_admin("read a site's settings")
    return respond(_site(call.site))


def list_users(call: ApiCall) -> ApiReply:
    call.require_admin("list users")
    fields: dict[str, FilterField[User]] = {
        "name": FilterField(lambda user: user.name),
        "siteRole": FilterField(lambda user: user.role_on(call.site)),
    }
    return paged(call, "users", select(call, _members(call), fields), partial(_user, call))


def query_user(call: ApiCall) -> ApiReply:
    user = next((each for each in _members(call) if each.id == call.path["id"]), None)
    if user is None:
        raise ApiError(404002, f"The user '{call.path['id']}' could not be found.")
    if not call.by_admin and user is not call.session.user:
        raise ApiError(403133, "Only administrators may read other users.")
    return respond(_user(call, user))


def _members(call: ApiCall) -> list[User]:
    return [user for user in call.state.users if user.belongs_to(call.site)]


def _user(call: ApiCall, user: User) -> Element:
    role = user.role_on(call.site)
    return tag(
        "user", id=user.id, name=user.name, fullName=user.full_name, email=user.email, siteRole=role
    )


def _site(site: Site) -> Element:
    return tag(
        "site",
        id=site.id,
        name=site.content_url or "Default",
        contentUrl=site.content_url,
        state="Active" if site.active else "Suspended",
        runNowEnabled=site.run_now_enabled,
        schedulingFlowsEnabled=site.flows_enabled,
        autoSuspendRefreshEnabled=site.auto_suspend_refresh,
        autoSuspendRefreshInactivityWindow=site.auto_suspend_days,
    )


ROUTES = [
    Route("list_sites", "GET", "/sites", (2, 0), list_sites, "sites:read"),
    Route("query_site", "GET", "/sites/{site}", (2, 0), query_site, "sites:read"),
    Route("list_users", "GET", "/sites/{site}/users", (2, 0), list_users, "users:read"),
    Route("query_user", "GET", "/sites/{site}/users/{id}", (2, 0), query_user, "users:read"),
]

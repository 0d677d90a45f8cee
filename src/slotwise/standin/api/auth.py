"""Reading the server's version, signing in and out, and switching sites."""

from xml.etree.ElementTree import Element

from slotwise.standin.api.calls import ApiCall, Route
from slotwise.standin.api.jwt import read_jwt
from slotwise.standin.estate import Site, Token, User
from slotwise.standin.state import Session
from slotwise.standin.wire import ApiError, ApiReply, respond, tag


def server_info(call: ApiCall) -> ApiReply:
    product = tag("productVersion", "stand-in", build="0")
    version = tag("restApiVersion", "{}.{}".format(*call.switches.api_version))
    return respond(tag("serverInfo", product, version))


def sign_in(call: ApiCall) -> ApiReply:
    credentials = call.body.find("{*}credentials")
    if credentials is None:
        raise ApiError(call.switches.empty_sign_in_code, "The sign-in request is empty.")
    user, token, scopes = _identify(call, credentials)
    site = _site_named_in(credentials, call)
    if (other := credentials.find("{*}user")) is not None:
        user = _impersonated(call, user, token, other.get("id"))
    # A wrong secret and a wrong site look alike.
    if user is None or site is None or not _may_enter(user, site):
        raise ApiError(401001, "Error signing in to Tableau Server")
    return _open_session(call, Session(user, site, call.request.at, token, scopes))


def check_scope(call: ApiCall, route: Route) -> None:
    """Refuse a connected app that lacks the route's scope, with the code of an ended session."""
    if route.name in ("server_info", "sign_in", "sign_out") or call.session.scopes is None:
        return
    too_old = (
        route.scope == "jobs:read" and call.switches.api_version < call.switches.job_scope_from
    )
    is_usage = route.name in ("usage_stats", "list_alerts") and call.switches.usage_has_scope
    scope = "content:read" if is_usage else route.scope
    if too_old or f"tableau:{scope}" not in call.session.scopes:
        raise ApiError(401002, "Invalid authentication credentials were provided.")


def switch_site(call: ApiCall) -> ApiReply:
    session = call.session
    if call.switches.cloud or not call.switches.switch_site:
        raise ApiError(403000, "Switching sites is not available.")
    site = _site_named_in(call.body, call)
    if site is None or not _may_enter(session.user, site):
        raise ApiError(call.switches.switch_refused_code, "The site cannot be switched to.")
    if site is session.site:
        raise ApiError(403070, "The session is already on that site.")
    del call.state.sessions[session.key]
    return _open_session(call, Session(session.user, site, call.request.at, session.token))


def sign_out(call: ApiCall) -> ApiReply:
    del call.state.sessions[call.session.key]
    return ApiReply(204)


def _site_named_in(parent: Element, call: ApiCall) -> Site | None:
    site = parent.find("{*}site")
    return call.state.sites.get("" if site is None else site.get("contentUrl", "").lower())


def _may_enter(user: User, site: Site) -> bool:
    return site.active and user.role_on(site) not in (None, "Unlicensed")


def _identify(
    call: ApiCall, credentials: Element
) -> tuple[User | None, Token | None, frozenset[str] | None]:
    users = {user.name.lower(): user for user in call.state.users}
    if text := credentials.get("jwt"):
        name, scopes = read_jwt(call, text)
        return users.get(name.lower()), None, scopes
    if password := credentials.get("password"):
        user = users.get(credentials.get("name", "").lower())
        return (user if user and user.password == password else None), None, None
    given = credentials.get("personalAccessTokenName"), credentials.get("personalAccessTokenSecret")
    token = next((each for each in call.state.tokens if (each.name, each.secret) == given), None)
    return token.user if token else None, token, None


def _impersonated(
    call: ApiCall, by: User | None, token: Token | None, id: str | None
) -> User | None:
    allowed = not call.switches.cloud and (token is None or call.switches.token_impersonation)
    if by is None or not by.server_admin or not allowed:
        return None
    return next((user for user in call.state.users if user.id == id), None)


def _open_session(call: ApiCall, session: Session) -> ApiReply:
    for old in list(call.state.sessions.values()):
        same_token = session.token is not None and old.token is session.token
        if same_token or (call.switches.one_session_per_user and old.user is session.user):
            del call.state.sessions[old.key]
    call.state.sessions[session.key] = session
    where = tag("site", id=session.site.id, contentUrl=session.site.content_url)
    return respond(tag("credentials", where, tag("user", id=session.user.id), token=session.key))


ROUTES = [
    Route("server_info", "GET", "/server[iI]nfo", (2, 4), server_info),
    Route("sign_in", "POST", "/auth/signin", (2, 0), sign_in),
    Route("switch_site", "POST", "/auth/switchSite", (2, 6), switch_site),
    Route("sign_out", "POST", "/auth/signout", (2, 0), sign_out),
]

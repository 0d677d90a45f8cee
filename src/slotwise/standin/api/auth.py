"""Versions and sessions."""

from xml.etree.ElementTree import Element

from slotwise.standin.api.calls import Call, Route
from slotwise.standin.estate import Site, Token
from slotwise.standin.state import Session
from slotwise.standin.wire import ApiError, Reply, respond, tag


def server_info(call: Call) -> Reply:
    product = tag("productVersion", "stand-in", build="0")
    version = tag("restApiVersion", "{}.{}".format(*call.switches.api_version))
    return respond(tag("serverInfo", product, version))


def sign_in(call: Call) -> Reply:
    credentials = call.body.find("{*}credentials")
    if credentials is None:
        raise ApiError(call.switches.empty_sign_in_code, "The sign-in request is empty.")
    given = credentials.get("personalAccessTokenName"), credentials.get("personalAccessTokenSecret")
    token = next((each for each in call.state.tokens if (each.name, each.secret) == given), None)
    site = _site_named_in(credentials, call)
    # A wrong secret and a wrong site look alike.
    if token is None or site is None or not token.user.belongs_to(site):
        raise ApiError(401001, "Error signing in to Tableau Server")
    return _open_session(call, token, site)


def switch_site(call: Call) -> Reply:
    session = call.session
    if not call.switches.switch_site:
        raise ApiError(403000, "Switching sites is not available.")
    site = _site_named_in(call.body, call)
    if site is None or not session.user.belongs_to(site):
        raise ApiError(call.switches.switch_refused_code, "The site cannot be switched to.")
    if site is session.site:
        raise ApiError(403070, "The session is already on that site.")
    return _open_session(call, session.token, site)


def sign_out(call: Call) -> Reply:
    del call.state.sessions[call.session.key]
    return Reply(204)


def _site_named_in(parent: Element, call: Call) -> Site | None:
    site = parent.find("{*}site")
    return call.state.sites.get("" if site is None else site.get("contentUrl", "").lower())


def _open_session(call: Call, token: Token, site: Site) -> Reply:
    for old in list(call.state.sessions.values()):
        if old.token is token or (call.switches.one_session_per_user and old.user is token.user):
            del call.state.sessions[old.key]
    session = Session(token, site, call.request.at)
    call.state.sessions[session.key] = session
    where = tag("site", id=site.id, contentUrl=site.content_url)
    return respond(tag("credentials", where, tag("user", id=token.user.id), token=session.key))


ROUTES = [
    Route("server_info", "GET", "/server[iI]nfo", (2, 4), server_info),
    Route("sign_in", "POST", "/auth/signin", (2, 0), sign_in),
    Route("switch_site", "POST", "/auth/switchSite", (2, 6), switch_site),
    Route("sign_out", "POST", "/auth/signout", (2, 0), sign_out),
]

"""Checking what a connected app has signed."""

import jwt

from slotwise.standin.api.calls import ApiCall
from slotwise.standin.wire import ApiError

_LONGEST_LIFE_S = 600


def read_jwt(call: ApiCall, text: str) -> tuple[str, frozenset[str]]:
    """Verify a connected app's JWT, and return the user's name and the scopes granted."""
    refusal = ApiError(401001, "Error signing in to Tableau Server")
    apps = {(app.client_id, app.secret_id): app for app in call.state.connected_apps}
    try:
        header = jwt.get_unverified_header(text)
        app = apps[header["iss"], header["kid"]]
        claims = jwt.decode(
            text,
            app.secret,
            algorithms=["HS256"],
            audience="tableau",
            issuer=app.client_id,
            options={"require": ["exp", "jti", "sub", "scp"], "verify_exp": False},
        )
    except (jwt.InvalidTokenError, KeyError):
        raise refusal from None
    life_s = claims["exp"] - call.request.at - call.switches.clock_skew_s
    if not 0 < life_s <= _LONGEST_LIFE_S or claims["jti"] in app.used_jwt_ids:
        raise refusal
    app.used_jwt_ids.add(claims["jti"])
    return claims["sub"], frozenset(claims["scp"]) - app.withheld_scopes

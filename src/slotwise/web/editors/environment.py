"""The form of an environment. Its limits have a page of their own."""

from collections.abc import Iterator
from dataclasses import dataclass

from slotwise.config.keys import Body
from slotwise.core.setup import Policy
from slotwise.web.editors.fields import Choice, Field, Flag, Naming, Secret, Typed, Variant
from slotwise.web.editors.form import Form, Group

TITLES = {"tableau": "Tableau", "local": "Local commands"}

_QUEUE = Group(
    "Queue",
    (
        Field("slots", "Slots", required=True, hint="How many jobs run at once."),
        Choice("policy", "Order", [(it, it) for it in Policy], default=Policy.ADAPTIVE),
        Flag("enabled", "Enabled", True, hint="If not, nothing starts here."),
    ),
)
_TIMES = (
    Field("max_wait", "Longest wait", placeholder="12h"),
    Field("lost_after", "Give a job up as lost after", placeholder="6h"),
    Field("history_window", "History window", placeholder="36h"),
)
_WAYS_IN = (
    ("token", "Personal access token"),
    ("password", "Password"),
    ("connected_app", "Connected app"),
)
# For each way in: what its secret is called, and its other keys.
_CREDENTIALS = {
    "token": ("secret", {"name": "Token name"}),
    "password": ("password", {"user": "User"}),
    "connected_app": (
        "secret",
        {"client_id": "Client ID", "secret_id": "Secret ID", "user": "User"},
    ),
}


@dataclass(frozen=True)
class _Rendering(Variant):
    def show(self, body: Body) -> Typed:
        return super().show(body.get("render_with", {}))


def _credentials(variant: str, under: str = "") -> Iterator[Field]:
    hint = "As each node finds it, and never the secret itself."
    for way, (secret, labels) in _CREDENTIALS.items():
        key, only = under + way, (variant, way)
        for name, label in labels.items():
            yield Field(f"{key}.{name}", label, required=True, only=only)
        yield Secret(key, f"Where the {secret} is kept", hint=hint, required=True, only=only)


_CONNECTIONS = {
    "tableau": (
        Field(
            "url", "Address", hint="Such as https://tableau.example.com.", required=True, wide=True
        ),
        Variant("way_in", "Sign in with", _WAYS_IN),
        *_credentials("way_in"),
    )
}
_SUBSCRIPTIONS = {
    "tableau": (
        _Rendering(
            "rendering",
            "Render with",
            (("same", "The same"), *_WAYS_IN),
            hint="A token has one session, so beside a token, subscriptions need their own.",
        ),
        *_credentials("rendering", "render_with."),
    )
}
_NETWORKS = {
    "tableau": (
        Field("ca_file", "Certificate authority file", wide=True),
        Field("proxy", "Proxy", wide=True),
        Field("poll_every", "Ask for status every", placeholder="Automatic"),
        Field("request_timeout", "Request timeout", placeholder="30s"),
        Field("starts_per_hour", "Most starts an hour, by site", placeholder="Automatic"),
        Flag("allow_http", "Allow http://, which sends the secret unencrypted"),
    )
}


def environment_form(type: str, *, is_new: bool) -> Form:
    return Form(
        [
            Group("", [Naming("name", "Name", required=True)] if is_new else []),
            Group("Connection", _CONNECTIONS.get(type, ())),
            _QUEUE,
            Group("Subscriptions", _SUBSCRIPTIONS.get(type, ()), folded=True),
            Group("Network", _NETWORKS.get(type, ()), folded=True),
            Group("Timing", _TIMES, folded=True),
        ]
    )

"""The form for an environment. Its limits have a form of their own."""

from collections.abc import Iterator

from slotwise.config.environments.capacity import PLATFORMS
from slotwise.core.model.setup import Policy
from slotwise.web.forms.fields import (
    Choice,
    CommaList,
    Field,
    Flag,
    NameField,
    SecretField,
    Variant,
)
from slotwise.web.forms.form import FieldGroup, Form, within
from slotwise.web.forms.kinds import spark
from slotwise.web.forms.unused import ENVIRONMENT_RULE

TITLES = {"tableau": "Tableau", "local": "Local commands", "spark": "Spark"}

_QUEUE = FieldGroup(
    "Queue",
    (
        Field("slots", "Slots", hint="How many jobs run at once, unless memory allows fewer."),
        Choice("policy", "Order", [(it, it) for it in Policy], default=Policy.ADAPTIVE),
        Flag("enabled", "Enabled", True, hint="If not, nothing starts here."),
    ),
)
_CAPACITY = (
    Field("memory", "Memory", hint="What the jobs share, such as 16GB."),
    Field("memory_per_job", "Memory per job", hint="With it, slots may be left empty."),
    Choice(
        "platform",
        "Platform",
        [("", "None"), *((it, it) for it in PLATFORMS)],
        hint="Stands for the memory per job.",
    ),
    Flag("queuing", "Queue work", True, hint="If not, all starts at once, up to the ceiling."),
)
_TIMES = (
    Field("max_wait", "Longest wait", placeholder="12h"),
    Field("lost_after", "Give a job up as lost after", placeholder="6h"),
    Field("history_window", "History window", placeholder="36h"),
)
_SIGN_IN_METHODS = (
    ("token", "Personal access token"),
    ("password", "Password"),
    ("connected_app", "Connected app"),
)
# For each sign-in method: what its secret is called, and the labels of its other keys.
_CREDENTIALS = {
    "token": ("secret", {"name": "Token name"}),
    "password": ("password", {"user": "User"}),
    "connected_app": (
        "secret",
        {"client_id": "Client ID", "secret_id": "Secret ID", "user": "User"},
    ),
}


def _credentials(variant: str, prefix: str = "") -> Iterator[Field]:
    hint = "As each node finds it, and never the secret itself."
    for method, (secret, labels) in _CREDENTIALS.items():
        key, only = prefix + method, (variant, method)
        for name, label in labels.items():
            yield Field(f"{key}.{name}", label, required=True, only=only)
        yield SecretField(key, f"Where the {secret} is kept", hint=hint, required=True, only=only)


_CONNECTIONS = {
    "tableau": (
        Field(
            "url", "Address", hint="Such as https://tableau.example.com.", required=True, wide=True
        ),
        Variant("way_in", "Sign in with", _SIGN_IN_METHODS),
        *_credentials("way_in"),
        Flag(
            "watch_only",
            "Watch only",
            hint="Slotwise changes nothing in Tableau, and only records its firings.",
            wide=True,
        ),
        Choice(
            "sync",
            "Changes in Tableau",
            [("apply", "Bring them over"), ("report", "Only report them")],
            default="apply",
            hint="On the schedules that are cut over.",
        ),
    ),
    "spark": (
        CommaList(
            "url",
            "REST server",
            hint="Such as http://master:6066. Part several masters with commas.",
            required=True,
            wide=True,
        ),
        CommaList("ui_url", "Web UI", hint="Such as http://master:8080.", required=True, wide=True),
        spark.SETTINGS,
    ),
}
_SUBSCRIPTIONS = {
    "tableau": (
        Variant(
            "rendering",
            "Render with",
            (("same", "The same"), *_SIGN_IN_METHODS),
            under=("render_with",),
            hint="A token has one session, so beside a token, subscriptions need their own.",
        ),
        *within("Render with", _credentials("rendering", "render_with.")),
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
    ),
    "spark": (
        SecretField("token", "Where the token is kept", hint="If the masters ask for one."),
        Field("poll_every", "Ask for status every", placeholder="2s"),
        Field("request_timeout", "Request timeout", placeholder="30s"),
        Flag("allow_http", "Allow http://, which sends secrets unencrypted"),
    ),
}


def environment_form(type: str, *, is_new: bool) -> Form:
    return Form(
        [
            FieldGroup("", [NameField("name", "Name", required=True)] if is_new else []),
            FieldGroup("Connection", _CONNECTIONS.get(type, ())),
            _QUEUE,
            FieldGroup("Capacity", _CAPACITY, folded=True),
            FieldGroup("Subscriptions", _SUBSCRIPTIONS.get(type, ()), folded=True),
            FieldGroup(
                "Unused content", ENVIRONMENT_RULE if type == "tableau" else (), folded=True
            ),
            FieldGroup("Network", _NETWORKS.get(type, ()), folded=True),
            FieldGroup("Timing", _TIMES, folded=True),
        ]
    )

"""The form of an environment. Its limits have a page of their own."""

from slotwise.core.setup import Policy
from slotwise.web.editors.fields import Choice, Field, Flag, Naming, Secret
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
_CONNECTIONS = {
    "tableau": (
        Field(
            "url", "Address", placeholder="https://tableau.example.com", required=True, wide=True
        ),
        Field("token.name", "Token name", wide=True, hint="Of a personal access token."),
        Secret(
            "token",
            "Where its secret is kept",
            hint="The variable's name or the file's path on each node, never the secret itself.",
        ),
        Flag("allow_http", "Allow http://, which sends the token unencrypted"),
    )
}
_PACES = {
    "tableau": (
        Field("poll_every", "Ask for status every", placeholder="1s"),
        Field("request_timeout", "Request timeout", placeholder="30s"),
    )
}


def environment_form(type: str, *, is_new: bool) -> Form:
    groups = [Group("", [Naming("name", "Name", required=True)])] if is_new else []
    if type in _CONNECTIONS:
        groups.append(Group("Connection", _CONNECTIONS[type]))
    return Form([*groups, _QUEUE, Group("Timing", (*_TIMES, *_PACES.get(type, ())), folded=True)])

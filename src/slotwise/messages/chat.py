"""Posting to chat and webhooks, through Apprise."""

import logging
import re
from typing import TYPE_CHECKING

from slotwise.config.fields.secrets import MissingSecret, SecretRef
from slotwise.messages.errors import Deferred
from slotwise.messages.message import Message

if TYPE_CHECKING:
    from apprise import NotifyBase

TIMEOUT_S = 20.0

# These log URLs, or parts of them, and a channel's URL is a secret.
_URL_LOGGERS = ("apprise", "urllib3", "requests_oauthlib", "oauthlib")
_DISCARD = logging.NullHandler()


def post(name: str, url: SecretRef, message: Message) -> None:
    for logger in map(logging.getLogger, _URL_LOGGERS):
        logger.propagate = False
        logger.addHandler(_DISCARD)
    import apprise  # slow to load, and many installations have no channel

    services = apprise.Apprise(asset=apprise.AppriseAsset(app_id="Slotwise", async_mode=False))
    try:
        understood = services.add(url.read().strip())
    except MissingSecret as error:
        raise Deferred(f"The URL of the channel {name} is missing. {error}") from None
    if not understood:
        raise Deferred(
            f"The URL of the channel {name} is not one that Apprise knows. "
            "It should look like slack://… or jsons://host/path."
        )
    failures = [failure for service in services if (failure := _notify(service, message))]
    if failures:
        raise Deferred(
            f"The channel {name} {failures[0]}. Check its URL, and that the service is up."
        )


def _notify(service: "NotifyBase", message: Message) -> str | None:
    """Post to one service, and return what went wrong, if anything did."""
    from apprise import Apprise, NotifyFormat, OverflowMode
    from apprise.plugins.google_chat import NotifyGoogleChat
    from apprise.plugins.workflows import NotifyWorkflows

    if service.overflow_mode == OverflowMode.UPSTREAM:  # a long post would be refused at every try
        service.overflow_mode = OverflowMode.SPLIT
    # A post reads well as text and as Markdown. If it were called text where the service takes
    # Markdown, Apprise would put a backslash before its punctuation.
    takes_markdown = service.resolve_format(NotifyFormat.TEXT) == NotifyFormat.MARKDOWN
    body_format: str | None = NotifyFormat.MARKDOWN if takes_markdown else NotifyFormat.TEXT
    title, body = f"Slotwise: {message.heading}", message.as_chat()
    if isinstance(service, NotifyWorkflows):
        body = message.as_teams_card()
    elif isinstance(service, NotifyGoogleChat):  # it would show the `&amp;` that Apprise writes
        title, body, body_format = "", f"*{title}*\n{body}", None
    result = Apprise(service).notify(
        title=title,
        body=body,
        body_format=body_format,
        timeout=TIMEOUT_S,
        log_level=logging.WARNING,
    )
    if result:
        return None
    # In Apprise's log, only a status code is sure to hold no secret.
    status = re.search(r"\berror=([1-5]\d\d)\b", " ".join(map(str, result.logs())))
    return f"answered with HTTP {status[1]}" if status else "did not take the message"

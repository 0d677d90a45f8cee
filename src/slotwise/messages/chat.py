"""Posting to chat and webhooks, through Apprise."""

import logging
import re

from slotwise.config.secrets import MissingSecret, SecretRef
from slotwise.messages.failures import Deferred
from slotwise.messages.message import Message

TIMEOUT_S = 20.0

# These write URLs, or parts of them, and a channel's URL is a secret.
_TALKATIVE_LOGGERS = ("apprise", "urllib3", "requests_oauthlib", "oauthlib")
_DISCARD = logging.NullHandler()


def post(name: str, url: SecretRef, message: Message) -> None:
    for logger in map(logging.getLogger, _TALKATIVE_LOGGERS):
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
    for service in services:  # a post that is too long would be refused at every try
        if service.overflow_mode == apprise.OverflowMode.UPSTREAM:
            service.overflow_mode = apprise.OverflowMode.SPLIT
    result = services.notify(
        title=f"Slotwise: {message.heading}",
        body=message.as_chat(),
        body_format=apprise.NotifyFormat.TEXT,
        timeout=TIMEOUT_S,
        log_level=logging.WARNING,
    )
    if not result:
        # Of Apprise's own account, only a status code is sure to hold no secret.
        status = re.search(r"\berror=([1-5]\d\d)\b", " ".join(map(str, result.logs())))
        answer = f"answered with HTTP {status[1]}" if status else "did not take the message"
        raise Deferred(f"The channel {name} {answer}. Check its URL, and that the service is up.")

"""Where messages go, and how they get there."""

import re
from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from slotwise.config.errors import config_error
from slotwise.config.fields.model import Model
from slotwise.config.fields.secrets import SecretRef
from slotwise.config.fields.values import (
    Line,
    WebAddress,
    keyed_by,
    label,
    line,
    one_of,
    sorted_set_of,
    whole_between,
)
from slotwise.config.keys import SETTINGS, Documents, Key
from slotwise.config.localhost import is_loopback
from slotwise.config.wording import Wording

_EMAIL = r'[^\s@<>,;:/"()\[\]\\]+@[\w-]+(?:\.[\w-]+)*'
_DEFAULT_PORTS = {"starttls": 587, "tls": 465, "none": 25}


def is_email(address: str) -> bool:
    """Whether an address is an e-mail address. Any other is the name of a channel."""
    return re.fullmatch(_EMAIL, address) is not None


def _channel_name(raw: object) -> str:
    typed = label(raw)
    if re.search("[@/:,;]", typed):
        raise config_error("a channel's name cannot hold any of @ / : , ;")
    return typed


def _address(raw: object) -> str:
    typed = label(raw)
    if not is_email(typed) and re.search("[@/:,;]", typed):
        # The error does not repeat it, since it may be a webhook's URL, which is a secret.
        hint = Wording(
            "List several as [a, b]. A chat or webhook URL goes under notifications.channels.",
            "Add a row for each. For a chat or webhook URL, an admin adds a channel in Settings.",
        )
        raise config_error("expected an e-mail address or the name of a channel", hint)
    return typed


def _sender(raw: object) -> str:
    typed = label(raw)
    if not re.fullmatch(f"{_EMAIL}|[^<>]*<{_EMAIL}>", typed):
        raise config_error(
            "expected an e-mail address", "A name may lead: Slotwise <bi@example.com>."
        )
    return typed


def _host(raw: object) -> str:
    typed = line(raw).lower()
    if not re.fullmatch(r"[\w.-]+|[0-9a-f]*:[0-9a-f]*:[0-9a-f:.]*", typed):
        raise config_error(
            "expected a host name alone",
            Wording("The port goes under `port`.", "The port has a field of its own."),
        )
    return typed


Addresses = Annotated[list[str], sorted_set_of(_address)]


class Mail(Model):
    """The mail server, and how to sign in to it."""

    host: Annotated[str, BeforeValidator(_host)]
    given_port: Annotated[int, whole_between(1, 65535)] | None = Field(default=None, alias="port")
    security: Annotated[Literal["starttls", "tls", "none"], one_of(_DEFAULT_PORTS, "security")] = (
        "starttls"
    )
    sender: Annotated[str, BeforeValidator(_sender)] = Field(alias="from")
    username: Line | None = None
    password: SecretRef | None = None
    ca_file: Line | None = None

    @property
    def port(self) -> int:
        return self.given_port or _DEFAULT_PORTS[self.security]

    @model_validator(mode="after")
    def _password_is_encrypted(self) -> Self:
        if (self.username is None) != (self.password is None):
            raise config_error(
                Wording(
                    "`username` and `password` go together", "the user and the password go together"
                ),
                "Give both, or neither.",
            )
        if self.password and self.security == "none" and not is_loopback(self.host):
            cause = "the password would be sent unencrypted"
            raise config_error(
                cause, Wording("Use starttls or tls.", "Choose STARTTLS or TLS."), at=("security",)
            )
        return self


class Notifications(Model):
    url: WebAddress | None = None
    admins: Addresses = Field(default=[])
    mail: Mail | None = None
    channels: Annotated[dict[str, SecretRef], keyed_by(_channel_name)] = Field(default={})


def notifications_of(documents: Documents) -> Notifications:
    return Notifications.model_validate(documents.get(SETTINGS, {}).get("notifications"))


def site_addresses(documents: Documents, site: str) -> list[str]:
    """Where messages for a site's managers go."""
    return list(documents.get(Key("site", site), {}).get("notify", ()))

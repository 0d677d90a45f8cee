"""A Spark standalone cluster."""

import re
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field, model_validator

from slotwise.config.environments.base import ALLOW_HTTP_HINT, BaseEnvironment
from slotwise.config.errors import config_error
from slotwise.config.fields.secrets import SecretRef
from slotwise.config.fields.times import Interval
from slotwise.config.fields.values import line, read_list, web_address
from slotwise.config.localhost import is_loopback
from slotwise.config.work import SparkConf
from slotwise.core.model.setup import Kind, Pace

MAX_MASTERS = 9
_RPC_PORT = 7077


def _addresses(raw: object) -> list[str]:
    """Read a list of addresses, or one line in Spark's form: `spark://one:6066,two:6066`."""
    found = []
    for typed in read_list(raw, line):
        scheme = "http"
        for part in re.split(r"[,\s]+", typed.strip(", ")):
            given, _, rest = part.rpartition("://")
            scheme = "http" if given.lower() == "spark" else given or scheme
            found.append(web_address(f"{scheme}://{rest}"))
    if not 0 < len(found) <= MAX_MASTERS:
        raise config_error(f"expected the addresses of 1 to {MAX_MASTERS} masters")
    if any(urlsplit(address).port == _RPC_PORT for address in found):
        hint = "A master's REST server is usually on port 6066, and its web UI on 8080."
        raise config_error(f"port {_RPC_PORT} is for Spark's own protocol, not for HTTP", hint)
    return list(dict.fromkeys(found))


_Addresses = Annotated[list[str], BeforeValidator(_addresses)]


class SparkEnvironment(BaseEnvironment):
    """Where the cluster's masters are, and how to call them."""

    kinds = frozenset({Kind.SPARK})

    type: Literal["spark"]
    url: _Addresses  # each master's REST server
    ui_url: _Addresses  # each master's web UI, since only that lists drivers and workers
    token: SecretRef | None = None
    allow_http: bool = False
    conf: SparkConf = Field(default={})
    poll_every_s: Interval = Field(default=2.0, alias="poll_every")
    request_timeout_s: Interval = Field(default=30.0, alias="request_timeout")

    @model_validator(mode="after")
    def _token_is_encrypted(self) -> Self:
        if self.token and not all(map(self.may_carry_secrets, (*self.url, *self.ui_url))):
            raise config_error(
                "http:// would send the token unencrypted", ALLOW_HTTP_HINT, at=("token",)
            )
        return self

    def may_carry_secrets(self, address: str) -> bool:
        parts = urlsplit(address)
        return self.allow_http or parts.scheme == "https" or is_loopback(parts.hostname or "")

    def pace(self) -> Pace:
        return Pace(self.poll_every_s, self.request_timeout_s)

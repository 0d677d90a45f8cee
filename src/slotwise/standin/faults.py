"""Errors, delays and lost replies that a test can inject into the stand-in."""

import threading
from dataclasses import dataclass, field, replace

from slotwise.standin.wire import ApiError, ApiReply, ApiRequest

_PAGE = "<!DOCTYPE html><html><head><title>{0}</title></head><body><h1>{0}</h1><br></body></html>"


@dataclass(eq=False, slots=True)
class Fault:
    """Scripts the next requests that match. If it gives no reply, the real one is sent."""

    on: str | None = None  # the name of an API method; None for any
    site: str | None = None  # a content URL; None for any
    times: float = 1  # `math.inf` until it is cleared

    code: int | None = None  # a Tableau error
    detail: str = "A scripted fault."
    status: int | None = None  # the HTTP status; without `code`, a proxy's error page is sent
    login_page: bool = False
    body: bytes | None = None  # sent as it is
    retry_after_s: int | None = None
    lose_reply: bool = False  # the connection is closed instead

    acts: bool | None = None  # whether the request takes effect; by default, unless refused
    delay_s: float = 0.0  # between the effect and the reply
    cleared: threading.Event = field(default_factory=threading.Event, repr=False)

    def clear(self) -> None:
        """Match nothing more, and end any delay."""
        self.times = 0
        self.cleared.set()

    def matches(self, request: ApiRequest) -> bool:
        return (
            self.times > 0 and self.on in (None, request.name) and self.site in (None, request.site)
        )

    def reply(self, language: str) -> ApiReply | None:
        if self.code is not None:
            reply = ApiError(self.code, self.detail, self.status).reply(language)
        elif self.body is not None:
            reply = ApiReply(self.status or 200, self.body)
        elif self.login_page or self.status is not None:
            title = "Sign in" if self.login_page else f"Error {self.status}"
            reply = ApiReply(self.status or 200, _PAGE.format(title).encode(), "text/html")
        else:
            return None
        if self.retry_after_s is None:
            return reply
        return replace(reply, headers={"Retry-After": str(self.retry_after_s)})

"""The calls to a cluster's masters."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar
from urllib.parse import quote

from slotwise.config.environments.spark import SparkEnvironment
from slotwise.config.fields.secrets import MissingSecret
from slotwise.executors.protocol import Refused, Unanswered, Unreachable
from slotwise.executors.spark.http import HttpClient, HttpReply
from slotwise.executors.spark.master_addresses import MasterAddresses
from slotwise.executors.spark.wire import MasterListing, SubmissionResponse

STANDBY_TIMEOUT_S = 5.0

T = TypeVar("T")
_API = "/v1/submissions"
_NO_DRIVER = "slotwise-probe"


class MasterClient:
    """Sends each call to whichever master leads. The others stand by, or are down."""

    def __init__(
        self, spec: SparkEnvironment, http: HttpClient, quote_error: Callable[[str], str]
    ) -> None:
        self._http = http
        self._quote_error = quote_error
        self._token = spec.token
        # In each list, the one that last answered comes first.
        self._rest = list(spec.url)
        self._uis = list(spec.ui_url)
        self.addresses = MasterAddresses(spec, lambda ui: self._page(ui, STANDBY_TIMEOUT_S))

    def leader(self) -> str:
        self.status(_NO_DRIVER)
        return self._rest[0]

    def status(self, driver_id: str) -> SubmissionResponse:
        path = f"{_API}/status/{quote(driver_id, safe='')}"
        return _from_first(self._rest, lambda address: self._ask(address, path))

    def listing(self) -> MasterListing:
        return _from_first(self._uis, self._list)

    def kill(self, driver_id: str) -> None:
        """Ask the leader to kill the driver. A refusal is ignored: the driver has already ended."""
        self._ask(self.leader(), f"{_API}/kill/{quote(driver_id, safe='')}", post={})

    def submit(self, leader: str, request: Mapping[str, Any]) -> str:
        """Submit an application, and return the new driver's id."""
        answer = self._ask(leader, f"{_API}/create", post=request)
        if not answer.success:
            raise Refused(f"Spark refused the application: {self._quote_error(answer.message)}")
        if answer.driver_id is None:
            raise Unanswered("Spark accepted the application, and named no driver.")
        return answer.driver_id

    def _ask(
        self, address: str, path: str, post: Mapping[str, Any] | None = None
    ) -> SubmissionResponse:
        reply = self._http.send(address, path, post=post, headers=self._headers())
        # After a server's error, or a gateway's, a request may still have been carried out.
        failure = Unreachable if post is None or 300 <= reply.status < 500 else Unanswered
        try:
            answer = SubmissionResponse.model_validate_json(reply.text)
        except ValueError:
            raise failure(_unexpected_reply(address, reply, "REST server")) from None
        if answer.is_from_standby:
            raise Unreachable(f"{address} is not the leading master.")
        if reply.status != 200 and not (post and reply.status == 400):
            raise failure(f"{address} failed: {self._quote_error(answer.message)}")
        return answer

    def _list(self, address: str) -> MasterListing:
        listing = self._page(address)
        if listing.status != "ALIVE":
            raise Unreachable(f"{address} is not the leading master.")
        return listing

    def _page(self, address: str, within_s: float | None = None) -> MasterListing:
        reply = self._http.send(address, "/json/", headers=self._headers(), within_s=within_s)
        try:
            return MasterListing.read(address, reply)
        except ValueError:
            raise Unreachable(_unexpected_reply(address, reply, "web UI")) from None

    def _headers(self) -> dict[str, str]:
        try:
            return {"Authorization": f"Bearer {self._token.read()}"} if self._token else {}
        except MissingSecret as error:
            raise Unreachable(str(error)) from None


def _from_first(addresses: list[str], ask: Callable[[str], T]) -> T:
    """Ask each address until one answers, and move that one to the front of the list."""
    causes = []
    for address in tuple(addresses):
        try:
            found = ask(address)
        except Unreachable as error:
            causes.append(str(error))
        else:
            addresses.sort(key=lambda each: each != address)
            return found
    raise Unreachable(" ".join(dict.fromkeys(causes)))


def _unexpected_reply(address: str, reply: HttpReply, what: str) -> str:
    if reply.status in (401, 403):
        return f"{address} answered HTTP {reply.status}. Check the environment's token."
    cause = f"{address} answered HTTP {reply.status}, and not as a master's {what}."
    return f"{cause} Check the environment's {what} address."

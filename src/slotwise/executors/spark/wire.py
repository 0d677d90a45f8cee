"""What masters say: the REST server's answers, and the list on the web UI."""

import time
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Self

from pydantic import BaseModel, Field

from slotwise.core.model.clock import Instant
from slotwise.executors.spark.http import HttpReply

_STANDBY = "Current state is not alive"


class SubmissionResponse(BaseModel):
    action: str
    success: bool = False
    message: str = ""
    driver_id: str | None = Field(default=None, alias="submissionId")
    state: str | None = Field(default=None, alias="driverState")
    worker_id: str | None = Field(default=None, alias="workerId")

    @property
    def is_from_standby(self) -> bool:
        """Whether a standby answered. Only the message tells that from a forgotten driver."""
        return not self.success and _STANDBY in self.message


class Driver(BaseModel):
    id: str
    state: str
    worker_id: str = Field(alias="worker")  # "None" until it is placed
    main_class: str = Field(alias="mainclass")
    submitted_ms: int = Field(alias="starttime")


class Application(BaseModel):
    id: str
    name: str
    began_ms: int = Field(alias="starttime")
    duration_ms: int = Field(alias="duration")


class _Worker(BaseModel):
    id: str
    webuiaddress: str


class _Page(BaseModel):
    url: str = ""
    status: str
    workers: list[_Worker]
    activedrivers: list[Driver]
    completeddrivers: list[Driver]
    completedapps: list[Application]


@dataclass(frozen=True, slots=True)
class MasterListing:
    """All that one master knows, at one moment."""

    address: str
    own_address: str  # `host:port`, in Spark's own protocol
    status: str
    drivers: dict[str, Driver]
    workers: dict[str, str]  # the address of each one's web UI, by its id
    ended: list[Application]
    ahead_s: float  # how far its clock is ahead of ours, to the second

    @classmethod
    def read(cls, address: str, reply: HttpReply) -> Self:
        page = _Page.model_validate_json(reply.text)
        ahead_s = parsedate_to_datetime(reply.date).timestamp() - time.time() if reply.date else 0
        return cls(
            address,
            page.url.removeprefix("spark://"),
            page.status,
            {each.id: each for each in (*page.completeddrivers, *page.activedrivers)},
            {each.id: each.webuiaddress.rstrip("/") for each in page.workers},
            page.completedapps,
            ahead_s if abs(ahead_s) > 2 else 0.0,
        )

    def instant(self, its_ms: int) -> Instant:
        return its_ms / 1000 - self.ahead_s

"""The server's part in an import, a cutover or a rollback, as the command line asks for it."""

import sys
import time
from dataclasses import dataclass
from typing import TYPE_CHECKING

from slotwise.cli.client import ApiClient, Json
from slotwise.cli.exits import CommandError
from slotwise.cli.text import warn
from slotwise.core.model.clock import Instant

if TYPE_CHECKING:
    from slotwise.handover.preview import Preview
    from slotwise.handover.sides import Reading

_MAX_PAUSE_S = 2.0


def only_environment(client: ApiClient) -> str:
    names: list[str] = client.get("/tableau/handover")["environments"]
    if len(names) > 1:
        raise CommandError(f"Say which Tableau with --environment: {', '.join(names)}.")
    if not names:
        raise CommandError("There is no Tableau environment. Apply a file that defines one first.")
    return names[0]


def post_and_poll(client: ApiClient, path: str, **body: object) -> Json:
    """Start a long reading of Tableau, and poll for its result, so that no request times out."""
    errand, pause_s = client.post(path, **body), 0.05
    while not errand["ended"]:
        time.sleep(pause_s)
        pause_s, shown = min(pause_s * 1.3, _MAX_PAUSE_S), errand["progress"]
        errand = client.get(f"/tableau/errands/{errand['id']}")
        if errand["progress"] != shown and not errand["ended"] and sys.stderr.isatty():
            warn(errand["progress"])
    return client.get(f"{path}/{errand['id']}")


@dataclass(frozen=True)
class HandoverClient:
    """Implements both sides of a handover with API calls. The leader calls Tableau."""

    client: ApiClient
    environment: str

    def preview(self, schedules: list[str]) -> "Preview":
        from slotwise.handover.preview import Preview

        asked = {"environment": self.environment, "schedules": schedules}
        return Preview.model_validate(post_and_poll(self.client, "/tableau/previews", **asked))

    def only_watches(self) -> bool:
        every = self.client.get("/environments")
        return any(it["watch_only"] for it in every if it["name"] == self.environment)

    def rollback_warnings(self) -> dict[str, list[str]]:
        """By schedule."""
        every = self.client.get("/tableau/handover")["schedules"]
        own = (it for it in every if it["environment"] == self.environment)
        return {it["id"]: it["rollback_warnings"] for it in own}

    def read(self, schedule_id: str) -> "Reading":
        from slotwise.handover.sides import Reading

        found = self.client.get("/tableau/schedule", environment=self.environment, id=schedule_id)
        return Reading.model_validate(found)

    def set_active(self, schedule_id: str, active: bool, before: Instant | None) -> None:
        self._post("/tableau/schedule", schedule_id, active=active, before=before)

    def take_over(self, schedule_id: str, after: Instant | None) -> Instant:
        return float(self._post("/tableau/cut-over", schedule_id, cut_over=True, after=after))

    def give_back(self, schedule_id: str) -> Instant:
        return float(self._post("/tableau/cut-over", schedule_id, cut_over=False))

    def _post(self, path: str, schedule_id: str, **body: object) -> Json:
        return self.client.post(path, environment=self.environment, id=schedule_id, **body)

"""Which node should lead, and where the leader sends its heartbeat."""

from typing import Annotated

from pydantic import Field

from slotwise.config.fields.model import Model
from slotwise.config.fields.secrets import SecretRef
from slotwise.config.fields.times import Seconds, duration_between
from slotwise.config.fields.values import Name
from slotwise.config.keys import SETTINGS, Documents
from slotwise.core.model.clock import MINUTE


class Nodes(Model):
    preferred: Name | None = None
    return_after_s: Annotated[Seconds, duration_between("0s", "30d")] = Field(
        default=5 * MINUTE, alias="return_after"
    )
    heartbeat: SecretRef | None = None  # a URL; secret, since anyone who has it can fake a ping
    heartbeat_every_s: Annotated[Seconds, duration_between("1s", "1d")] = Field(
        default=MINUTE, alias="heartbeat_every"
    )

    def prefers(self, name: str | None) -> bool:
        """Whether this is the preferred node. Case is ignored, as most names are host names."""
        return bool(name and self.preferred and name.casefold() == self.preferred.casefold())


def nodes_of(documents: Documents) -> Nodes:
    return Nodes.model_validate(documents.get(SETTINGS, {}).get("nodes", {}))

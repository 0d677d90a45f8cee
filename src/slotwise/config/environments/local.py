"""An environment that runs commands on the node itself."""

from typing import Literal

from slotwise.config.environments.base import BaseEnvironment
from slotwise.core.model.setup import Kind, Pace


class LocalEnvironment(BaseEnvironment):
    """Has no keys beyond those of its queue."""

    kinds = frozenset({Kind.COMMAND})

    type: Literal["local"]

    def pace(self) -> Pace:
        # Commands report their own end, so the poll is only a safety net.
        return Pace(poll_every_s=5.0, on_node=True)

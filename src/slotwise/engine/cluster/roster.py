"""The list of nodes at one moment, and which of them should lead."""

from dataclasses import dataclass

from slotwise.config.settings.nodes import Nodes
from slotwise.core.model.clock import Instant
from slotwise.store.cluster.lease import RENEW_EVERY_S
from slotwise.store.cluster.nodes import FORGET_AFTER_S, Member, NodeIdentity

# A claim is repeated every second, so one from a node that has just died holds nobody up for long.
CLAIM_LAPSES_S = 2.5
_OVERDUE_S = RENEW_EVERY_S + 2.0


@dataclass(frozen=True, slots=True)
class Roster:
    own: NodeIdentity
    members: list[Member]
    holder: str | None  # of the lease
    settings: Nodes
    now: Instant

    @property
    def others(self) -> list[Member]:
        return [each for each in self.members if each.identity.keeper != self.own.keeper]

    @property
    def same_named(self) -> list[Member]:
        return [each for each in self.others if each.identity.name == self.own.name]

    def may_claim(self, healthy_s: float) -> bool:
        """Whether this node, healthy for so long, should ask the leader to give way."""
        prefers = self.settings.prefers
        leaders = (each for each in self.others if each.condition.holder == self.holder)
        return (
            prefers(self.own.name)
            and healthy_s >= self.settings.return_after_s
            and not any(prefers(leader.identity.name) for leader in leaders)
        )

    def should_give_way(self, *, is_healthy: bool) -> bool:
        """Whether to leave the lease to another node.

        A healthy node leaves it to the preferred node if that asks. An unhealthy node leaves it to
        any healthy one.
        """
        if not is_healthy:
            return any(
                each.condition.healthy_since is not None
                and abs(self.now - each.seen_at) < _OVERDUE_S
                for each in self.others
            )
        return not self.settings.prefers(self.own.name) and any(
            each.condition.claims_lead and abs(self.now - each.seen_at) < CLAIM_LAPSES_S
            for each in self.others
        )

    def gone(self, *, at_start: bool) -> list[str]:
        """The nodes to forget: those long silent, and any that this one replaces under its name."""
        replaced = self.same_named if at_start else []
        return [
            each.identity.keeper
            for each in self.others
            if self.now - each.seen_at > FORGET_AFTER_S
            or (each in replaced and not each.is_live(self.now))
        ]

"""The keys that every type of environment has, which configure its queue."""

from abc import abstractmethod
from typing import Annotated, ClassVar, Self

from pydantic import Field, model_validator

from slotwise.config.environments.capacity import Capacity
from slotwise.config.environments.limits import LimitsSpec
from slotwise.config.errors import raise_any
from slotwise.config.fields.model import keys_of
from slotwise.config.fields.times import Duration
from slotwise.config.fields.values import one_of
from slotwise.config.keys import Body
from slotwise.config.wording import Wording
from slotwise.core.model.clock import HOUR
from slotwise.core.model.setup import Environment, Kind, Pace, Policy

ALLOW_HTTP_HINT = Wording(
    "Use https://, or accept that with `allow_http: true`.",
    "Use https://, or tick Allow http:// under Network.",
)


class BaseEnvironment(Capacity):
    """The base of the model for each type of environment."""

    kinds: ClassVar[frozenset[Kind]]  # the kinds of task that it can run

    type: str
    policy: Annotated[Policy, one_of(Policy, "policy")] = Policy.ADAPTIVE
    limits: LimitsSpec = LimitsSpec()
    max_wait_s: Duration = Field(default=12 * HOUR, alias="max_wait")
    lost_after_s: Duration = Field(default=6 * HOUR, alias="lost_after")
    history_window_s: Duration = Field(default=36 * HOUR, alias="history_window")
    enabled: bool = True

    @model_validator(mode="after")
    def _limits_fit_the_slots(self) -> Self:
        problems = self.limits.out_of_range(self.effective_slots())
        raise_any(problem.under(("limits",)) for problem in problems)
        return self

    @abstractmethod
    def pace(self) -> Pace: ...

    def executor_keys(self) -> Body:
        """The keys that its executor reads, without those that configure its queue."""
        queue_keys = keys_of(BaseEnvironment).keys() - {"type"}
        return {key: value for key, value in self.body().items() if key not in queue_keys}

    def resolved(self, name: str) -> Environment:
        return Environment(
            name=name,
            type=self.type,
            slots=self.effective_slots().slots,
            policy=self.policy,
            limits=self.limits.resolved(),
            max_wait_s=self.max_wait_s,
            lost_after_s=self.lost_after_s,
            history_window_s=self.history_window_s,
            enabled=self.enabled,
            queuing=self.queuing,
            ceiling=self.ceiling(),
            pace=self.pace(),
        )

"""How a schedule's preview and the forecast give a day off."""

from datetime import date
from typing import Self

from slotwise.core.model.chosen_days import DayOff, Outcome
from slotwise.services.views import View


class DayOffView(View):
    """A day that is not a business day, and what that does to a schedule's firings."""

    day: date  # in the schedule's zone
    reason: str  # the holiday's name, or "the weekend"
    outcome: Outcome
    moved_to: date | None
    text: str

    @classmethod
    def of(cls, off: DayOff, **more: object) -> Self:
        return cls.model_validate({**off._asdict(), "text": off.describe(), **more})

"""What a task's or a chain's own page says of its freshness and its use."""

from zoneinfo import ZoneInfo

from slotwise.services import access
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.services.freshness.report import LIST_FORECAST_TIMEOUT_S, Answerer, FreshnessView
from slotwise.services.freshness.subjects import holds_data
from slotwise.services.freshness.unused import TaskUseView, use_of_task
from slotwise.services.views import View


class Standing(View):
    freshness: FreshnessView
    use: TaskUseView | None  # only for an extract
    slowed_steps: int  # of a chain


def standing_of(backend: Backend, caller: Caller, name: str, zone: ZoneInfo) -> Standing | None:
    """None for a subscription, which holds no data, and for work newer than the snapshot."""
    answerer = Answerer(backend, caller, zone, LIST_FORECAST_TIMEOUT_S)
    board = answerer.snapshot.board
    work = board.setup.find(name)
    if work is None or not (access.sees(caller, work) and holds_data(work)):
        return None
    steps = {it.name for it in board.setup.tasks_of(work)} - {name}
    return Standing(
        freshness=answerer.view(work),
        use=use_of_task(backend, caller, name),
        slowed_steps=sum(map(board.is_slowed, steps)),
    )

"""What a view or an access does to Tableau's counters."""

from slotwise.standin.estate import Content
from slotwise.standin.switches import Switches
from slotwise.standin.views import View


def note_use(content: Content, view: View | None, at: float, switches: Switches) -> None:
    content.hits.append(at)
    if view:
        view.hits += 1
    used = [content]
    for each in used:  # it grows meanwhile
        each.used_at = max(each.used_at or at, at)
        live = [*each.reads_live, *(() if each.has_extract else each.reads)]
        used += [it for it in live if isinstance(it, Content) and it not in used]
    for each in used[1:] if switches.indirect_use_counts else ():
        each.hits.append(at)


def reset_counters(content: Content, views: list[View]) -> None:
    content.hits.clear()
    for view in views:
        view.hits = 0

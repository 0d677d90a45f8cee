"""Decides when a digest becomes a message.

Notices that arrive close together are sent as one message, once a few seconds pass without another.
While a cause goes on, the wait between its messages grows. A notice is news if its subject has not
been mentioned lately, such as another task's first failure. News has shorter waits of its own, so
that it is not lost behind a known problem or among a thousand new ones.
"""

from collections.abc import Sequence

from slotwise.core.model.clock import DAY, HOUR, MINUTE, NEVER, Instant
from slotwise.core.model.notices import Cause, Notice
from slotwise.store.notifications.digests import Digest

QUIET_S = 5.0
LONGEST_GATHERING_S = MINUTE
NEWS_AGAIN_AFTER_S = DAY

# The wait after the first message, after the second, and so on. The last one repeats.
_SPACING_S = (15 * MINUTE, HOUR, 4 * HOUR)
_OUTAGE_SPACING_S = (5 * MINUTE, 15 * MINUTE, HOUR)
_NEWS_SPACING_S = (0.0, 0.0, MINUTE, 2 * MINUTE, 5 * MINUTE, 10 * MINUTE)
_URGENT_NEWS_SPACING_S = (0.0,) * 7 + _NEWS_SPACING_S
_RESET_AFTER_S = 12 * HOUR
_NEWS_RESET_AFTER_S = HOUR

_OF_ENVIRONMENTS = {Cause.ENVIRONMENT_DOWN, Cause.ENVIRONMENT_UP}
_OF_OUTAGES = {
    *_OF_ENVIRONMENTS,
    Cause.SOURCE_DOWN,
    Cause.SOURCE_UP,
    Cause.ROUTE_STUCK,
    Cause.ROUTE_BACK,
}
_OF_WHOLE_SITES = {Cause.MISSED, Cause.EXPIRED, Cause.DAILY_LIMIT}
_URGENT = {Cause.NODE_DOWN, Cause.CLOCK_JUMPED, Cause.LATE_START}

# The problems that each kind of good news ends. It must not be sent ahead of them.
ENDS = {
    Cause.RECOVERED: (Cause.FAILED, Cause.LOST, Cause.SUSPENDED),
    Cause.UPSTREAM_RECOVERED: (Cause.UPSTREAM_FAILED,),
    Cause.ENVIRONMENT_UP: (Cause.ENVIRONMENT_DOWN,),
    Cause.SOURCE_UP: (Cause.SOURCE_DOWN,),
    Cause.ROUTE_BACK: (Cause.ROUTE_STUCK,),
}


def about(notice: Notice) -> str:
    """The task, chain, site or environment that a notice concerns."""
    if notice.cause in _OF_ENVIRONMENTS:
        return notice.environment or ""
    if notice.cause in (Cause.HOURS_LOW, Cause.HOURS_USED, Cause.SITE_UNREAD):
        return " on ".join(filter(None, [notice.site, notice.environment]))
    return notice.name or notice.site or ""


def news_about(notice: Notice) -> str:
    """The key by which a notice is judged: it is news if this has not been mentioned lately."""
    if notice.cause in _URGENT:  # each asks an admin to act, whatever was sent before
        return f"at {notice.at}" if notice.run_id is None else f"run {notice.run_id}"
    return (notice.site or "") if notice.cause in _OF_WHOLE_SITES else about(notice)


def record_arrival(digest: Digest, is_news: bool, now: Instant) -> None:
    if digest.first_at is None:
        digest.first_at = now
        if now - digest.sent_at >= _RESET_AFTER_S:
            digest.streak = 0
    if now - digest.news_sent_at >= _NEWS_RESET_AFTER_S:
        digest.news_streak = 0
    if is_news and not digest.has_news:
        digest.has_news = True
        digest.first_at = now  # what comes with it is gathered, however long the rest has waited
    digest.last_at = now


def due_at(digest: Digest) -> Instant:
    if digest.first_at is None or digest.last_at is None:
        return NEVER
    spacing: Sequence[float]
    spacing = _OUTAGE_SPACING_S if digest.cause in _OF_OUTAGES else _SPACING_S
    allowed = digest.sent_at + _wait_s(spacing, digest.streak)
    if digest.has_news:
        spacing = _URGENT_NEWS_SPACING_S if digest.cause in _URGENT else _NEWS_SPACING_S
        allowed = min(allowed, digest.news_sent_at + _wait_s(spacing, digest.news_streak))
    return max(allowed, min(digest.last_at + QUIET_S, digest.first_at + LONGEST_GATHERING_S))


def last_change_at(digest: Digest) -> Instant:
    return max(digest.last_at or 0.0, digest.sent_at)


def record_message(digest: Digest, now: Instant) -> None:
    if digest.has_news:
        digest.news_sent_at = now
        digest.news_streak += 1
    if not digest.has_news or digest.streak == 0:
        digest.streak += 1
    digest.sent_at = now
    mark_empty(digest)


def mark_empty(digest: Digest) -> None:
    digest.first_at = digest.last_at = None
    digest.has_news = False


def _wait_s(spacing: Sequence[float], streak: int) -> float:
    return spacing[min(streak, len(spacing)) - 1] if streak else 0.0

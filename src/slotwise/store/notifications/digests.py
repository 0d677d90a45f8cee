"""Notices that have a recipient and wait for their message.

A digest gathers one recipient's notices of one cause, so that they are sent as one message.
`messages.pacing` decides when, and which notices are news.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import NamedTuple

from sqlalchemy import ColumnElement, Connection, Integer, and_, cast, delete, func, select

from slotwise.core.model.clock import Instant
from slotwise.core.model.notices import Cause, Notice
from slotwise.store.db.bulk import BulkWriter, replacing
from slotwise.store.db.database import upsert
from slotwise.store.notifications.outbox import dump_notice, load_notice
from slotwise.store.tables.outbox import addressed_notices, digests, mentions

_addressed = addressed_notices.c
_DIGESTS = BulkWriter(digests, replacing())
_MENTIONS = BulkWriter(mentions, replacing())


@dataclass(slots=True)
class Digest:
    """For one recipient and cause: since when notices wait, and when messages were last sent."""

    recipient: str
    cause: Cause
    first_at: Instant | None = None  # None while nothing waits
    last_at: Instant | None = None
    has_news: bool = False
    sent_at: Instant = 0.0
    streak: int = 0  # messages since the cause was last quiet
    news_sent_at: Instant = 0.0
    news_streak: int = 0


class Mention(NamedTuple):
    """The key under which we store when a recipient last had a notice about something."""

    recipient: str
    cause: Cause
    about: str


@dataclass(frozen=True, slots=True)
class AddressedNotice:
    recipient: str
    notice_id: int
    notice: Notice
    level: int  # owner, site or admins: see `messages.routing`
    instead_of: str | None  # an address that could not be reached
    about: str  # the task, chain, site or environment
    is_news: bool


@dataclass(frozen=True, slots=True)
class Topic:
    """The notices of a digest about one task, site or environment."""

    about: str
    count: int
    latest: Sequence[Notice]  # the last one, and any others of its run


@dataclass(frozen=True, slots=True)
class DigestSummary:
    notices: int
    topics: int
    site: str | None  # if all the notices are of one site
    instead_of: str | None
    listed: Sequence[Topic]


def waiting_digests(connection: Connection) -> list[Digest]:
    return _digests(connection, digests.c.first_at.is_not(None))


def digests_of(connection: Connection, recipients: Collection[str]) -> list[Digest]:
    return _digests(connection, digests.c.recipient.in_(recipients))


def save_digests(connection: Connection, changed: Iterable[Digest]) -> None:
    _DIGESTS.write(connection, map(asdict, changed))


def last_mentions(connection: Connection, wanted: Collection[Mention]) -> dict[Mention, Instant]:
    """When each was last mentioned, if it was. The result may hold others too."""
    # By the key's first column alone: with more, PostgreSQL misjudges a table that just grew.
    abouts = {mention.about for mention in wanted}
    rows = connection.execute(select(mentions).where(mentions.c.about.in_(abouts)))
    return {Mention(row.recipient, Cause(row.cause), row.about): row.at for row in rows}


def save_mentions(connection: Connection, times: Mapping[Mention, Instant]) -> None:
    _MENTIONS.write(connection, ({**key._asdict(), "at": at} for key, at in times.items()))


def forget(connection: Connection, before: Instant) -> None:
    connection.execute(delete(mentions).where(mentions.c.at < before))
    connection.execute(
        delete(digests).where(digests.c.first_at.is_(None), digests.c.sent_at < before)
    )


def add_addressed(connection: Connection, new: Iterable[AddressedNotice]) -> None:
    rows = [
        {
            "recipient": one.recipient,
            "notice_id": one.notice_id,
            "level": one.level,
            "instead_of": one.instead_of,
            "cause": one.notice.cause,
            "about": one.about,
            "site": one.notice.site,
            "run_id": one.notice.run_id,
            "is_news": one.is_news,
            "notice": dump_notice(one.notice),
        }
        for one in new
    ]
    if rows:  # two refused addresses may pass the same notice on
        connection.execute(upsert(connection, addressed_notices).on_conflict_do_nothing(), rows)


def absorb(connection: Connection, digest: Digest, cause: Cause) -> None:
    """Move into the digest the waiting notices of another cause about the same things."""
    connection.execute(
        addressed_notices.update()
        .where(_waits(digest.recipient, cause), _has_topic_of(digest))
        .values(cause=digest.cause)
    )


def overlap(connection: Connection, digest: Digest, other: Digest) -> bool:
    """Whether both hold a notice about the same thing."""
    both = select(_addressed.about).where(
        _waits(other.recipient, other.cause), _has_topic_of(digest)
    )
    return connection.execute(both.limit(1)).first() is not None


def summarize(connection: Connection, digest: Digest, most_listed: int) -> DigestSummary | None:
    """Count the waiting notices, and read only those to be listed: news, then the oldest."""
    waits = _waits(digest.recipient, digest.cause)
    count, topics, site, last_site, instead_of = connection.execute(
        select(
            func.count(),
            func.count(_addressed.about.distinct()),
            func.min(_addressed.site),
            func.max(_addressed.site),
            func.min(_addressed.instead_of),
        ).where(waits)
    ).one()
    if not count:
        return None
    listed = connection.execute(
        select(_addressed.about, func.count(), func.max(_addressed.notice_id))
        .where(waits)
        .group_by(_addressed.about)
        .order_by(
            func.max(cast(_addressed.is_news, Integer)).desc(), func.min(_addressed.notice_id)
        )
        .limit(most_listed)
    ).all()
    is_last = _addressed.notice_id.in_([last_id for _, _, last_id in listed])
    last_runs = select(_addressed.run_id).where(waits, is_last).correlate(None)
    latest = defaultdict(list)
    for about, notice in connection.execute(
        select(_addressed.about, _addressed.notice)
        .where(waits, is_last | _addressed.run_id.in_(last_runs))
        .order_by(_addressed.notice_id)
    ):
        latest[about].append(load_notice(notice))
    shown = [Topic(about, times, latest[about]) for about, times, _ in listed]
    return DigestSummary(count, topics, site if site == last_site else None, instead_of, shown)


def link_to_message(connection: Connection, digest: Digest, message_id: int) -> None:
    connection.execute(
        addressed_notices.update()
        .where(_waits(digest.recipient, digest.cause))
        .values(message_id=message_id)
    )


def _waits(recipient: str, cause: Cause) -> ColumnElement[bool]:
    return and_(
        _addressed.message_id.is_(None),
        _addressed.recipient == recipient,
        _addressed.cause == cause,
    )


def _has_topic_of(digest: Digest) -> ColumnElement[bool]:
    topics = select(_addressed.about).where(_waits(digest.recipient, digest.cause)).correlate(None)
    return _addressed.about.in_(topics)


def _digests(connection: Connection, condition: ColumnElement[bool]) -> list[Digest]:
    rows = connection.execute(select(digests).where(condition).order_by(*digests.primary_key))
    return [Digest(**{**row._asdict(), "cause": Cause(row.cause)}) for row in rows]

"""Turns notices into messages. Each public function is one transaction of the message sender."""

from slotwise.core.model.clock import NEVER, Instant
from slotwise.core.model.notices import Cause
from slotwise.messages import pacing
from slotwise.messages.routing import AddressBook
from slotwise.messages.wording import MAX_LISTED, compose
from slotwise.store.db.database import Connection
from slotwise.store.notifications import digests, outbox
from slotwise.store.notifications.digests import AddressedNotice, Digest, DigestSummary, Mention

NOTICES_PER_BATCH = 500


def address_notices(connection: Connection, address_book: AddressBook, now: Instant) -> int:
    """Put a batch of notices into their recipients' digests, and return how many were taken."""
    taken = outbox.take_notices(connection, NOTICES_PER_BATCH)
    copies = []
    for one in taken:
        level, addresses = address_book.recipients(one.notice, one.tried_level)
        news_about = pacing.news_about(one.notice)
        copies += [(one, level, Mention(to, one.notice.cause, news_about)) for to in addresses]
    wanted = {mention for _, _, mention in copies}
    mentioned = digests.last_mentions(connection, wanted)
    known = digests.digests_of(connection, {mention.recipient for mention in wanted})
    by_key = {(digest.recipient, digest.cause): digest for digest in known}

    addressed = []
    for one, level, mention in copies:
        notice, to = one.notice, mention.recipient
        last_at = mentioned.get(mention, -NEVER)
        is_news = notice.at - last_at >= pacing.NEWS_AGAIN_AFTER_S
        mentioned[mention] = max(last_at, notice.at)
        digest = by_key.setdefault((to, notice.cause), Digest(to, notice.cause))
        pacing.record_arrival(digest, is_news, now)
        about = pacing.about(notice)
        addressed.append(
            AddressedNotice(to, one.id, notice, level, one.tried_address, about, is_news)
        )

    digests.add_addressed(connection, addressed)
    digests.save_digests(connection, by_key.values())
    digests.save_mentions(connection, {mention: mentioned[mention] for mention in wanted})
    return len(taken)


def write_messages(connection: Connection, recipient: str, url: str | None, now: Instant) -> None:
    """Turn one recipient's due digests into messages. A problem comes before its recovery."""
    own = digests.digests_of(connection, [recipient])
    waiting = {digest.cause: digest for digest in own if digest.first_at is not None}
    if Cause.SUSPENDED in waiting:  # the failures that led to a suspension are sent with it
        digests.absorb(connection, waiting[Cause.SUSPENDED], Cause.FAILED)

    due = {cause for cause, digest in waiting.items() if pacing.due_at(digest) <= now}
    for end in due & pacing.ENDS.keys():
        for problem in waiting.keys() & pacing.ENDS[end]:
            if digests.overlap(connection, waiting[end], waiting[problem]):
                due.add(problem)

    for cause in sorted(due, key=lambda cause: (cause in pacing.ENDS, list(Cause).index(cause))):
        digest = waiting[cause]
        if summary := digests.summarize(connection, digest, MAX_LISTED):
            message = compose(cause, summary, _relapsed(connection, digest, summary), url, now)
            message_id = outbox.add_message(connection, recipient, message.stored())
            digests.link_to_message(connection, digest, message_id)
            pacing.record_message(digest, now)
        else:
            pacing.mark_empty(digest)
    digests.save_digests(connection, [waiting[cause] for cause in due])
    digests.forget(connection, before=now - 2 * pacing.NEWS_AGAIN_AFTER_S)


def _relapsed(connection: Connection, digest: Digest, summary: DigestSummary) -> set[str]:
    """The topics that went wrong again while their good news waited to be sent."""
    ended_at = {
        Mention(digest.recipient, problem, topic.about): topic.latest[-1].at
        for problem in pacing.ENDS.get(digest.cause, ())
        for topic in summary.listed
    }
    problem_at = digests.last_mentions(connection, ended_at) if ended_at else {}
    return {key.about for key, at in ended_at.items() if problem_at.get(key, at) > at}

"""The outbox's tables. A notice is written, addressed, gathered into a message, and sent."""

from sqlalchemy import JSON, BigInteger, Boolean, Column, Index, Integer, LargeBinary, Table, Text

from slotwise.store.tables.base import AnyText, Id, Time, metadata

notices = Table(
    "notices",
    metadata,
    Column("id", Id, primary_key=True),
    Column("notice", JSON, nullable=False),
    # Set on a notice that is back because its message could not be delivered.
    Column("first_id", BigInteger),
    Column("tried_level", Integer),
    Column("tried_address", Text),
    sqlite_autoincrement=True,  # the id outlives the row, in `addressed_notices`
)

# One row for each recipient of a notice, until its message has been sent.
addressed_notices = Table(
    "addressed_notices",
    metadata,
    Column("recipient", Text, primary_key=True),
    Column("notice_id", BigInteger, primary_key=True, autoincrement=False),
    Column("level", Integer, nullable=False),
    Column("instead_of", Text),
    Column("cause", Text, nullable=False),
    Column("about", AnyText, nullable=False),
    Column("site", AnyText),
    Column("run_id", BigInteger),
    Column("is_news", Boolean, nullable=False),
    Column("message_id", BigInteger),
    Column("notice", JSON, nullable=False),
    Index(None, "message_id", "recipient", "cause", "about"),
)

digests = Table(
    "digests",
    metadata,
    Column("recipient", Text, primary_key=True),
    Column("cause", Text, primary_key=True),
    Column("first_at", Time),
    Column("last_at", Time),
    Column("has_news", Boolean, nullable=False),
    Column("sent_at", Time, nullable=False),
    Column("streak", Integer, nullable=False),
    Column("news_sent_at", Time, nullable=False),
    Column("news_streak", Integer, nullable=False),
)

# When a recipient last had a notice of a cause about a task, a site or an environment.
mentions = Table(
    "mentions",
    metadata,
    Column("about", AnyText, primary_key=True),
    Column("recipient", Text, primary_key=True),
    Column("cause", Text, primary_key=True),
    Column("at", Time, nullable=False, index=True),
)

# The deadlines that an owner has been warned of.
deadline_warnings = Table(
    "deadline_warnings",
    metadata,
    Column("site", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("ready_by", BigInteger, primary_key=True, autoincrement=False),
)

# Messages that wait to be sent. Each holds its whole content, so it needs no notice.
messages = Table(
    "messages",
    metadata,
    Column("id", Id, primary_key=True),
    Column("recipient", Text, nullable=False, index=True),
    Column("content", JSON, nullable=False),
    # A subscription's mail has the key of its row in `served_recipients`.
    Column("served_run_id", BigInteger, index=True),
    Column("served_recipient", AnyText),
    sqlite_autoincrement=True,
)

stuck_routes = Table(
    "stuck_routes",
    metadata,
    Column("route", Text, primary_key=True),
    Column("since", Time, nullable=False),
    Column("cause", AnyText, nullable=False),
)

# A subscription's images and PDFs, deleted with their message.
attachments = Table(
    "attachments",
    metadata,
    Column("message_id", BigInteger, primary_key=True, autoincrement=False),
    Column("position", Integer, primary_key=True, autoincrement=False),
    Column("name", AnyText, nullable=False),
    Column("media_type", Text, nullable=False),
    Column("size", Integer, nullable=False),
    Column("data", LargeBinary, nullable=False),
)

# The recipients whose mail a subscription's run has queued. Retries use the first run's id.
served_recipients = Table(
    "served",
    metadata,
    Column("run_id", BigInteger, primary_key=True, autoincrement=False),
    Column("recipient", AnyText, primary_key=True),
    Column("at", Time, nullable=False, index=True),
    Column("refusal", AnyText),  # why the mail was given up; a retry then queues another
)

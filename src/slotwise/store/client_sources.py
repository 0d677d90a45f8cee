"""Takes a deleted source from the API clients, so that a new source of that name is not theirs."""

from dataclasses import replace

from sqlalchemy import select

from slotwise.store.accounts.clients import delete_client, issued_clients, save_client
from slotwise.store.accounts.users import lock_accounts
from slotwise.store.audit import SYSTEM_ACTOR, AuditEvent, record
from slotwise.store.db.database import Transaction
from slotwise.store.tables.coordination import lease


def clear_sources(transaction: Transaction, deleted: set[str]) -> None:
    """Do this within the leader's commit. A client that is left with nothing is revoked."""
    lock_accounts(transaction)
    events = []
    for client in issued_clients(transaction.connection):
        if not (lost := deleted.intersection(client.sources)):
            continue
        kept = tuple(it for it in client.sources if it not in lost)
        if stays := kept or client.sites:
            save_client(transaction, replace(client, sources=kept))
        else:
            delete_client(transaction, client.token_hash)
        action = "revoke_role" if stays else "revoke_client"
        details = (f"{client.role} for the source {it}, which was deleted" for it in sorted(lost))
        events += [AuditEvent(SYSTEM_ACTOR, action, client.name, detail=it) for it in details]
    record(transaction, events, transaction.connection.scalar(select(lease.c.led_until)) or 0.0)

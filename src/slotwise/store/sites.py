"""Keeps what a deleted site leaves behind from passing to a new site of the same name.

Its roles go. Its runs and external jobs stay for the admins, and are hidden from the people of the
new site.
"""

from collections.abc import Collection, Iterator
from dataclasses import replace

from sqlalchemy import Connection, func, select

from slotwise.core.model.clock import Instant
from slotwise.store.accounts.auth_tokens import TokenPurpose, delete_tokens
from slotwise.store.accounts.clients import delete_client, issued_clients, save_client
from slotwise.store.accounts.users import all_users, lock_accounts, save_user
from slotwise.store.audit import SYSTEM_ACTOR, AuditEvent, record, was_deleted
from slotwise.store.db.bulk import BulkWriter, replacing
from slotwise.store.db.database import Transaction
from slotwise.store.tables.coordination import lease
from slotwise.store.tables.work import earlier_runs, runs

_EARLIER_RUNS = BulkWriter(earlier_runs, replacing())


def clear_sites(transaction: Transaction, added: Collection[str], deleted: Collection[str]) -> None:
    """Do what adding and deleting these sites calls for, within the leader's commit."""
    connection = transaction.connection
    # Release 0.1.0 left a deleted site's roles in place, so they may still be there.
    reused = {site for site in added if was_deleted(connection, site)}
    now = connection.scalar(select(lease.c.led_until)) or 0.0
    rows = [
        {"site": site, "last_run_id": last_run_id(connection, site) or 0, "added_at": now}
        for site in reused
    ]
    _EARLIER_RUNS.write(connection, rows)
    if sites := {*deleted, *reused}:
        lock_accounts(transaction)
        events = [
            *_remove_from_users(transaction, sites),
            *_remove_from_clients(transaction, sites),
        ]
        record(transaction, events, now)


def last_run_id(connection: Connection, site: str) -> int | None:
    last: int | None = connection.scalar(select(func.max(runs.c.id)).where(runs.c.site == site))
    return last


def load_earlier_runs(connection: Connection) -> dict[str, int]:
    """For each site that took the name of a deleted one, the last run of the deleted one."""
    rows = connection.execute(select(earlier_runs))
    return {row.site: row.last_run_id for row in rows if row.last_run_id}


def load_reuse_times(connection: Connection) -> dict[str, Instant]:
    """For each site that took the name of a deleted one, when it did so."""
    rows = connection.execute(select(earlier_runs))
    return {row.site: row.added_at for row in rows if row.added_at}


def _remove_from_users(transaction: Transaction, sites: set[str]) -> Iterator[AuditEvent]:
    for user in all_users(transaction.connection):
        if not (lost := sites & user.sites):
            continue
        grants = {site: role for site, role in user.grants.items() if site not in lost}
        memberships = tuple(it for it in user.memberships if it.site not in lost)
        save_user(transaction, replace(user, grants=grants, memberships=memberships))
        if not user.is_admin:  # an admin can do just what they could before
            delete_tokens(transaction, user.name, TokenPurpose.SESSION)
        roles = {it.site: f"Tableau's {it.site_role}" for it in user.memberships} | {**user.grants}
        for site in sorted(lost):
            yield _event("revoke_role", user.name, site, roles[site])


def _remove_from_clients(transaction: Transaction, sites: set[str]) -> Iterator[AuditEvent]:
    for client in issued_clients(transaction.connection):
        if not (lost := sites.intersection(client.sites)):
            continue
        sites_left = tuple(site for site in client.sites if site not in lost)
        if kept := sites_left or client.sources:
            save_client(transaction, replace(client, sites=sites_left))
        else:
            delete_client(transaction, client.token_hash)
        for site in sorted(lost):
            yield _event("revoke_role" if kept else "revoke_client", client.name, site, client.role)


def _event(action: str, name: str, site: str, role: str) -> AuditEvent:
    return AuditEvent(SYSTEM_ACTOR, action, name, site, f"{role} of {site}, which was deleted")

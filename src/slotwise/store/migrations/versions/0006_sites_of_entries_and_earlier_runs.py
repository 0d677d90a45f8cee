"""The sites that each audit entry concerns, and the runs of deleted sites.

Release 0.1.0 stored no site with a change of access or of limits. This reads the log from its
beginning, and takes the sites from the words that the release wrote. No stored value is changed.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

BATCH_ROWS = 500

_audit = sa.table("audit", *map(sa.column, ("id", "action", "site", "subject", "detail", "sites")))
_definitions = sa.table(
    "definitions", sa.column("section"), sa.column("site"), sa.column("body", sa.JSON())
)
_users = sa.table("users", sa.column("key"), sa.column("name"))
_memberships = sa.table("memberships", sa.column("user_key"), sa.column("site"))

_ROLE_OF = r"(?:^|, )(?:manager|viewer|member) of "
_SITE_KEYS = "concurrent|daily_hours|content_url|token|password|connected_app|render_with"
_SITE_IN_ENVIRONMENT = re.compile(
    rf"^(?:limits\.)?sites\.(.+?)\.(?:{_SITE_KEYS})[.:]", re.MULTILINE
)
_HANDOVER = ("cut_over", "roll_back", "suspend_in_tableau", "resume_in_tableau")
_ACTIONS = (
    *("add_site", "delete_site", "add_environment", "change_environment", "delete_environment"),
    *("add_user", "grant_role", "revoke_role", "change_role", "set_email", "remove_user"),
    *("add_client", "revoke_client", *_HANDOVER),
)


def upgrade() -> None:
    op.create_table(
        "earlier_runs",
        sa.Column("site", sa.Text(), nullable=False),
        sa.Column("last_run_id", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("site", name=op.f("earlier_runs_key")),
    )
    op.add_column("audit", sa.Column("sites", sa.Text(), nullable=True))
    reader = _LogReader()
    for entry in _entries():
        if sites := reader.sites_of(entry):
            fill_in = _audit.update().where(_audit.c.id == entry.id)
            op.get_bind().execute(fill_in.values(sites=f"/{'/'.join(sorted(sites))}/"))
    where = sa.text("sites IS NOT NULL")
    op.create_index("audit_of_sites", "audit", ["id"], sqlite_where=where, postgresql_where=where)


class _LogReader:
    """Follows which sites there were, and who had a role where, since a removal names no site."""

    def __init__(self) -> None:
        self._sites: set[str] = set()
        self._held: defaultdict[str, set[str]] = defaultdict(set)  # by user or client
        self._signed_in_to: defaultdict[str, set[str]] = defaultdict(set)  # by user
        self._imported: defaultdict[str, set[str]] = defaultdict(set)  # by schedule
        connection = op.get_bind()
        joined = sa.select(_users.c.name, _memberships.c.site)
        for name, site in connection.execute(joined.where(_users.c.key == _memberships.c.user_key)):
            self._signed_in_to[name].add(site)
        for section, site, body in connection.execute(sa.select(_definitions)):
            if section in ("task", "chain") and "imported" in body:
                self._imported[body.get("schedule")].add(site)

    def sites_of(self, entry: sa.Row[Any]) -> set[str]:
        action, subject, detail = entry.action, entry.subject, entry.detail
        if action.endswith("_site"):
            (self._sites.add if action == "add_site" else self._sites.discard)(subject)
            return set()  # it has its site already
        if action.endswith("_environment"):
            is_default = re.search(r"^limits\.default\.", detail, re.MULTILINE)
            return {*_SITE_IN_ENVIRONMENT.findall(detail), *(self._sites if is_default else ())}
        if action in _HANDOVER:
            return self._imported[subject]
        if action in ("remove_user", "revoke_client"):
            return self._held.pop(subject, set())
        if action == "set_email":
            return self._held[subject]
        named = self._named_in(action, subject, detail)
        if action == "revoke_role":
            self._held[subject] -= named
        else:
            self._held[subject] |= named
        return named

    def _named_in(self, action: str, subject: str, detail: str) -> set[str]:
        if action == "change_role":
            return {detail.removeprefix("in Tableau's site ").rpartition(": ")[0]}
        if (action, detail) == ("add_user", "Tableau"):
            return self._signed_in_to[subject]
        named = set(re.split(_ROLE_OF, detail)[1:])
        if action == "add_client":  # a list, though a site's name may hold a comma too
            return {
                site for site in self._sites if any(f", {site}, " in f", {it}, " for it in named)
            }
        return named


def _entries() -> Iterator[sa.Row[Any]]:
    page = query = sa.select(_audit).where(_audit.c.action.in_(_ACTIONS)).order_by(_audit.c.id)
    while rows := op.get_bind().execute(page.limit(BATCH_ROWS)).all():
        yield from rows
        page = query.where(_audit.c.id > rows[-1].id)

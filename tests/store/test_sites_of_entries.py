"""Migration 0006, on the words in which release 0.1.0 wrote the audit log."""

from sqlalchemy import column, insert, table

from slotwise.store.audit import AuditFilter, find_entries
from slotwise.store.schema import migrate
from tests.support.installations import go_back_to

ODD = "R.D, EU"
# The action, the subject, the detail, and the sites that the entry concerns.
LOG = [
    *(("add_site", site, "", {site}) for site in ("fin", "hr", ODD)),
    (
        "add_user",
        "ann",
        f"local, a@example.com, admin, member of fin, viewer of {ODD}",
        {"fin", ODD},
    ),
    ("add_user", "fin", "local", set()),
    ("sign_in", "ann", "with a password, from fin", set()),
    ("grant_role", "ann", "manager of hr", {"hr"}),
    ("revoke_role", "ann", "member of fin", {"fin"}),
    ("revoke_role", "ann", "admin", set()),
    ("set_email", "ann", "none", {"hr", ODD}),
    ("remove_user", "ann", "", {"hr", ODD}),
    ("change_role", "bob", "in Tableau's site hr: Creator -> removed", {"hr"}),
    ("add_client", "ci", f"viewer of {ODD}, fin, until 2027-01-04 00:00:00 UTC", {"fin", ODD}),
    ("add_client", "ops", "admin", set()),
    ("revoke_client", "ci", "", {"fin", ODD}),
    ("change_environment", "prod", "slots: 1 -> 2", set()),
    (
        "change_environment",
        "prod",
        f'limits.sites.{ODD}.concurrent.flow: 1 -> 2\nsites.hr.content_url: (not set) -> "People"',
        {"hr", ODD},
    ),
    ("delete_site", "hr", "", {"hr"}),
    ("change_environment", "prod", "limits.default.daily_hours: 4 -> 5", {"fin", ODD}),
]


def test_each_site_finds_the_entries_that_the_release_stored(database):
    go_back_to(database, "0003")
    rows = [
        {"at": 1.0, "actor": "root", "action": action, "subject": subject, "detail": detail}
        | {"site": subject if action.endswith("_site") else None}
        for action, subject, detail, _ in LOG
    ]
    with database.write() as transaction:
        transaction.connection.execute(insert(table("audit", *map(column, rows[0]))), rows)

    migrate(database)

    with database.read() as connection:
        for site in ("fin", "hr", ODD):
            found = find_entries(connection, AuditFilter(site=site), 100)[::-1]
            expected = [it[:3] for it in LOG if site in it[3]]
            assert [(it.action, it.subject, it.detail) for it in found] == expected

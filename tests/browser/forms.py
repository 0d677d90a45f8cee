"""The table of all forms that post. `test_forms.py` tries each row in Chromium.

In any text, `{n}` stands for a name that is new in each test, and `{me}` for the admin who acts.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from slotwise.config.keys import Key
from tests.access.forms import PASSWORD
from tests.support.editing import ADMIN, add, change
from tests.support.handover import distant_schedule
from tests.support.server import LOCAL, command_task
from tests.support.waiting import eventually

NEW_PASSWORD = "a quite different one"


@dataclass(frozen=True)
class PageForm:
    route: str
    page: str
    button: str
    effects: str  # the audit log's actions, and `errand` for a reading of Tableau
    says: str  # on the page that follows
    # Makes what the form needs, from the server and `n`. It may return more values for the texts.
    given: Callable = lambda server, n: None
    typed: Mapping[str, str] = field(default_factory=dict)  # by label
    within: str = "main"  # a selector for the part of the page that has the form
    before: Callable = lambda visit: None  # leads from `page` to the form
    variant: str = ""

    def __str__(self):
        return f"{self.route} {self.variant}".strip()

    @property
    def is_public(self):
        return self.route.startswith("/sign-in")

    @property
    def has_password(self):
        return any("password" in label.lower() for label in self.typed)


def task(server, n):
    add(server, "task", f"fin/{n}", **command_task())


def chain(server, n):
    add(server, "chain", f"fin/{n}", steps=["step"])


def schedule(server, n):
    add(server, "schedule", n, daily="03:00")


def calendar(server, n):
    add(server, "calendar", n)


def environment(server, n):
    add(server, "environment", n, **LOCAL["etl"])


def source(server, n):
    add(server, "source", n, concurrent=2)


def site(server, n):
    add(server, "site", n)


def a_source(server, n):
    add(server, "source", n)


def user(server, n):
    server.post("/users", name=n, password=PASSWORD, roles={"fin": "viewer"})
    server.as_user(n)


def client(server, n):
    server.post("/clients", name=n, role="admin")


def invitation(server, n):
    server.post("/users", name=n, admin=True)
    return {"link": server.post(f"/users/{n}/link")["path"]}


def paused(make, scope, name="{n}"):
    def given(server, n):
        make(server, n)
        server.post("/pause", scope=scope, names=[name.format(n=n)])

    return given


def ended_run(server, n):
    task(server, n)
    [run] = server.post("/runs", names=[f"fin/{n}"])
    server.result(run)
    return {"run": run["id"]}


def failed_run(server, n):
    add(server, "task", f"fin/{n}", **command_task("false"))
    server.result(server.post("/runs", names=[f"fin/{n}"])[0])


def waiting_run(server, n):
    add(server, "environment", n, type="local", slots=1)
    for name in (n, f"{n}-first"):
        add(server, "task", f"fin/{name}", environment=n, command=server.latch.command)
    server.post("/runs", names=[f"fin/{n}-first"])
    return {"run": server.post("/runs", names=[f"fin/{n}"])[0]["id"]}


def switched(off):
    def given(server, n):
        server.request("PUT", "/switch", json={"off": off})

    return given


def reading(server, n):
    timetable, source = (
        server.tableau.timetable,
        server.tableau.add_site("fin").add_datasource(f"A/{n}"),
    )
    timetable.refresh(timetable.add(distant_schedule(n)), source)
    errand = server.post("/tableau/imports", environment="prod", timezone="UTC")["id"]
    eventually(lambda: server.get(f"/tableau/errands/{errand}")["ended"])
    return {"errand": errand}


def imported(server, n):
    errand = reading(server, n)["errand"]
    server.as_user("root", admin=True).post(f"/admin/handover/imports/{errand}/apply")


def save_while_signed_out(visit):
    visit.control("E-mail").fill("kept@example.com")
    visit.page.context.clear_cookies(name=re.compile("session"))
    visit.press("Save")


def save_with_an_unknown_owner(visit):
    visit.control("Owner").fill("nobody here")
    visit.press("Save")


def delete_what_has_changed(visit):
    change(visit.server, ADMIN, Key("schedule", visit.text("{n}")), daily="06:00")
    visit.press("Delete")


def work_forms(noun, make, typed):
    home = f"/{noun}s"
    one, page = home + "/{site}/{name}", home + "/fin/{n}"
    new, create = f"{home}/new?site=fin&kind=command", f"Create {noun}"
    return [
        PageForm(
            f"{home}/new",
            new,
            create,
            f"add_{noun}",
            "Created fin/{n}.",
            typed={"Name": "{n}", **typed},
        ),
        PageForm(
            f"{one}/edit",
            f"{page}/edit",
            "Save",
            f"change_{noun}",
            "By {me}",
            make,
            {"Description": "By {me}"},
        ),
        PageForm(f"{one}/delete", page, "Delete", f"delete_{noun}", "Deleted fin/{n}.", make),
        PageForm(
            f"{one}/rename",
            f"{page}/rename",
            "Rename",
            f"rename_{noun}",
            "fin/{n}-new",
            make,
            {"New name": "{n}-new"},
        ),
        PageForm(f"{one}/run", page, "Run now", "run", "Asked for run", make),
        PageForm(f"{one}/pause", f"{page}/pause", "Pause", "pause", "Paused fin/{n}.", make),
        PageForm(
            f"{one}/resume",
            page,
            "Resume",
            "resume",
            "Resumed fin/{n}.",
            paused(make, "name", "fin/{n}"),
        ),
    ]


def admins_forms(noun, home, query, make, typed):
    one, page, create = home + "/{name}", home + "/{n}/edit", f"Create {noun}"
    return [
        PageForm(
            f"{home}/new",
            f"{home}/new{query}",
            create,
            f"add_{noun}",
            "Created {n}.",
            typed={"Name": "{n}", **typed},
        ),
        PageForm(f"{one}/edit", page, "Save", f"change_{noun}", "Saved {n}.", make, typed),
        PageForm(f"{one}/delete", page, "Delete", f"delete_{noun}", "Deleted {n}.", make),
    ]


def user_form(verb, button, effects, says, **typed):
    return PageForm(
        "/admin/users/{name}/" + verb, "/admin/users/{n}", button, effects, says, user, typed
    )


ENVIRONMENTS, HANDOVER, ROW = "/admin/environments", "/admin/handover", "tr:has-text('{n}')"
SIGN_IN = {"Name": "{me}", "Password": PASSWORD}

FORMS = [
    *work_forms("task", task, {"Command": "true"}),
    *work_forms("chain", chain, {"Task": "step"}),
    PageForm(
        "/tasks/run-content",
        "/tasks/run-content?site=fin",
        "Run now",
        "run",
        "Asked for run",
        typed={"Data source": "Sales/Orders"},
    ),
    PageForm(
        "/runs/{run_id}/retry", "/runs/{run}", "Run again", "retry", "retries run {run}.", ended_run
    ),
    PageForm(
        "/runs/{run_id}/cancel",
        "/runs/{run}",
        "Cancel",
        "cancel",
        "Run {run} is cancelled.",
        waiting_run,
    ),
    PageForm(
        "/runs/cancel",
        "/runs/cancel?task=fin/{n}",
        "Cancel 1 run",
        "cancel",
        "Cancelled 1 run.",
        waiting_run,
    ),
    PageForm(
        "/runs/retry",
        "/runs/retry?task=fin/{n}",
        "Retry 1 run",
        "retry",
        "Retried 1 run.",
        failed_run,
    ),
    PageForm(
        "/tasks/{site}/{name}/edit",
        "/tasks/fin/{n}/edit",
        "Save anyway",
        "change_task",
        "Saved fin/{n}.",
        task,
        within="#confirm",
        before=save_with_an_unknown_owner,
        variant="confirmed",
    ),
    PageForm(
        "/schedules/{name}/delete",
        "/schedules/{n}/edit",
        "Delete anyway",
        "delete_schedule",
        "Deleted {n}.",
        schedule,
        before=delete_what_has_changed,
        variant="confirmed",
    ),
    *admins_forms("calendar", "/calendars", "", calendar, {"Country": "DE"}),
    *admins_forms("schedule", "/schedules", "", schedule, {"At": "04:15"}),
    *admins_forms("source", "/admin/sources", "", source, {"Jobs at once": "3"}),
    *admins_forms("environment", ENVIRONMENTS, "?type=local", environment, {"Slots": "3"}),
    PageForm(
        ENVIRONMENTS + "/{name}/pause",
        ENVIRONMENTS + "/{n}/pause",
        "Pause",
        "pause",
        "Paused {n} until",
        environment,
        {"Until": "2h", "Reason": "Patching"},
    ),
    PageForm(
        ENVIRONMENTS + "/{name}/resume",
        ENVIRONMENTS,
        "Resume",
        "resume",
        "Resumed {n}.",
        paused(environment, "environment"),
        within=ROW,
    ),
    PageForm(
        "/admin/switch", ENVIRONMENTS, "Switch on", "switch", "is switched on.", switched(off=True)
    ),
    PageForm(
        "/limits/edit",
        "/limits/edit?environment={n}",
        "Save",
        "change_environment",
        "are saved",
        environment,
        {"Commands at once": "2"},
    ),
    PageForm(
        "/admin/settings",
        "/admin/settings",
        "Save",
        "change_settings",
        "Saved the settings.",
        typed={"Address of Slotwise, for links in messages": "http://localhost/{n}"},
    ),
    PageForm(
        "/admin/sites", "/admin/sites", "Add site", "add_site", "Added {n}.", typed={"Name": "{n}"}
    ),
    PageForm(
        "/admin/sites/{name}/delete",
        "/admin/sites/{n}/delete",
        "Delete {n}",
        "delete_site",
        "Deleted {n}.",
        site,
    ),
    PageForm(
        "/sites/{name}",
        "/sites/{n}",
        "Save",
        "change_site",
        "Saved {n}.",
        site,
        {"E-mail address or channel": "{n}@example.com"},
    ),
    PageForm("/sites/{name}/pause", "/sites/{n}/pause", "Pause", "pause", "Paused {n}.", site),
    PageForm(
        "/sites/{name}/resume",
        "/sites/{n}",
        "Resume the site",
        "resume",
        "Resumed {n}.",
        paused(site, "site"),
    ),
    PageForm(
        "/sources/{name}/pause", "/sources/{n}/pause", "Pause", "pause", "Paused {n}.", a_source
    ),
    PageForm(
        "/sources/{name}/resume",
        "/pauses",
        "Resume",
        "resume",
        "Resumed {n}.",
        paused(a_source, "source"),
        within="#pause-source-{n}",
    ),
    PageForm(
        f"{HANDOVER}/imports",
        HANDOVER,
        "Read Tableau",
        "errand",
        "by {me}",
        typed={"Time zone": "UTC"},
    ),
    PageForm(
        HANDOVER + "/imports/{id}/apply",
        HANDOVER + "/imports/{errand}",
        "Apply",
        "add_schedule add_task",
        "Applied 2 changes.",
        reading,
    ),
    PageForm(
        f"{HANDOVER}/previews",
        HANDOVER,
        "Preview",
        "errand",
        "Cutover preview",
        imported,
        within=ROW,
    ),
    PageForm(
        f"{HANDOVER}/comparisons",
        f"{HANDOVER}/comparisons",
        "Compare",
        "errand",
        "Comparison with Tableau",
        imported,
    ),
    PageForm(f"{HANDOVER}/syncs", HANDOVER, "Sync now", "errand", "by {me}", imported),
    PageForm("/admin/backups", "/admin/backups", "Back up now", "backup", "Backed up."),
    PageForm(
        "/admin/users",
        "/admin/users",
        "Add user",
        "add_user make_link",
        "Send this to {n}",
        typed={"Name": "{n}"},
    ),
    user_form("grant", "Grant", "grant_role", "Granted {n}", Role="manager", Site="hr"),
    user_form("revoke", "Revoke", "revoke_role", "Revoked the role of {n}."),
    user_form("email", "Save", "set_email", "Saved.", **{"E-mail": "{n}@example.com"}),
    user_form("link", "Make a password link", "make_link", "Send this to {n}"),
    user_form("sign-out", "Sign out everywhere", "sign_out", "Signed {n} out"),
    user_form("remove", "Remove", "remove_user", "Removed {n}."),
    PageForm(
        "/admin/clients",
        "/admin/clients",
        "Make client",
        "add_client",
        "The token of {n}",
        typed={"Name": "{n}", "Role": "admin"},
    ),
    PageForm(
        "/admin/clients/{name}/revoke",
        "/admin/clients",
        "Revoke",
        "revoke_client",
        "Revoked {n}.",
        client,
        within=ROW,
    ),
    PageForm(
        "/account/password",
        "/account",
        "Change password",
        "set_password sign_in",
        "Your password is changed",
        typed={
            "Present password": PASSWORD,
            "New password": NEW_PASSWORD,
            "New password again": NEW_PASSWORD,
        },
    ),
    PageForm(
        "/account/sign-out", "/account", "Sign out everywhere", "sign_out", "You have signed out."
    ),
    PageForm(
        "/sign-out",
        "/account",
        "Sign out",
        "sign_out",
        "You have signed out.",
        within="#user-menu",
        before=lambda visit: visit.page.click("#user-menu summary"),
    ),
    PageForm(
        "/sign-in",
        "/sign-in?next=/account",
        "Sign in",
        "sign_in",
        "Signed-in browsers",
        typed=SIGN_IN,
    ),
    PageForm(
        "/sign-in/again",
        "/admin/users/{me}",
        "Sign in",
        "sign_in",
        "It holds all that you filled in at /admin/users/{me}/email.",
        typed=SIGN_IN,
        before=save_while_signed_out,
    ),
    PageForm(
        "/sign-in/link/{token}",
        "{link}",
        "Save and sign in",
        "set_password sign_in",
        "Now",
        invitation,
        {"Password": PASSWORD, "Password again": PASSWORD},
    ),
]

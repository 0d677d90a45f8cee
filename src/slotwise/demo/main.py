"""Runs the demo: a stand-in, and a server in a folder that is thrown away afterwards."""

import shlex
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from slotwise.core.model.clock import Instant
from slotwise.demo import sample
from slotwise.demo.content import MEMBER, MEMBER_SITE, DemoContent
from slotwise.demo.history import DemoHistory
from slotwise.demo.pipelines import LivePipelines
from slotwise.server import main
from slotwise.server.settings import DEFAULT_HOST, NodeSettings, own_database_url
from slotwise.server.state_folder import StateFolder
from slotwise.services.access import Caller, Role
from slotwise.services.backend import Backend
from slotwise.services.people import links, users
from slotwise.standin import Plan, StandIn
from slotwise.store.db.database import Database
from slotwise.store.schema import migrate

NAME = "demo"


def serve(port: int) -> None:
    """Run the demo. It ignores SLOTWISE_HOME and SLOTWISE_DB, so it touches no real data."""
    with (
        tempfile.TemporaryDirectory(prefix="slotwise-demo-") as home,
        StandIn(sample.SLOTS) as tableau,
        ExitStack() as stack,
    ):
        folder = StateFolder(Path(home))
        settings = NodeSettings(
            folder, own_database_url(folder), DEFAULT_HOST, port, NAME, demo=True
        )
        started_at = time.time()
        address = _populate(settings, tableau, started_at)

        def begin(backend: Backend, url: str) -> None:
            pipelines = LivePipelines(backend, started_at)
            pipelines.start()
            stack.callback(pipelines.stop)
            backend.forecasts.latest(0)  # begun now, so that the first answer has an expected time
            _print_welcome(folder, backend, url, address)

        main.serve(settings, None, begin)


def _populate(settings: NodeSettings, tableau: StandIn, now: Instant) -> str:
    """Returns the address of a dashboard to ask about."""
    estate = sample.sample_estate()
    content = DemoContent(estate, tableau, now)
    documents = sample.make_documents(estate, tableau, settings.folder.path)
    history = DemoHistory(estate, documents, now)
    history.learn_connections(content.by_task)
    with closing(Database(settings.database_url)) as database:
        migrate(database)
        history.play(content, database)
        history.submit_running_jobs(tableau, content.by_task)
        history.save(database)
    # Someone else's job, started in Tableau itself.
    tableau.submit(content.sandbox, Plan(duration_s=900), priority=20)
    return content.address


def _print_welcome(folder: StateFolder, backend: Backend, url: str, address: str) -> None:
    caller = Caller(NAME, is_admin=True)
    users.add_user(backend, caller, users.NewUser(NAME, admin=True))
    users.add_user(backend, caller, users.NewUser(MEMBER, roles={MEMBER_SITE: Role.MEMBER}))
    print(
        "The demo runs on a stand-in for Tableau, with made-up data. Ctrl-C throws it away.\n\n"
        f"Sign in with this link, which works once:\n"
        f"{url}{links.issue_sign_in_link(backend, NAME)}\n\n"
        "Is this dashboard up to date? Paste its address under Freshness:\n"
        f"{address}\n\n"
        "To see it as its owner, who is only a member, open this in a private window:\n"
        f"{url}{links.issue_sign_in_link(backend, MEMBER)}\n\n"
        "Or try the command line in another terminal:\n"
        f"export SLOTWISE_HOME={shlex.quote(str(folder.path))}\n"
        "slotwise runs --status queued\n"
        "slotwise forecast --site analytics\n"
        f"slotwise fresh {shlex.quote(address)}\n"
        "slotwise unused\n",
        flush=True,
    )

"""Runs the demo: a stand-in, and a server in a folder that is thrown away afterwards."""

import shlex
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from slotwise.core.model.clock import Instant
from slotwise.demo import sample
from slotwise.demo.history import DemoHistory
from slotwise.demo.pipelines import LivePipelines
from slotwise.server import main
from slotwise.server.settings import DEFAULT_HOST, NodeSettings, own_database_url
from slotwise.server.state_folder import StateFolder
from slotwise.services.access import Caller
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
        _populate(settings, tableau, started_at)

        def begin(backend: Backend, url: str) -> None:
            pipelines = LivePipelines(backend, started_at)
            pipelines.start()
            stack.callback(pipelines.stop)
            _print_welcome(folder, backend, url)

        main.serve(settings, None, begin)


def _populate(settings: NodeSettings, tableau: StandIn, now: Instant) -> None:
    estate = sample.sample_estate()
    contents = sample.publish(estate, tableau)
    history = DemoHistory(estate, sample.make_documents(estate, tableau, settings.folder.path), now)
    history.learn_connections(contents)
    history.learn_lineage(contents)
    history.play()
    history.submit_running_jobs(tableau, contents)
    by_hand = tableau.add_site("sales").add_workbook("Sales/Sandbox", Plan(duration_s=900))
    tableau.submit(by_hand, priority=20)  # someone else's job, started in Tableau itself
    with closing(Database(settings.database_url)) as database:
        migrate(database)
        history.save(database)


def _print_welcome(folder: StateFolder, backend: Backend, url: str) -> None:
    users.add_user(backend, Caller(NAME, is_admin=True), users.NewUser(NAME, admin=True))
    print(
        "The demo runs on a stand-in for Tableau, with made-up data. Ctrl-C throws it away.\n\n"
        f"Sign in with this link, which works once:\n"
        f"{url}{links.issue_sign_in_link(backend, NAME)}\n\n"
        "Or try the command line in another terminal:\n"
        f"export SLOTWISE_HOME={shlex.quote(str(folder.path))}\n"
        "slotwise runs --status queued\n"
        "slotwise forecast --site analytics\n",
        flush=True,
    )

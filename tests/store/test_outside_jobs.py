import json
import re
from contextlib import closing

from sqlalchemy import event, text

from slotwise.core.model.clock import HOUR, MINUTE
from slotwise.core.model.jobs import EndedJob, RemoteJob
from slotwise.core.model.setup import Kind
from slotwise.store import revisions, stored_state
from slotwise.store.db.database import Database
from slotwise.store.ended_jobs import newest_first
from slotwise.store.schema import migrate
from tests.support.rig import Rig, extract


def test_an_outside_job_that_ends_writes_none_of_the_others(database):
    rig, written = Rig(database), []
    for number in range(200):
        rig.world.add(f"a/theirs-{number}", takes_s=HOUR if number else MINUTE)
    rig.apply({"a/t": extract()})

    @event.listens_for(database.engine, "before_cursor_execute")
    def note(_connection, _cursor, statement, parameters, *_):
        if not statement.startswith("SELECT"):
            written.append(str(parameters))

    rig.wait(30 * MINUTE)
    assert rig.board().queues["prod"].external_jobs.running == 199
    assert set(re.findall("theirs-[0-9]+", "".join(written))) == {"theirs-0"}


def test_outside_jobs_stored_in_the_first_schema_still_count(database_url):
    job = {"id": "j", "kind": "extract", "title": "Orders ✓", "created_at": 1.0, "began_at": 2.0}
    state = {"name": "prod", "down_cause": "none", "outside_jobs": {"finance": [job]}}
    with closing(Database(database_url)) as database:
        with revisions.schema_transaction(database) as transaction:
            revisions.upgrade(transaction.connection, "0001")
            add = text("INSERT INTO environment_states VALUES ('prod', :state)")
            transaction.connection.execute(add, {"state": json.dumps(state)})
        migrate(database)
        with database.read() as connection:
            found = stored_state.load_state(connection, 0.0).environments["prod"]
    assert found.down_cause == "none"
    assert found.outside_jobs == {"finance": (RemoteJob("j", Kind.EXTRACT, "Orders ✓", 1.0, 2.0),)}


def test_ended_jobs_stored_without_results_open_once_each(database_url):
    job = {"id": "j", "kind": "flow", "title": "", "created_at": 1799020800.25, "began_at": 2e9}
    rows = [{"site": site, "job": json.dumps(job), "at": at} for site, at in [("a", 3), ("b", 4)]]
    add = "INSERT INTO ended_outside_jobs (environment, site, job, ended_at)"
    with closing(Database(database_url)) as database:
        with revisions.schema_transaction(database) as transaction:
            revisions.upgrade(transaction.connection, "0007")
            transaction.connection.execute(text(f"{add} VALUES ('prod', :site, :job, :at)"), rows)
        migrate(database)
        found = list(newest_first(database, None, job["created_at"], None))
    assert found == [EndedJob("prod", "b", RemoteJob(**job), 4.0)]

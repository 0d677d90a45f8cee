"""Tableau's own client keeps the stand-in from merely echoing our connector."""

import pytest
import tableauserverclient as tsc
from tableauserverclient.server.endpoint.exceptions import JobCancelledException, JobFailedException

from slotwise.standin import Connection, Plan, StandIn, Status
from tests.standin.official_client import sign_in


@pytest.fixture
def tableau():
    with StandIn() as tableau:
        yield tableau


@pytest.fixture
def finance(tableau):
    return tableau.add_site("finance")


@pytest.fixture
def server(tableau, finance):
    return sign_in(tableau, "finance")


def test_it_signs_in_switches_site_and_signs_out(tableau, finance, server):
    assert (server.version, server.site_id, server.user_id) == (
        "3.28",
        finance.id,
        tableau.admin.id,
    )
    sales = tableau.add_site("sales")
    for _ in range(2):
        server.auth.switch_site(tsc.SiteItem("Sales", "sales"))
        assert server.site_id == sales.id
    server.auth.sign_out()
    assert [each.status for each in tableau.requests("switch_site", "sign_out")] == [200, 403, 204]


def test_a_wrong_secret_is_refused(tableau, finance):
    with pytest.raises(tsc.FailedSignInError, match="401001"):
        sign_in(tableau, "finance", secret="wrong")


def test_a_second_sign_in_ends_the_first_session(tableau, server):
    sign_in(tableau, site="")
    with pytest.raises(tsc.FailedSignInError, match="401002"):
        server.projects.get()


def test_it_pages_and_filters_content(finance, server):
    items = [finance.add_datasource(f"EU/Sales/Item {number}") for number in range(250)]
    board = finance.add_workbook("EU/Board")
    assert [each.id for each in tsc.Pager(server.datasources)] == [each.id for each in items]
    assert [each.id for each in server.datasources.filter(name="Item 7")] == [items[7].id]
    assert server.workbooks.get_by_id(board.id).project_name == "EU"
    europe, sales = server.projects.get()[0]
    assert (sales.name, sales.parent_id) == ("Sales", europe.id)


def test_it_refreshes_and_waits(tableau, finance, server):
    orders = finance.add_datasource("Finance/Orders")
    board = finance.add_workbook("Finance/Board", Plan(error="Login failed"))
    job = server.jobs.wait_for_job(server.datasources.refresh(orders.id, incremental=True))
    assert (job.finish_code, job.datasource_id) == (0, orders.id)
    assert tableau.jobs(orders)[0].incremental
    with pytest.raises(JobFailedException, match="Login failed"):
        server.jobs.wait_for_job(server.workbooks.refresh(board.id))


def test_it_lists_and_cancels_a_job_and_meets_a_duplicate(finance, server):
    orders = finance.add_datasource("Finance/Orders", Plan(held=True))
    job = server.datasources.refresh(orders.id)
    assert server.datasources.refresh(orders.id) is None
    (listed,) = server.jobs.filter(status="InProgress")
    assert (listed.id, listed.type, listed.title) == (job.id, "refresh_extracts", "Orders")
    server.jobs.cancel(job.id)
    with pytest.raises(JobCancelledException):
        server.jobs.wait_for_job(job)


def test_it_runs_an_extract_task(tableau, finance, server):
    orders = finance.add_datasource("Finance/Orders")
    finance.add_extract_task(orders, incremental=True)
    (task,), _ = server.tasks.get()
    assert task.target.id == orders.id
    server.tasks.run(task)
    assert [job.incremental for job in tableau.jobs(orders)] == [True]


def test_it_runs_follows_and_cancels_flows(tableau, finance, server):
    clean = finance.add_flow("Finance/Clean")
    (flow,), _ = server.flows.get()
    job = server.flows.refresh(flow)
    (run,) = server.flow_runs.get()
    assert (run.flow_id, run.background_job_id) == (clean.id, job.id)
    assert server.flow_runs.wait_for_job(run.id).status == "Success"
    clean.plan = Plan(held=True)
    server.flows.refresh(flow)
    server.flow_runs.cancel(server.flow_runs.get()[-1].id)
    assert tableau.jobs()[-1].status is Status.CANCELLED


def test_it_reads_the_connections_of_each_type_of_content(finance, server):
    given = [Connection("oracle", "ORA1", 1522, "scott"), Connection("excel-direct")]
    for add, endpoint in (
        (finance.add_datasource, server.datasources),
        (finance.add_workbook, server.workbooks),
        (finance.add_flow, server.flows),
    ):
        item = endpoint.get_by_id(add("Finance/Orders", connections=given).id)
        endpoint.populate_connections(item)
        assert [
            (it.connection_type, it.server_address, it.server_port, it.username or "")
            for it in item.connections
        ] == [("oracle", "ORA1", "1522", "scott"), ("excel-direct", "", None, "")]

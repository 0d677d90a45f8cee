import httpx
import pytest

from slotwise.standin import Fault, Plan, StandIn, Status
from tests.support.tableau import ManualClock
from tests.support.waiting import eventually


@pytest.fixture
def clock():
    return ManualClock()


@pytest.fixture
def tableau(clock):
    with StandIn(backgrounders=1, clock=clock) as tableau:
        yield tableau


@pytest.fixture
def client(tableau):
    with httpx.Client(base_url=f"{tableau.url}/api") as client:
        yield client


def submit(tableau, duration_s=10, publish="add_datasource", **options):
    content = getattr(tableau.default_site, publish)("Item", Plan(duration_s))
    return tableau.submit(content, **options)


def sign_in(tableau, client):
    credentials = (
        f'<credentials personalAccessTokenName="{tableau.token.name}" '
        f'personalAccessTokenSecret="{tableau.token.secret}"/>'
    )
    reply = client.post("/3.6/auth/signin", content=f"<tsRequest>{credentials}</tsRequest>")
    client.headers["X-Tableau-Auth"] = reply.text.partition('token="')[2].partition('"')[0]
    return f"/sites/{tableau.default_site.id}"


def test_the_queue_takes_run_now_then_priority_then_arrival(tableau, clock):
    submit(tableau, priority=100)
    submit(tableau, priority=50)
    submit(tableau, priority=50)
    submit(tableau, priority=10)
    submit(tableau, priority=90, run_now=True)
    submit(tableau, priority=60, run_now=True, publish="add_flow")
    clock.now = 1000
    assert [job.started_at for job in tableau.jobs()] == [0, 30, 40, 20, 10, 50]
    assert {job.ended_at - job.started_at for job in tableau.jobs()} == {10}


def test_the_unconfirmed_orders_are_switches(tableau, clock):
    tableau.switches.order_by_type = tableau.switches.shortest_first = True
    submit(tableau)
    slow, full, incremental = submit(tableau), submit(tableau), submit(tableau, incremental=True)
    slow.content.last_run_s = 500
    clock.now = 1000
    tableau.jobs()
    assert incremental.started_at < full.started_at < slow.started_at


def test_two_jobs_of_one_extract_never_overlap(tableau, clock):
    tableau.set_backgrounders(2)
    tableau.submit(submit(tableau).content)
    clock.now = 1000
    assert [job.started_at for job in tableau.jobs()] == [0, 10]


def test_a_held_job_runs_until_it_is_released(tableau, clock):
    orders = tableau.default_site.add_datasource("Orders")
    orders.next_plans.append(Plan(held=True))
    held, second = tableau.submit(orders), tableau.submit(orders)
    clock.now = 500
    tableau.release(held, error="No")
    assert (held.status, held.ended_at) == (Status.FAILED, 500)
    assert (second.status, second.started_at) == (Status.SUCCESS, 500)


def test_a_job_ends_without_being_asked_about_and_while_the_server_is_down():
    with StandIn() as tableau:
        tableau.go_down()
        job = submit(tableau, duration_s=0.01)
        assert eventually(lambda: job.status is Status.SUCCESS)


@pytest.mark.parametrize(
    ("version", "path", "code"),
    [
        ("3.0", "/jobs", 404003),
        ("3.29", "/jobs", 404001),
        ("3.27", "/jobs?filter=status:in:[Pending,InProgress]", 400065),
        ("3.27", "/jobs?pageSize=1001", 400007),
        ("3.27", "/jobs?pageNumber=2", 400006),
        ("3.27", "/datasources?filter=name:eq:a,b", 400065),
        ("3.27", "/flows/runs?filter=flowId:eq:unknown", 404027),
    ],
)
def test_what_tableau_refuses_is_refused(tableau, client, version, path, code):
    reply = client.get(f"/{version}{sign_in(tableau, client)}{path}")
    assert reply.status_code == code // 1000
    assert f'code="{code}"' in reply.text


def test_an_idle_session_ends(tableau, client, clock):
    path = f"/3.27{sign_in(tableau, client)}/projects"
    assert client.get(path).status_code == 200
    clock.now += tableau.switches.session_idle_s + 1
    assert 'code="401002"' in client.get(path).text


def test_a_fault_applies_to_as_many_requests_as_it_says(tableau, client):
    tableau.inject(Fault("server_info", status=503, times=2))
    assert [client.get("/2.4/serverinfo").status_code for _ in range(3)] == [503, 503, 200]


def test_a_fault_can_strike_after_the_request_took_effect(tableau, client):
    orders = tableau.default_site.add_datasource("Orders")
    path = f"/3.27{sign_in(tableau, client)}/datasources/{orders.id}/refresh"
    for acts in False, True:
        tableau.inject(Fault("refresh", status=504, acts=acts))
        assert client.post(path).status_code == 504
        assert len(tableau.jobs()) == acts


def test_a_fault_on_an_unknown_method_is_an_error(tableau):
    with pytest.raises(ValueError, match="query_job"):
        tableau.inject(Fault("get_job"))


def test_the_date_header_shows_the_skew(tableau, client):
    tableau.switches.clock_skew_s = 3600
    assert client.get("/2.4/serverinfo").headers["Date"] == "Thu, 01 Jan 1970 01:00:00 GMT"

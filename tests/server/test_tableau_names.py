"""Names that differ only in spaces, case or the encoding of an accent are different names."""

import json
from contextlib import closing

import pytest

from slotwise.config.work import Subscription
from slotwise.services.tableau.sites import tableau_environment
from slotwise.tableau.environment_sessions import EnvironmentSessions
from slotwise.tableau.views import find_view
from tests.support.editing import add, editable_server, stored, submit

pytestmark = pytest.mark.slow

NAMES = ["Sales", "Sales  ", " Sales", "sales", "Sales\u00a0", "Caf\u00e9", "Cafe\u0301", "A,b "]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with editable_server(tmp_path_factory.mktemp("names")) as server:
        site = server.tableau.add_site("fin")
        server.workbooks = {name: site.add_workbook(f"Fin/{name}") for name in NAMES}
        yield server


def job_of(server, run):
    assert server.result(run)["succeeded"]
    return server.tableau.jobs()[-1]


def run_task(server, key):
    return server.post("/triggers", names=[key.name])[0]


@pytest.mark.parametrize("name", NAMES, ids=ascii)
def test_the_workbook_that_is_named_is_the_one_refreshed(server, name):
    key = add(
        server, "task", f"fin/t{NAMES.index(name)}", environment="prod", workbook=f"Fin/{name}"
    )
    server.apply(server.request("GET", "/setup").text)
    assert job_of(server, run_task(server, key)).content is server.workbooks[name]
    by_hand = server.post("/content-runs", site="fin", workbook=name)
    assert job_of(server, by_hand).content is server.workbooks[name]


def test_a_name_that_only_nearly_fits_is_refused_with_a_hint(server):
    key = add(server, "task", "fin/near", environment="prod", datasource="Sales/Orders ")
    ended = server.result(run_task(server, key))
    assert not ended["succeeded"]
    assert "Did you mean 'Sales/Orders'?" in json.dumps(ended)


def test_the_pages_keep_a_name_as_it_was_picked(server):
    admin = server.as_user("root", admin=True)
    key = add(server, "task", "fin/form", environment="prod", workbook="Fin/Sales")
    picked = server.get("/content", environment="prod", site="fin", type="workbook")["items"]
    assert {item["value"] for item in picked} == {f"Fin/{name}" for name in NAMES}
    assert submit(admin, "/tasks/fin/form/edit", {"workbook": "Fin/Sales  "}).is_redirect
    assert submit(admin, "/tasks/fin/form/edit", {"priority": "7"}).is_redirect
    assert stored(server, key)["workbook"] == "Fin/Sales  "


def test_a_flows_outputs_and_parameters_keep_their_spaces(server):
    twins = ["Day", "Day "]
    server.tableau.add_site("fin").add_flow("Fin/Load ", outputs=twins, parameters=twins)
    body = {"flow": "Fin/Load ", "outputs": ["Day "], "parameters": {"Day ": " 1"}}
    key = add(server, "task", "fin/load", environment="prod", **body)
    job = job_of(server, run_task(server, key))
    assert (job.outputs, job.parameters) == (["Day "], {"Day ": " 1"})


def test_a_subscription_keeps_the_spaces_of_its_view_and_filters(server):
    tableau, filters = server.tableau, {"Region ": [" East"], "Region": ["West"]}
    views = {
        name: tableau.view_catalog.add_view(server.workbooks["Sales"], name, []) for name in NAMES
    }
    spec = tableau_environment(server.backend, "prod")
    with closing(EnvironmentSessions(spec)) as sessions:
        site = sessions.site("fin")
        for name, view in views.items():
            given = Subscription(view=f"Fin/Sales/{name}", to=["ann"], filters=filters)
            assert (find_view(site, given.view).id, given.filters) == (view.id, filters)

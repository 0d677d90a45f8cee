import json

import pytest

from slotwise.core.model.refusals import NotFound
from slotwise.services.access import Caller
from slotwise.services.tableau.sites import tableau_site
from slotwise.standin import StandIn
from slotwise.tableau import wire
from slotwise.tableau.errors import Rejected
from tests.support.server import in_process
from tests.support.tableau import environment_body

ADMIN = Caller("admin", is_admin=True)


def test_the_leader_makes_the_calls_on_its_one_session(tmp_path):
    with StandIn() as tableau, in_process(tmp_path / "home") as server:
        tableau.add_site("finance").add_datasource("Finance/Orders")
        server.apply(json.dumps({"environments": {"prod": environment_body(tableau, tmp_path)}}))
        site = tableau_site(server.backend, ADMIN, "prod", "finance")

        projects = site.rows("list projects", "/projects", wire.read_projects)
        assert "Finance" in [project.name for project in projects]
        with pytest.raises(Rejected) as refusal:
            site.get("read a flow", "/flows/none", wire.read_projects)
        assert refusal.value.status == 404
        assert sum(each.path.endswith("/signin") for each in tableau.requests()) == 1
        with pytest.raises(NotFound):
            tableau_site(server.backend, ADMIN, "other", "finance")

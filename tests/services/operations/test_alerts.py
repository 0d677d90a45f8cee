from slotwise.core.model.state import EnvironmentState
from slotwise.services.access import Caller, Role
from slotwise.services.operations import alerts

ADMIN = Caller("root", is_admin=True)
ANN = Caller("ann", roles={"fin": Role.MEMBER})


def test_everyone_learns_that_an_environment_is_down_and_only_admins_why(scenario):
    scenario.changes.environments = {
        name: EnvironmentState(name, scenario.now, "hr refused us") for name in ("etl", "deleted")
    }
    backend = scenario.save()
    [[for_admin], [for_member]] = [alerts.current_alerts(backend, it).down for it in (ADMIN, ANN)]
    assert (for_admin.name, for_admin.down_cause) == ("etl", "hr refused us")
    assert (for_member.down_since, for_member.down_cause) == (scenario.now, None)

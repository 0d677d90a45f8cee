import pytest

from tests.support.server import command_task, in_process, site_file


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with in_process(tmp_path_factory.mktemp("home")) as server:
        tasks = {"ann": command_task("echo ann", owner="ann@example.com"), "bob": command_task()}
        server.apply(site_file("fin", tasks))
        server.apply(site_file("hr", {"payroll": command_task("echo salaries")}))
        yield server

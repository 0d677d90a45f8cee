import io

from slotwise.server.settings import PublicUrl
from tests.access.forms import PASSWORD, sign_in
from tests.support.server import command_task, in_process, site_file


def test_a_token_is_made_used_listed_and_revoked_under_a_prefix(slotwise, tmp_path, monkeypatch):
    public = PublicUrl.parse("https://bi.example.com/api")
    with in_process(tmp_path / "home", public_url=public) as server:
        for site in ("fin", "hr"):
            server.apply(site_file(site, {"load": command_task()}))
        options = ("--role", "viewer", "--site", "fin", "--expires", "90d", "--json")
        made = slotwise("token", "create", "dbt #1", *options).json
        [listed] = slotwise("token", "list", "--json").json
        assert made == {**listed, "token": made["token"]} and listed["expires_at"]

        def as_client(*arguments):
            with monkeypatch.context() as patch:
                patch.setenv("SLOTWISE_TOKEN", made["token"])
                return slotwise(*arguments)

        assert [task["name"] for task in as_client("tasks", "--json").json] == ["fin/load"]
        assert "Only an admin" in as_client("token", "list").err
        assert slotwise("token", "revoke", "dbt #1").out == "Revoked dbt #1.\n"
        assert as_client("tasks").code != 0


def test_a_user_is_added_given_roles_and_removed(slotwise, server, monkeypatch):
    server.apply(site_file("fin", {"load": command_task()}))
    link = slotwise("user", "add", "a.n", "--role", "member", "--site", "fin").out.strip()
    assert "Choose a password" in server.visitor().get(link).text
    assert slotwise("user", "grant", "a.n", "--role", "admin").out == "a.n: admin, member of fin.\n"
    assert slotwise("user", "revoke", "a.n", "--site", "fin").out == "a.n: admin.\n"
    assert slotwise("user", "email", "a.n", "ann@example.com").code == 0
    monkeypatch.setattr("sys.stdin", io.StringIO(f"{PASSWORD}\r\n"))
    assert slotwise("user", "password", "a.n").code == 0
    assert sign_in(server.visitor(), "a.n").status_code == 303
    assert "ann@example.com" in slotwise("user", "list").out
    assert slotwise("user", "sign-out", "a.n").code == 0
    assert "last admin" in slotwise("user", "remove", "a.n").err
    assert slotwise("user", "remove", "a.n", "--force").code == 0
    assert "remove_user" in slotwise("audit", "--limit", "1").out


def test_serve_names_the_option_that_is_wrong(slotwise):
    for option, typed in (
        ("--public-url", "bi.example.com"),
        ("--trusted-proxy", "*"),
        ("--allowed-host", "slotwise:8640"),
    ):
        assert slotwise("serve", "--port", "0", option, typed).err.startswith(f"{option}: ")

from concurrent.futures import ThreadPoolExecutor

import pytest

from slotwise.services.people import links
from slotwise.services.people.sessions import SESSION_S
from slotwise.services.people.throttle import TRIES_PER_ADDRESS, TRIES_PER_NAME, WINDOW_S
from slotwise.web.middleware import safe_redirect_path
from tests.access.forms import PASSWORD, add_user, audited, is_signed_in, sign_in, submit
from tests.support.server import csrf_of, in_process, without_once

NEW = {"password": "a quite new password", "again": "a quite new password"}


def test_signing_in_leads_back_to_the_page_and_signing_out_ends_the_session(server):
    add_user(server, "Ann", roles={"fin": "viewer"})
    browser = server.visitor()
    form = browser.get("/runs?name=a%2Fb").headers["location"]
    response = submit(browser, form, name=" ann ", password=PASSWORD)
    assert response.headers["location"] == "/runs?name=a%2Fb"
    for cookie in response.headers.get_list("set-cookie"):
        assert "HttpOnly" in cookie and "SameSite=lax" in cookie
    copy = server.visitor(cookies=dict(browser.cookies))
    assert is_signed_in(copy)
    submit(browser, "/sign-out", "/account")
    assert not is_signed_in(copy)
    assert audited(server, "sign_") == [("Ann", "Ann")] * 2


def test_a_wrong_name_and_a_wrong_password_get_one_answer_and_neither_is_kept(server, tmp_path):
    add_user(server, "ann")
    browser = server.visitor()
    wrong, unknown = sign_in(browser, "ann", "my other secret"), sign_in(browser, PASSWORD)
    assert (wrong.status_code, unknown.status_code) == (401, 401)
    assert without_once(wrong.text).replace('"ann"', f'"{PASSWORD}"') == without_once(unknown.text)
    assert sign_in(browser, "a\0\u202e", "\0").status_code == 401
    assert audited(server, "sign_in_failed")[:2] == [
        ("a stranger", "ann"),
        ("a stranger", "an unknown name"),
    ]
    sign_in(browser, "ann")
    token = server.post("/clients", name="dbt", role="admin")["token"]
    link = server.post("/users/ann/link")["path"].rpartition("/")[2]
    stored = b"".join(file.read_bytes() for file in (tmp_path / "home").glob("slotwise.db*"))
    assert b"$argon2id$" in stored
    for secret in (PASSWORD, "my other secret", token, link, *browser.cookies.values()):
        assert secret.encode() not in stored


@pytest.mark.parametrize(
    "path",
    [
        "//evil.example",
        "https://evil.example",
        "/\\evil.example",
        "/\t/evil.example",
        "/a/../../b",
        "/a/%2E%2e/b",
        "runs",
        "/runs\n",
        "/sign-in/link/x",
        "",
    ],
)
def test_a_link_cannot_send_anyone_elsewhere_after_signing_in(path):
    assert safe_redirect_path(path) == "/"


def test_a_session_runs_out_and_a_poll_is_then_sent_to_sign_in(server, later):
    browser = server.as_user("ann", admin=True)
    later(server, SESSION_S)
    headers = {"HX-Request": "true", "HX-Current-URL": f"{browser.base_url}/runs?kind=flow#top"}
    response = browser.get("/banners", headers=headers)
    assert (response.status_code, response.text) == (401, "")
    assert response.headers["HX-Redirect"] == "/sign-in?next=%2Fruns%3Fkind%3Dflow&ended=page"


def test_a_form_from_elsewhere_is_refused_even_with_its_token(server):
    browser, other = server.as_user("ann", admin=True), server.as_user("bob", admin=True)
    for headers in (
        {"Origin": "http://evil.example"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"},
        {"X-CSRF-Token": other.headers["X-CSRF-Token"]},
    ):
        assert browser.post("/sign-out", headers=headers).status_code == 403
    assert browser.post("/sign-out", headers={"Origin": str(browser.base_url)}).status_code == 303


def test_a_cookie_does_not_open_the_api_nor_a_token_the_pages(server):
    assert server.as_user("ann", admin=True).get("/api/v1/runs").status_code == 401
    bearer = {"Authorization": f"Bearer {server.folder.read('token')}"}
    assert not is_signed_in(server.visitor(headers=bearer))


def test_a_form_that_is_too_large_is_refused(server):
    assert server.visitor().post("/sign-in", content=b"x" * 17_000).status_code == 413
    chunks = iter([b"x" * 600_000] * 2)
    assert server.as_user("ann").post("/sign-out", content=chunks).status_code == 413


def test_wrong_tries_lock_a_name_for_a_while_except_in_a_known_browser(server, later):
    add_user(server, "ann", admin=True)
    own, other = server.visitor(), server.visitor()
    sign_in(own, "ann")
    assert {sign_in(other, "ANN", "guess").status_code for _ in range(TRIES_PER_NAME)} == {401}
    refused = sign_in(other, "ann")
    assert refused.status_code == 429
    assert 0 < int(refused.headers["Retry-After"]) <= WINDOW_S
    assert sign_in(own, "ann").status_code == 303
    later(server, WINDOW_S)
    assert sign_in(other, "ann").status_code == 303


@pytest.mark.parametrize(("trusted", "status"), [((), 429), (("127.0.0.0/8",), 401)])
def test_tries_are_limited_by_address_which_only_a_trusted_proxy_may_forward(
    tmp_path, trusted, status
):
    with in_process(tmp_path / "home", trusted_proxies=trusted) as server:
        browser = server.visitor()
        for number in range(TRIES_PER_ADDRESS):
            browser.headers["X-Forwarded-For"] = f"198.51.100.{number}, 2001:db8::{number}"
            assert sign_in(browser, f"user {number}").status_code == 401
        assert sign_in(browser, "another").status_code == 429
        browser.headers["X-Forwarded-For"] = "192.0.2.1"
        assert sign_in(browser, "another").status_code == status


def test_two_nodes_share_sessions_and_one_count_of_tries(tmp_path, postgres):
    url = postgres.new_database()
    with in_process(tmp_path / "a", url) as one, in_process(tmp_path / "b", url, "b") as two:
        add_user(one, "Ann", email="Ann@example.com")
        taken = two.request("POST", "/users", json={"name": "ann@EXAMPLE.com"})
        assert taken.status_code == 422
        browser = two.visitor()
        assert sign_in(browser, "ann").status_code == 303
        one.post("/users/ann/sign-out")
        assert not is_signed_in(browser)

        browsers = [node.visitor() for node in (one, two) * 6]
        with ThreadPoolExecutor(len(browsers)) as pool:
            statuses = list(pool.map(lambda it: sign_in(it, "ann", "guess").status_code, browsers))
        statuses += [sign_in(it, "ann", "guess").status_code for it in browsers[:6]]
        assert statuses.count(401) == TRIES_PER_NAME


def test_a_new_password_ends_the_other_sessions(server):
    add_user(server, "ann")
    here, there = server.visitor(), server.visitor()
    sign_in(here, "ann"), sign_in(there, "ann")
    wrong = submit(here, "/account/password", "/account", current="guess", **NEW)
    assert "This is not your present password." in wrong.text
    assert is_signed_in(there)
    submit(here, "/account/password", "/account", current=PASSWORD, **NEW)
    assert (is_signed_in(here), is_signed_in(there)) == (True, False)
    assert sign_in(there, "ann").status_code == 401
    assert sign_in(there, "ann", NEW["password"]).status_code == 303


def test_the_first_admins_links_all_end_when_there_is_one(server):
    first, second = (links.issue_first_admin_link(server.backend) for _ in range(2))
    browser, late = server.visitor(), server.visitor()
    token = csrf_of(late.get(second))
    weak = submit(browser, first, name="admin", password="short", again="short")
    assert weak.status_code == 422 and 'value="admin"' in weak.text
    assert submit(browser, first, name="admin", **NEW).status_code == 303
    assert browser.get("/admin/users").status_code == 200
    assert late.post(second, data={"csrf": token, "name": "eve", **NEW}).status_code == 404
    assert links.issue_first_admin_link(server.backend) is None


def test_a_link_works_once_and_for_a_day_and_looking_does_not_use_it(server, later):
    add_user(server, "ann")
    replaced, link = (server.post("/users/ann/link") for _ in range(2))
    browser = server.visitor()
    assert link["url"] == f"{browser.base_url}{link['path']}"
    assert browser.get(replaced["path"]).status_code == 404
    assert server.visitor().get(link["path"]).status_code == 200
    assert submit(browser, link["path"], **NEW).status_code == 303
    assert is_signed_in(browser)
    assert browser.get(link["path"]).status_code == 404

    entry, old = (links.issue_sign_in_link(server.backend, "ann") for _ in range(2))
    guest = server.visitor()
    assert [guest.get(entry).status_code for _ in range(2)] == [303, 404]
    assert is_signed_in(guest)
    later(server, links.LINK_S)
    assert guest.get(old).status_code == 404

import re

import pytest

from slotwise.server.settings import PublicUrl
from tests.access.forms import PASSWORD, add_user
from tests.support.server import csrf_of, in_process

PUBLIC = "https://bi.example.com/tools/slotwise"


@pytest.fixture(scope="module")
def proxied(tmp_path_factory):
    settings = {"public_url": PublicUrl.parse(PUBLIC), "allowed_hosts": ("slotwise",)}
    with in_process(tmp_path_factory.mktemp("home"), **settings) as server:
        yield server


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("BI.example.com", 200),
        ("localhost:8640", 200),
        ("[::1]:8640", 200),
        ("slotwise:8640", 200),
        ("evil.example", 400),
        ("localhost.evil.example", 400),
        ("evil.example/@localhost", 400),
    ],
)
def test_only_known_host_names_are_answered_but_for_the_probes(proxied, host, status):
    browser = proxied.visitor(headers={"Host": host})
    assert browser.get("/sign-in").status_code == status
    assert browser.get("/api/v1/runs").status_code == (401 if status == 200 else 400)
    assert browser.get("/readyz").status_code == 200


@pytest.mark.parametrize("passed_on", ["/tools/slotwise", ""])
def test_behind_tls_and_a_prefix_cookies_and_redirects_keep_to_both(proxied, passed_on):
    name = f"ann{len(passed_on)}"
    add_user(proxied, name, admin=True)
    browser = proxied.visitor(headers={"Origin": "https://bi.example.com"})
    browser.base_url = browser.base_url.copy_with(path=passed_on or "/")
    sent_to = browser.get("/admin/users").headers["location"]
    assert sent_to == "/tools/slotwise/sign-in?next=%2Fadmin%2Fusers"

    form = browser.get("/sign-in")
    browser.headers["Cookie"] = form.headers["set-cookie"].partition(";")[0]
    fields = {"csrf": csrf_of(form), "name": name, "password": PASSWORD}
    response = browser.post("/sign-in?next=/admin/users", data=fields)
    assert response.headers["location"] == "/tools/slotwise/admin/users"
    cookie = response.headers.get_list("set-cookie")[0]
    assert cookie.startswith("__Secure-slotwise_session=")
    assert {"Secure", "HttpOnly", "Path=/tools/slotwise"} <= set(cookie.split("; "))

    browser.headers["Cookie"] = cookie.partition(";")[0]
    for path in ("/", "/admin/users", f"/admin/users/{name}", "/account", "/admin/audit"):
        links = re.findall(r'(?:href|src|action|hx-get)="([^"#]+)', browser.get(path).text)
        assert links and all(link.startswith("/tools/slotwise/") for link in links)
    assert browser.get("/static/slotwise.css").status_code == 200
    assert proxied.post(f"/users/{name}/link")["url"].startswith(f"{PUBLIC}/sign-in/link/")


def test_every_answer_has_a_policy_that_allows_nothing_inline_or_from_elsewhere(proxied):
    for path in ("/sign-in", "/runs", "/api/v1/runs", "/static/none"):
        headers = proxied.visitor().get(path).headers
        rules = [rule.split() for rule in headers["Content-Security-Policy"].split(";")]
        assert {source for rule in rules for source in rule[1:]} == {"'none'", "'self'", "data:"}
        assert headers["X-Content-Type-Options"] == "nosniff"


@pytest.mark.parametrize(
    "typed",
    [
        "bi.example.com",
        "https://u:p@host",
        "https://host/a b",
        "https://host//a",
        "https://host/..",
        "https://host:x",
    ],
)
def test_a_public_url_that_cannot_work_is_refused(typed):
    with pytest.raises(ValueError):
        PublicUrl.parse(typed)

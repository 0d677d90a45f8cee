"""A form that is posted after its sign-in has ended is kept for its author, and for nobody else."""

import pytest

from slotwise.services.people.sessions import SESSION_S
from tests.access.forms import PASSWORD, add_user, audited, filled_in, hidden_fields, sign_in

EMAIL, AGAIN, TYPED = "/admin/users/bob/email", "/sign-in/again", "o'neil+1@example.com"


@pytest.fixture
def browser(server):
    for name in ("ann", "bob"):
        add_user(server, name, admin=True)
    browser = server.visitor()
    sign_in(browser, "ann")
    return browser


@pytest.fixture
def form(server, browser, later):
    form = filled_in(browser, EMAIL, "/admin/users/bob", email=TYPED)
    later(server, SESSION_S)
    return form


def sign_in_on(browser, page, name="ann", **more):
    typed = hidden_fields(page, AGAIN) | {"name": name, "password": PASSWORD} | more
    return browser.post(AGAIN, params={"next": EMAIL}, data=typed)


def test_the_author_finishes_the_form_after_a_wrong_password_and_it_counts_once(
    server, browser, form
):
    page = browser.post(EMAIL, data=form)
    assert page.status_code == 401 and "What you typed is kept" in page.text
    page = sign_in_on(browser, sign_in_on(browser, page, password="a wrong one"))
    assert audited(server, "set_email") == []
    for fields in (hidden_fields(page, EMAIL), form):
        assert browser.post(EMAIL, data=fields).headers["location"] == "/admin/users/bob"
    assert audited(server, "set_email") == [("ann", "bob")]
    assert server.get("/users/bob")["email"] == TYPED


def test_a_form_of_the_largest_size_is_kept(browser, form):
    form["email"] = "x" * 1_040_000
    page = sign_in_on(browser, browser.post(EMAIL, data=form))
    assert hidden_fields(page, EMAIL)["email"] == [form["email"]]


def test_whoever_else_signs_in_neither_sees_nor_sends_it(server, browser, form):
    page = sign_in_on(browser, browser.post(EMAIL, data=form), "bob")
    assert "Someone else filled in" in page.text and "example.com" not in page.text
    assert browser.post(EMAIL, data=form).status_code == 403
    assert audited(server, "set_email") == []


def test_a_form_from_another_site_or_browser_is_not_kept(server, browser, form):
    assert (
        browser.post(EMAIL, data=form, headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403
    )
    other = server.visitor()
    assert "example.com" not in sign_in_on(other, other.post(EMAIL, data=form)).text


def test_a_form_from_before_a_new_sign_in_works_only_with_its_own_tokens(browser, form):
    sign_in(browser, "ann")
    assert browser.post(EMAIL, data=form | {"csrf": "0"}).status_code == 403
    assert browser.post(EMAIL, data=form).status_code == 303


def test_a_lone_button_is_not_kept(server, browser):
    button = filled_in(browser, "/admin/switch", "/admin/environments")
    server.post("/users/ann/sign-out")
    assert browser.post("/admin/switch", data=button).headers["location"] == "/sign-in?ended=form"


def test_a_form_with_a_password_is_not_kept_and_its_page_comes_back(server, browser):
    form = filled_in(browser, "/account/password", "/account", current=PASSWORD)
    server.post("/users/ann/sign-out")
    referer = {"Referer": f"{browser.base_url}/account"}
    refused = browser.post("/account/password", data=form, headers=referer)
    assert (refused.text, refused.headers["location"]) == (
        "",
        "/sign-in?next=%2Faccount&ended=form",
    )
    assert "so nothing was done" in browser.get(refused.headers["location"]).text

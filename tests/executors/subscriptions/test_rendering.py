import math

import pytest

from slotwise.core.model.jobs import JobState
from slotwise.executors.subscriptions import exports, mailing
from slotwise.standin import Fault
from slotwise.tableau import auth
from tests.executors.contract import start
from tests.support.subscriptions import READERS, exports_in, files, own_exports, received_exports


@pytest.mark.parametrize("way", ["connected_app", "password", "token"])
def test_each_gets_their_own_rows_and_the_leaders_session_is_untouched(bench, tableau, smtp, way):
    tableau.switches.token_impersonation = True
    bench.connect(way)
    bench.executor.survey("finance")
    [leaders] = tableau.sessions()
    assert bench.run().state is JobState.SUCCEEDED
    assert received_exports(smtp) == own_exports(*READERS)
    assert tableau.sessions() == [leaders]
    rendering = tableau.requests("view_image", "list_users", "list_views", "list_content")
    assert leaders.key not in {request.session_key for request in rendering}


def test_subscriptions_that_share_a_token_do_not_evict_each_other(bench, tableau, smtp):
    tableau.switches.token_impersonation = True
    bench.connect("token")
    attempts = [start(bench.executor, bench.attempt()) for _ in range(3)]
    assert {bench.finish(attempt).state for attempt in attempts} == {JobState.SUCCEEDED}
    assert 401 not in {request.status for request in tableau.requests()}
    assert received_exports(smtp) == sorted(own_exports(*READERS) * 3)


def test_all_get_through_where_tableau_allows_a_user_one_session(bench, newsroom, tableau, smtp):
    tableau.switches.one_session_per_user = True
    user = newsroom.add_reader("renderer", admin=True).name
    bench.connect(
        render_with={"connected_app": newsroom.credentials("connected_app") | {"user": user}}
    )
    bench.executor.survey("finance")
    [leaders] = tableau.sessions()
    attempts = [start(bench.executor, bench.attempt()) for _ in range(4)]
    assert {bench.finish(attempt).state for attempt in attempts} == {JobState.SUCCEEDED}
    assert received_exports(smtp) == sorted(own_exports(*READERS) * 4)
    assert tableau.sessions() == [leaders]


def test_credentials_that_may_not_impersonate_send_nothing_and_stop_trying(
    bench, newsroom, tableau, smtp
):
    bench.connect("token")
    end = bench.run(to=[newsroom.add_reader(f"reader{n}").name for n in range(9)])
    assert end.state is JobState.FAILED
    assert "connected app or a server administrator who may impersonate" in end.detail
    assert end.output.count("not reached") == 9 - mailing.GIVE_UP_AFTER
    assert not smtp.mails and not tableau.requests("view_image")


def test_a_tableau_that_ignores_impersonation_renders_nothing(bench, tableau, smtp, monkeypatch):
    plain = auth.PasswordAuth.credentials_element
    monkeypatch.setattr(
        auth.PasswordAuth, "credentials_element", lambda *given: plain(*given[:3], None)
    )
    bench.connect("password")
    assert "Tableau signed in someone else" in bench.run().detail
    assert not smtp.mails and not tableau.requests("view_image")


def test_the_service_account_renders_once_for_users_and_plain_addresses(bench, tableau, smtp):
    bench.connect("token")
    end = bench.run(to=["ann", "board@example.org"], render_as="service_account")
    assert end.state is JobState.SUCCEEDED
    assert received_exports(smtp) == [("ann@example.com", "admin"), ("board@example.org", "admin")]
    assert tableau.counts["view_image"] == 1


def test_a_person_gets_one_mail_at_tableaus_address_however_they_are_named(bench, newsroom, smtp):
    newsroom.add_reader("dee@example.net", email=None)
    newsroom.add_reader("Zoë & co", email="zoe@example.com")
    end = bench.run(to=["ANN", "ann@Example.com", "dee@example.net", "zoe\u0308 & co"])
    assert end.state is JobState.SUCCEEDED
    assert received_exports(smtp) == [
        ("ann@example.com", "ann"),
        ("dee@example.net", "dee@example.net"),
        ("zoe@example.com", "Zoë & co"),
    ]


def test_recipients_who_cannot_be_served_are_named_and_stop_nobody_else(bench, newsroom, smtp):
    newsroom.view.denied.add(newsroom.users["bob"])
    newsroom.add_reader("gone", role="Unlicensed")
    newsroom.add_reader("mute", email=None)
    newsroom.add_reader("odd", email="odd@example.com\nBcc: all@example.com")
    newsroom.add_reader("twin", email="cy@example.com")
    causes = {
        "out@example.org": "No user of the site",
        "bob": "may not see the view",
        "gone": "unlicensed",
        "mute": "no usable e-mail address",
        "odd": "no usable e-mail address",
        "cy@example.com": "fits 2 users",
    }
    end = bench.run(to=[*causes, "ann"])
    lines = dict(line.split(": ", 1) for line in end.output.splitlines())
    assert end.state is JobState.FAILED
    assert end.detail.startswith("No mail was sent to 6 of 7 recipients.")
    assert all(cause in lines[name] for name, cause in causes.items()), lines
    assert lines["ann"].startswith("mail queued")
    assert received_exports(smtp) == own_exports("ann")


def test_filters_and_parameters_arrive_as_they_were_typed(bench, smtp):
    filters = {"Région & land": ["Köln, Bonn", "A&B=c", "100% +1 #2"], "Path": ["C:\\x"]}
    bench.run(to=["ann"], filters=filters, parameters={"Top, N": "1,000"})
    [picture] = exports_in(smtp.mails[0])
    assert picture.filters == {**filters, "Parameters.Top, N": ["1,000"]}


def test_the_image_is_shown_in_the_mail_and_the_pdf_is_attached(bench, newsroom, tableau, smtp):
    tableau.view_catalog.add_view(newsroom.workbook, 'Über/"Q1" <b>')
    words = {"subject": "Für =?x?= dich", "message": "<i>Hello</i>\nthere"}
    page = {"format": ["pdf", "image"], "page_size": "A4", "orientation": "landscape"}
    bench.run(to=["ann"], view='Finance/Board/Über/"Q1" <b>', **page, **words)
    [mail] = smtp.mails
    image, pdf = files(mail)["Über__Q1_ _b_.png"], files(mail)["Über__Q1_ _b_.pdf"]
    assert mail["Subject"] == words["subject"]
    assert mail.as_bytes().isascii()
    assert f'src="cid:{image["Content-ID"].strip("<>")}"' in mail.html
    assert (image.get_content_disposition(), pdf.is_attachment()) == ("inline", True)
    assert "&lt;i&gt;Hello&lt;/i&gt;<br>there" in mail.html
    assert f"{tableau.url}/#/site/finance/views/Board/" in mail.text
    assert exports_in(mail)[1].options == {"type": "a4", "orientation": "landscape"}


def test_a_workbook_shows_each_reader_only_the_views_they_may_see(bench, newsroom, tableau, smtp):
    tableau.view_catalog.add_view(newsroom.workbook, "Pay").denied.add(newsroom.users["bob"])
    bench.run(to=["ann", "bob"], workbook="Finance/Board", format=["image", "pdf"])
    shown = {mail.recipients[0]: [it.views for it in exports_in(mail)] for mail in smtp.mails}
    assert shown == {
        "ann@example.com": [["Overview"], ["Pay"], ["Overview", "Pay"]],
        "bob@example.com": [["Overview"], ["Overview"]],
    }


def test_filters_that_an_old_tableau_would_ignore_are_refused(bench, tableau, smtp):
    tableau.switches.api_version = (3, 22)
    end = bench.run(workbook="Board", format="pdf", filters={"Region": "EU"})
    assert "would ignore the filters" in end.detail
    assert not smtp.mails


def test_a_view_is_found_by_its_id_and_a_misspelt_one_is_explained(bench, newsroom):
    assert bench.run(view=newsroom.view.id.upper()).state is JobState.SUCCEEDED
    assert (
        "has no view 'Overveiw'. Its views: 'Overview'" in bench.run(view="Board/Overveiw").detail
    )
    assert "Did you mean 'Finance/Board'?" in bench.run(view="Finance/Bord/Overview").detail


def test_an_image_over_a_minute_old_is_drawn_again(bench, newsroom, tableau, smtp):
    bench.run(to=["ann"])
    tableau.submit(newsroom.orders)
    bench.run(to=["ann"])
    cache = tableau.view_catalog.cache
    cache.update({key: (at - 61, picture) for key, (at, picture) in cache.items()})
    bench.run(to=["ann"])
    assert [exports_in(mail)[0].refreshes for mail in smtp.mails] == [0, 0, 1]


@pytest.mark.parametrize("fault", [{"login_page": True}, {"body": b""}, {"code": 500000}])
def test_a_reply_that_is_no_image_is_never_mailed(bench, tableau, smtp, fault):
    tableau.inject(Fault("view_image", times=math.inf, **fault))
    assert bench.run(to=["ann"]).state is JobState.FAILED
    assert not smtp.mails


def test_one_lost_reply_costs_nobody_their_mail(bench, tableau, smtp):
    tableau.inject(Fault("view_image", lose_reply=True))
    assert bench.run().state is JobState.SUCCEEDED
    assert received_exports(smtp) == own_exports(*READERS)


def test_an_export_too_big_for_a_mail_is_refused(bench, newsroom, smtp, monkeypatch):
    monkeypatch.setattr(exports, "MAX_MAIL_BYTES", 10**6)
    newsroom.view.padding_bytes = 10**6
    assert "over 1 MB" in bench.run(to=["ann"]).detail
    assert not smtp.mails


def test_throttling_is_waited_out(bench, tableau, smtp):
    tableau.inject(Fault("view_image", status=429, retry_after_s=1))
    assert bench.run(to=["ann"]).state is JobState.SUCCEEDED
    refused, served = tableau.requests("view_image")
    assert served.at - refused.at >= 1
    assert received_exports(smtp) == own_exports("ann")


def test_throttling_for_hours_ends_the_run_without_asking_again(bench, tableau):
    tableau.inject(Fault("view_image", code=429000, retry_after_s=7200))
    assert "limiting calls for longer" in bench.run().detail
    assert tableau.counts["view_image"] == 1

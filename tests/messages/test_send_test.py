import pytest

from slotwise.core.model.refusals import Conflict
from slotwise.messages.send_test import send_test_message
from tests.messages.rig import ADMIN, OWNER, settings

SIGN_IN = {"username": "slotwise", "password": {"secret_env": "MAIL_PASSWORD"}}


def refusal(address=ADMIN, **notifications):
    with pytest.raises(Conflict) as raised:
        send_test_message(settings(**notifications), address)
    return str(raised.value)


@pytest.mark.filterwarnings("ignore:Requiring AUTH", "ignore:Session.login_data")
@pytest.mark.parametrize("password", ["correct horse", "Paßwort"])
@pytest.mark.parametrize("security", ["starttls", "tls"])
def test_mail_arrives_encrypted_and_signed_in(mail_servers, monkeypatch, security, password):
    server = mail_servers(security, login=("slotwise", password))
    monkeypatch.setenv("MAIL_PASSWORD", password)
    done = send_test_message(settings(mail=server.settings(**SIGN_IN), admins=[ADMIN]), None)
    assert done == f"Sent a test message to {ADMIN}."
    assert [mail.encrypted for mail in server.to(ADMIN)] == [True]


@pytest.mark.filterwarnings("ignore:Session.login_data")
@pytest.mark.parametrize("password", ["correct horse", "Ab£12345"])
@pytest.mark.parametrize("way", ["LOGIN", "PLAIN", "CRAM-MD5"])
def test_it_signs_in_by_the_one_way_that_is_offered(mail_servers, monkeypatch, way, password):
    server = mail_servers("starttls", login=("jörg", password), offers=[way, "XOAUTH2"])
    monkeypatch.setenv("MAIL_PASSWORD", password)
    send_test_message(settings(mail=server.settings(**SIGN_IN | {"username": "jörg"})), ADMIN)
    assert len(server.to(ADMIN)) == 1


@pytest.mark.parametrize(
    ("offers", "cause"), [(["XOAUTH2"], "only by XOAUTH2"), ([], "no sign-in")]
)
def test_a_server_that_offers_no_usable_sign_in_is_named(mail_servers, monkeypatch, offers, cause):
    server = mail_servers("starttls", login=("slotwise", "right"), offers=offers)
    monkeypatch.setenv("MAIL_PASSWORD", "right")
    assert cause in refusal(mail=server.settings(**SIGN_IN))


def test_a_test_message_waits_for_a_late_confirmation(smtp, monkeypatch):
    monkeypatch.setattr("slotwise.messages.smtp.session.CONFIRMS_WITHIN_S", 0.0)
    smtp.data_replies[OWNER] = "550 5.1.1 No such user"
    said = refusal(None, mail=smtp.settings(), admins=[ADMIN, OWNER])
    assert "No such user" in said
    assert f"Sent a test message to {ADMIN}." in said


@pytest.mark.parametrize("security", ["starttls", "tls"])
def test_an_untrusted_or_misnamed_certificate_gets_no_mail(mail_servers, security):
    unknown = mail_servers(security)
    assert "not trusted" in refusal(mail=unknown.settings(ca_file=None))
    misnamed = mail_servers(security, certified_for="other.example.com")
    assert "mismatch" in refusal(mail=misnamed.settings())
    assert unknown.mails == misnamed.mails == []


@pytest.mark.parametrize(
    ("security", "cause"), [("starttls", "does not offer STARTTLS"), ("tls", "port and security")]
)
def test_a_server_without_encryption_is_never_used(smtp, security, cause):
    assert cause in refusal(mail=smtp.settings(security=security))
    assert smtp.mails == []


def test_each_problem_with_signing_in_is_named(mail_servers, monkeypatch):
    server = mail_servers("starttls", login=("slotwise", "right"))
    assert "wants a sign-in" in refusal(mail=server.settings())
    assert "MAIL_PASSWORD is empty or not set" in refusal(mail=server.settings(**SIGN_IN))
    monkeypatch.setenv("MAIL_PASSWORD", "s3cr3t")
    said = refusal(mail=server.settings(**SIGN_IN))
    assert "refused the sign-in" in said
    assert "s3cr3t" not in said


def test_what_is_missing_from_the_set_up_is_named(smtp, tmp_path):
    assert "No mail server is set up" in refusal()
    assert "notifications.admins" in refusal(None, mail=smtp.settings())
    assert "s3cr3t" not in refusal("json://127.0.0.1/s3cr3t")
    absent = smtp.settings(security="tls", ca_file=str(tmp_path / "absent.pem"))
    assert "absent.pem cannot be read" in refusal(mail=absent)
    assert "cannot be read" in refusal(mail=absent | {"ca_file": "~nobody-here/ca.pem"})


def test_a_test_message_says_who_was_reached_and_who_was_not(smtp, webhook):
    smtp.replies[OWNER] = "550 No such user"
    admins = [ADMIN, OWNER, "ops"]
    said = refusal(None, mail=smtp.settings(), admins=admins, channels=webhook.channels)
    assert f'refused mail for {OWNER}: "550 No such user"' in said
    assert f"Sent a test message to {ADMIN}, ops." in said
    assert len(webhook.posts) == 1


def test_a_channels_url_that_makes_no_sense_is_not_repeated(webhook, monkeypatch, caplog):
    monkeypatch.setenv("OPS_HOOK", "nonsense://s3cr3t")
    said = refusal("ops", channels=webhook.channels)
    assert "not one that Apprise knows" in said
    assert "s3cr3t" not in said + caplog.text


@pytest.mark.parametrize("name", ["BI, Reporting", "Büro"])
def test_names_and_addresses_may_hold_commas_and_accents(smtp, name):
    documents = settings(mail=smtp.settings(**{"from": f"{name} <bi@example.com>"}))
    send_test_message(documents, "jörg@bücher.example")
    [mail] = smtp.to("jörg@xn--bcher-kva.example")
    [sender] = mail["From"].addresses
    assert (sender.display_name, sender.addr_spec) == (name, "bi@example.com")

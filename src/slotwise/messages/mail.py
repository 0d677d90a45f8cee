"""Sending by SMTP."""

import base64
import smtplib
import ssl
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from email import policy
from email.header import Header
from email.message import EmailMessage
from email.utils import format_datetime, formataddr
from functools import partial
from pathlib import Path

from slotwise.config.notifications import Mail
from slotwise.config.secrets import MissingSecret
from slotwise.messages.failures import Deferred, MailServerDown, NotSent, Refused
from slotwise.messages.letter import Letter
from slotwise.messages.message import Message, one_line

TIMEOUT_S = 20.0

# Headers are encoded here and written as they stand: on assignment, the library would decode
# a name that looks like an encoded word.
_POLICY = policy.SMTPUTF8.clone(cte_type="7bit", refold_source="none")
_CLOSING, _SIGN_IN_FIRST, _TOO_BIG = 421, 530, 552
_CHECK_ADDRESS = "Check `host`, `port` and `security` under notifications.mail."


@contextmanager
def mail_session(mail: Mail) -> Iterator[Callable[[str, Message | Letter], None]]:
    """Connects, and gives a function that sends one message to one address."""
    with _explained(mail):
        context = _tls_context(mail)
        smtp = (
            smtplib.SMTP_SSL(mail.host, mail.port, timeout=TIMEOUT_S, context=context)
            if mail.security == "tls"
            else smtplib.SMTP(mail.host, mail.port, timeout=TIMEOUT_S)
        )
    with closing(smtp):
        with _explained(mail):
            smtp.ehlo_or_helo_if_needed()
            if mail.security == "starttls":
                _start_tls(smtp, mail, context)
            if mail.username and mail.password:
                _sign_in(smtp, mail.username, mail.password.read())
        yield partial(_send, smtp, mail)
        with suppress(OSError):
            smtp.quit()


def _tls_context(mail: Mail) -> ssl.SSLContext | None:
    if mail.security == "none":
        return None
    try:
        return ssl.create_default_context(cafile=mail.ca_file and Path(mail.ca_file).expanduser())
    except OSError as error:
        raise MailServerDown(
            f"The certificates in {mail.ca_file} cannot be read: {error.strerror}. "
            "`ca_file` must name a PEM file on this node."
        ) from None


def _start_tls(smtp: smtplib.SMTP, mail: Mail, context: ssl.SSLContext | None) -> None:
    if not smtp.has_extn("starttls"):
        raise MailServerDown(
            f"{_server(mail)} does not offer STARTTLS, so nothing was sent. {_CHECK_ADDRESS}"
        )
    smtp.starttls(context=context)
    smtp.ehlo()


def _sign_in(smtp: smtplib.SMTP, username: str, password: str) -> None:
    if (username + password).isascii():
        smtp.login(username, password)
        return
    # AUTH PLAIN is UTF-8, but smtplib encodes it as ASCII.
    credentials = base64.b64encode(f"\0{username}\0{password}".encode()).decode()
    code, reply = smtp.docmd("AUTH", f"PLAIN {credentials}")
    if code != 235:
        raise smtplib.SMTPAuthenticationError(code, reply)


def _send(smtp: smtplib.SMTP, mail: Mail, address: str, message: Message | Letter) -> None:
    name, _, sender = mail.sender.removesuffix(">").rpartition("<")
    sender, recipient = _with_ascii_domain(sender), _with_ascii_domain(address)
    options = [] if (sender + recipient).isascii() else ["SMTPUTF8"]
    if options and not smtp.has_extn("smtputf8"):
        raise (Refused if sender.isascii() else MailServerDown)(
            f"{_server(mail)} takes only ASCII addresses, so not mail from {sender} to {address}."
        )
    content = _content(message, name.strip(' "'), sender, recipient)
    with _explained(mail):
        try:
            smtp.sendmail(sender, [recipient], content, options)
        except smtplib.SMTPRecipientsRefused as error:
            raise _rejection(mail, address, *error.recipients[recipient]) from None
        except smtplib.SMTPSenderRefused as error:
            if error.smtp_code != _TOO_BIG:  # a mail's size is given together with its sender
                raise
            raise _rejection(mail, address, error.smtp_code, error.smtp_error) from None
        except smtplib.SMTPDataError as error:
            raise _rejection(mail, address, error.smtp_code, error.smtp_error) from None


def _with_ascii_domain(address: str) -> str:
    user, _, domain = address.rpartition("@")
    try:
        return f"{user}@{domain.encode('idna').decode()}"
    except UnicodeError:
        raise Refused(f"{address} has no valid domain. Correct the address.") from None


def _content(message: Message | Letter, sender_name: str, sender: str, recipient: str) -> bytes:
    subject = message.subject if isinstance(message, Letter) else f"[Slotwise] {message.subject}"
    is_plain = subject.isascii() and "=?" not in subject
    headers = {
        # The address is put in afterwards, since formataddr takes only ASCII ones.
        "From": formataddr((sender_name or "Slotwise", "")).removesuffix("<>") + f"<{sender}>",
        "To": recipient,
        "Subject": subject
        if is_plain
        else Header(subject, "utf-8", header_name="Subject").encode(),
        "Date": format_datetime(datetime.fromtimestamp(message.at, UTC)),
        "Message-ID": f"<{message.id}@{sender.rpartition('@')[2]}>",
        "Auto-Submitted": "auto-generated",
        "X-Auto-Response-Suppress": "All",  # Exchange's word for the same
    }
    # In its parts' headers, such as a file's name, the library itself keeps to ASCII.
    content = EmailMessage(_POLICY.clone(utf8=False))
    message.write_into(content)
    own = [_POLICY.fold_binary(header, value) for header, value in headers.items()]
    return b"".join([*own, content.as_bytes()])


def _rejection(mail: Mail, address: str, code: int, reply: bytes | str) -> NotSent:
    said = _said(code, reply)
    if code == _SIGN_IN_FIRST:
        mend = "Check `security`, `username` and `password` under notifications.mail."
        return MailServerDown(f"{_server(mail)} answered {said}. {mend}")
    if code == _CLOSING:
        return MailServerDown(f"{_server(mail)} answered {said}.")
    if code == _TOO_BIG:
        return Refused(f"{_server(mail)} has no room for mail to {address}: {said}.")
    if code >= 500:
        return Refused(f"{_server(mail)} refused mail for {address}: {said}. Check the address.")
    return Deferred(f"{_server(mail)} put off mail for {address}: {said}.")


@contextmanager
def _explained(mail: Mail) -> Iterator[None]:
    try:
        yield
    except MissingSecret as error:
        raise MailServerDown(f"The mail password is missing. {error}") from None
    except (OSError, UnicodeError) as error:  # smtplib's and ssl's errors are OSErrors
        raise MailServerDown(f"{_server(mail)} {_trouble(error)}") from None


def _trouble(error: Exception) -> str:
    match error:
        case ssl.SSLCertVerificationError():
            return (
                f"has a certificate that is not trusted: {error.verify_message.rstrip('.')}. "
                "Check `host`, or name your own authority's certificate in `ca_file`."
            )
        case smtplib.SMTPAuthenticationError():
            said = _said(error.smtp_code, error.smtp_error)
            return f"refused the sign-in: {said}. Check `username` and `password`."
        case smtplib.SMTPSenderRefused():
            said = _said(error.smtp_code, error.smtp_error)
            return f"refused the sender: {said}. Check `from`, and whether it wants a sign-in."
        case smtplib.SMTPResponseException():
            return f"answered {_said(error.smtp_code, error.smtp_error)}. {_CHECK_ADDRESS}"
    cause = one_line(str(getattr(error, "strerror", None) or error), 200).rstrip(".")
    return f"cannot be used: {cause}. {_CHECK_ADDRESS}"


def _server(mail: Mail) -> str:
    return f"The mail server {mail.host}:{mail.port}"


def _said(code: int, reply: bytes | str) -> str:
    text = reply.decode(errors="replace") if isinstance(reply, bytes) else reply
    return f'"{code} {one_line(text, 300)}"'

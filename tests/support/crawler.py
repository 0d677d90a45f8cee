"""Follows every link of the pages, and presses every button, as a browser with no script would."""

from collections import deque
from typing import NamedTuple
from urllib.parse import parse_qsl, urljoin, urlsplit

from bs4 import BeautifulSoup, SoupStrainer

_CONTROLS = SoupStrainer(["a", "form"])
_SIGN_IN = "/sign-in"  # it rightly refuses a form with no password
# What these do would hide other buttons, so they are pressed last, in this order.
_LAST = ("/cancel", "/pause", "/switch", "/delete", "/revoke", "/remove", "/sign-out")


class Button(NamedTuple):
    method: str
    action: str
    label: str


class Crawler:
    def __init__(self, client):
        self.client = client
        self.pages = {}  # by address
        self.answers = []  # the page, the link or button on it, and the status that it led to
        self._buttons = {}  # each with a page that has it

    def follow_links(self, start="/"):
        """Most links carry the chosen site, so each site is tried only once in each section."""
        waiting, seen = deque([("", start)]), set()
        while waiting:
            source, address = waiting.popleft()
            url = urlsplit(address)
            query = parse_qsl(url.query)
            others = tuple(pair for pair in query if pair[0] != "site")
            keys = {(url.path, others), (url.path.split("/")[1], dict(query).get("site"))}
            if url.netloc or url.path == _SIGN_IN or keys <= seen:
                continue
            seen |= keys
            page = self.client.get(address, follow_redirects=True)
            self.answers.append((source, address, page.status_code))
            self.pages[address] = page.text
            soup = _parse(page)
            waiting += [(address, urljoin(address, a["href"])) for a in soup("a", href=True)]
            for button, _ in _buttons(address, soup):
                self._buttons.setdefault(_without_query(button), address)

    def press_buttons(self):
        """Each page is loaded again first, since an earlier press may have taken a button away."""
        for wanted, address in sorted(self._buttons.items(), key=lambda it: _turn(it[0])):
            offered = _buttons(address, _parse(self.client.get(address)))
            for button, values in offered:
                if _without_query(button) == wanted:
                    given = {"data" if button.method == "post" else "params": values}
                    answer = self.client.request(
                        button.method, button.action, follow_redirects=True, **given
                    )
                    self.answers.append((address, wanted, answer.status_code))
                    break


def _parse(page):
    is_html = page.headers.get("content-type", "").startswith("text/html")
    return BeautifulSoup(page.text if is_html else "", "html.parser", parse_only=_CONTROLS)


def _without_query(button):
    return button._replace(action=urlsplit(button.action).path)


def _turn(button):
    return next((n for n, end in enumerate(_LAST, 1) if button.action.endswith(end)), 0)


def _buttons(address, soup):
    for form in soup("form"):
        for button in form.select("button:not([type=button], [disabled])"):
            action = urljoin(address, button.get("formaction") or form.get("action", ""))
            own = {button["name"]: button.get("value", "")} if button.get("name") else {}
            label = button.get_text(strip=True)
            yield Button(form.get("method", "get"), action, label), _values(form) | own


def _values(form):
    values = {}
    for control in form.select(":is(input, select, textarea)[name]:not([disabled])"):
        is_unticked = (
            control.get("type") in ("checkbox", "radio") and "checked" not in control.attrs
        )
        if is_unticked or control.find_parent("template"):
            continue
        if control.name == "select":
            value = (control.find("option", selected=True) or control.option or {}).get("value", "")
        else:
            value = control.get("value", control.get_text().removeprefix("\n"))
        values.setdefault(control["name"], []).append(value)
    return values

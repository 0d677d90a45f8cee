"""A small set-up to edit, and forms filled in as a browser would."""

import html
import json
import re
from contextlib import contextmanager
from html.parser import HTMLParser

from slotwise.config.keys import Key
from slotwise.services.access import Caller
from slotwise.services.setup import editing
from slotwise.standin import StandIn
from tests.support.server import LOCAL, in_process
from tests.support.tableau import environment_body

ADMIN = Caller("root", is_admin=True)


@contextmanager
def editable_server(folder):
    """Start a server with a stand-in, `server.tableau`.

    On its site `fin`, the user `ann` owns the data source Sales/Orders and the flow Sales/Clean.
    """
    with StandIn() as tableau, in_process(folder / "home") as server:
        site = tableau.add_site("fin")
        server.tableau, server.ann = tableau, tableau.add_user("ann", [site]).user
        site.add_datasource("Sales/Orders", owner=server.ann)
        site.add_datasource("Board/Salaries")
        site.add_flow(
            "Sales/Clean", outputs=["Daily", "Weekly"], parameters=["Region"], owner=server.ann
        )
        setup = {
            "timezone": "Europe/Berlin",
            "environments": {**LOCAL, "prod": environment_body(tableau, folder)},
            "schedules": {"night": {"daily": "02:00"}},
            "sites": {"fin": {}, "hr": {}},
        }
        server.apply(json.dumps(setup))
        yield server


def add(server, section, name, /, **body):
    editing.save_document(server.backend, ADMIN, Key(section, name), body, None)
    return Key(section, name)


def stored(server, key):
    return editing.read_document(server.backend, ADMIN, key)[0]


def change(server, caller, key, **changes):
    body, version = editing.read_document(server.backend, caller, key)
    return editing.save_document(server.backend, caller, key, body | changes, version)


class EditorForm(HTMLParser):
    """Collects the values that a browser would post from a page's editor if nothing is changed."""

    def __init__(self, page):
        super().__init__()
        self.values, self.invalid = {}, set()
        self._skipped = self._select = self._textarea = None
        self.feed(page[page.index('id="editor"') :].partition("</form>")[0])

    def handle_starttag(self, tag, pairs):
        attrs = dict(pairs)
        if tag == "template" or (tag == "fieldset" and "disabled" in attrs):
            self._skipped = self._skipped or tag
        if self._skipped or "disabled" in attrs:
            return
        if "aria-invalid" in attrs:
            self.invalid.add(attrs["name"])
        if tag == "option" and self._select:
            if "selected" in attrs or self._select[-1] is None:
                self._select[-1] = attrs["value"]
        elif tag == "select":
            self._select = self._add(attrs, None)
        elif tag == "textarea":
            self._textarea = self._add(attrs, "")
        elif tag == "input" and (
            attrs.get("type") not in ("checkbox", "radio") or "checked" in attrs
        ):
            self._add(attrs, attrs["value"])

    def handle_data(self, data):
        if self._textarea:
            self._textarea[-1] = data.removeprefix("\n").replace("\n", "\r\n")

    def handle_endtag(self, tag):
        if tag == self._skipped:
            self._skipped = None
        if tag in ("select", "textarea"):
            self._select = self._textarea = None

    def _add(self, attrs, value):
        self.values.setdefault(attrs["name"], []).append(value)
        return self.values[attrs["name"]]


def confirm(client, reply):
    """Press the button on a page that asks for confirmation."""
    assert 'id="confirm"' in reply.text, reply.text
    return client.post(str(reply.request.url), data=EditorForm(reply.text).values)


def effects_shown(reply):
    card = reply.text.partition('id="confirm"')[2].partition("</section>")[0]
    return [html.unescape(each) for each in re.findall("<li>(.*?)</li>", card)]


def submit(client, path, changes=None):
    page = client.get(path)
    assert page.status_code == 200, page.text
    return client.post(path, data=EditorForm(page.text).values | (changes or {}))

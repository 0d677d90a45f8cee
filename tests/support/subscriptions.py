"""A stand-in site with a view and its readers, and what their mails hold."""

from slotwise.standin.views import ViewExport
from tests.support.tableau import (
    connected_app_keys,
    environment_body,
    password_keys,
    secret_file_key,
)

VIEW = "Finance/Board/Overview"
READERS = ("ann", "bob", "cy")


class SubscriptionSite:
    """The site `finance`, with a view of the data source `Finance/Orders`."""

    def __init__(self, tableau, folder):
        self.tableau, self.folder = tableau, folder
        self.site = tableau.add_site("finance")
        self.users = {name: self.add_reader(name) for name in READERS}
        self.orders = self.site.add_datasource("Finance/Orders")
        self.workbook = self.site.add_workbook("Finance/Board", owner=self.users["ann"])
        self.view = tableau.view_catalog.add_view(self.workbook, "Overview", [self.orders])
        self.app = tableau.add_connected_app()

    def add_reader(self, name, **more):
        more = {"email": f"{name}@example.com", "role": "Viewer", **more}
        return self.tableau.add_user(name, [self.site], **more).user

    def environment(self, way="connected_app", **more):
        """Return an environment that signs in with a token to run jobs, and by `way` to render."""
        more = {"render_with": {way: self.credentials(way)}, "poll_every": "50ms", **more}
        return environment_body(self.tableau, self.folder, **more)

    def credentials(self, way):
        admin = self.tableau.admin
        if way == "connected_app":
            return connected_app_keys(self.app, self.folder, admin.name)[way]
        if way == "password":
            admin.password = "correct horse"
            return password_keys(admin, self.folder)[way]
        token = self.tableau.add_token("renderer", admin)
        return {"name": token.name, **secret_file_key(self.folder / way, token.secret)}


def subscription(to=READERS, **keys):
    shown = {} if "workbook" in keys else {"view": VIEW}
    return {"subscription": {**shown, "to": list(to), **keys}}


def files(mail):
    return {part.get_filename(): part for part in mail.walk() if part.get_filename()}


def exports_in(mail):
    return [ViewExport.read(part.get_content()) for part in files(mail).values()]


def received_exports(smtp):
    """For each export that arrived, return its recipient and the user whose rows it shows."""
    return sorted(
        (mail.recipients[0], picture.user) for mail in smtp.mails for picture in exports_in(mail)
    )


def own_exports(*names):
    """Return what should arrive if each of these users gets an export of their own rows."""
    return [(f"{name}@example.com", name) for name in names]

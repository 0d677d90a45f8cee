"""A Tableau stand-in, and an executor that is set up to use it."""

from contextlib import ExitStack, contextmanager

from slotwise.config.environments.tableau import TableauEnvironment
from slotwise.core.model.setup import Kind
from slotwise.executors.tableau.executor import TableauExecutor
from slotwise.standin import Plan
from tests.executors.contract import new_attempt

HELD = Plan(held=True)


def secret_file_key(file, secret):
    """Write the secret to a file, and return the key of the set-up that points to it."""
    file.write_text(secret)
    return {"secret_file": str(file)}


def environment_body(tableau, folder, token=None, **more):
    """Return the keys of a `tableau` environment on the stand-in. Its secret goes in `folder`."""
    token = token or tableau.token
    secret = secret_file_key(folder / f"{token.name}.secret", token.secret)
    return {
        "type": "tableau",
        "url": tableau.url,
        "token": {"name": token.name, **secret},
        "slots": 2,
        **more,
    }


def password_keys(user, folder):
    """Return the keys that make `environment_body` sign in with the user's password."""
    secret = secret_file_key(folder / "password", user.password)
    return {"token": None, "password": {"user": user.name, **secret}}


def connected_app_keys(app, folder, user="admin"):
    secret = secret_file_key(folder / "app", app.secret)
    ids = {"client_id": app.client_id, "secret_id": app.secret_id}
    return {"token": None, "connected_app": {**ids, "user": user, **secret}}


def refresh(content="Finance/Orders", site="finance", **work):
    return new_attempt(Kind.EXTRACT, {"datasource": content, **work}, site)


def flow_run(flow="Finance/Clean", site="finance", **work):
    return new_attempt(Kind.FLOW, {"flow": flow, **work}, site)


def read_no_connections(monkeypatch):
    """For a test that counts or scripts requests, which those in the background would upset."""
    for reader in ("content_reader", "site_reader"):
        monkeypatch.setattr(f"slotwise.engine.{reader}.has_content", lambda _: False)


class ManualClock:
    """A clock that moves only when a test sets `now`."""

    now = 0.0

    def __call__(self):
        return self.now


@contextmanager
def connections(tableau, folder):
    """Yield a function that makes executors. They are all closed at the end of the block."""
    with ExitStack() as stack:

        def connect(token=None, settings=None, **options):
            body = environment_body(tableau, folder, token) | (settings or {})
            executor = TableauExecutor(TableauEnvironment.model_validate(body), **options)
            stack.callback(executor.close)
            return executor

        yield connect

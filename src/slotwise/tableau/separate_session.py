"""A session apart from the leader's, for work that must not use or hold that one."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from slotwise.config.environments.tableau import Credentials, TableauEnvironment
from slotwise.tableau.auth import Auth, ImpersonatedUser, auth_for
from slotwise.tableau.errors import TableauRefused
from slotwise.tableau.session import Session, SessionSite
from slotwise.tableau.transport import Transport


@contextmanager
def separate_session(
    spec: TableauEnvironment,
    content_url: str,
    credentials: Credentials | Auth,
    as_user: ImpersonatedUser | None = None,
    *,
    leader_is_gone: bool = False,
) -> Iterator[SessionSite]:
    """Sign in to one site, and out again afterwards. Raises `TableauRefused` for wrong credentials.

    `site.session.site(other)` reaches further sites. One of the environment's own tokens is
    accepted only if `leader_is_gone`, since signing in with it ends the leader's session.
    """
    auth = credentials if isinstance(credentials, Auth) else auth_for(credentials)
    is_leaders = auth.has_one_session and any(it.name == auth.name for _, it in spec.tokens())
    if is_leaders and not leader_is_gone:
        raise TableauRefused(
            f"Signing in with {auth} would end the session that runs depend on. "
            "Use another token, a password or a connected app."
        )
    with closing(
        Session(Transport.from_spec(spec), auth, time.monotonic, person=as_user)
    ) as session:
        session.enter(content_url)
        yield session.site(content_url)

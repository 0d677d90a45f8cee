"""What surrounds every page: the sites to switch between, and the troubles that get a banner."""

from functools import cached_property

from slotwise.services.access import Caller, Role
from slotwise.services.backend import Backend
from slotwise.services.operations.troubles import Troubles, troubles
from slotwise.store.database import DatabaseDown


class Frame:
    """Each part is read only if a template shows it."""

    def __init__(self, backend: Backend, caller: Caller | None) -> None:
        self._backend = backend
        self._caller = caller

    @cached_property
    def troubles(self) -> Troubles:
        if self._caller is None:
            return Troubles()
        try:
            return troubles(self._backend, self._caller)
        except DatabaseDown:
            return Troubles(database_down=True)

    @cached_property
    def sites(self) -> list[str]:
        if self._caller is None:
            return []
        if not self._caller.is_admin:
            return sorted(self._caller.roles)
        if self.troubles.database_down:
            return []
        return sorted(self._backend.pictures.definitions().setup.sites)

    def offers_to_manage(self, site: str | None) -> bool:
        """Someone can have a role on a site that is not in the set-up yet."""
        if self._caller is None or site is None or self.troubles.database_down:
            return False
        is_theirs = self._caller.is_admin or self._caller.roles.get(site) is Role.MANAGER
        return is_theirs and site in self._backend.pictures.definitions().setup.sites

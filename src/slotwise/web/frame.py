"""What surrounds every page: the sites to switch between, and the troubles that get a banner."""

from dataclasses import dataclass
from functools import cached_property

from slotwise.services import controls, environments
from slotwise.services.access import Caller
from slotwise.services.backend import Backend
from slotwise.store.database import DatabaseDown


@dataclass(frozen=True, slots=True)
class Troubles:
    database_down: bool = False
    switched_off: bool = False
    leaderless: bool = False
    down: tuple[environments.EnvironmentView, ...] = ()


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
            state = controls.server_state(self._backend, self._caller)
            every = environments.list_environments(self._backend, self._caller)
        except DatabaseDown:
            return Troubles(database_down=True)
        down = tuple(each for each in every if each.down_since is not None)
        return Troubles(False, state.switched_off, state.leader is None, down)

    @cached_property
    def sites(self) -> list[str]:
        if self._caller is None:
            return []
        if not self._caller.is_admin:
            return sorted(self._caller.roles)
        if self.troubles.database_down:
            return []
        return sorted(self._backend.pictures.definitions().setup.sites)

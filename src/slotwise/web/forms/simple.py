"""A simple form as it was typed, with what was found wrong, so that it can be shown again."""

from collections.abc import Iterator
from contextlib import contextmanager

from starlette.datastructures import FormData

from slotwise.config.errors import ConfigError, config_error
from slotwise.config.fields import values
from slotwise.services.access import Role


class SimpleForm:
    def __init__(self, form: FormData | None = None) -> None:
        self._form = form or FormData()
        self.errors: dict[str, str] = {}  # by field

    def __getitem__(self, field: str) -> str:
        return str(self._form.get(field, ""))

    def get_list(self, field: str) -> list[str]:
        return [str(value) for value in self._form.getlist(field)]

    def role(self) -> Role:
        return Role(
            values.read_at("role", lambda raw: values.choice(raw, Role, "role"), self["role"])
        )

    def new_password(self) -> str:
        if self["password"] != self["again"]:
            raise config_error("the two passwords differ", at=("again",))
        return self["password"]

    @contextmanager
    def collect_errors(self) -> Iterator[None]:
        """A fault ends the block, and marks its field."""
        try:
            yield
        except ConfigError as error:
            for it in error.problems:
                self.errors[it.field] = f"{it.cause[:1].upper()}{it.cause[1:]}. {it.hint}".rstrip()

    @property
    def status(self) -> int:
        return 422 if self.errors else 200

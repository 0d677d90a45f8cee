"""References to secrets. The value is read on the node that needs it, and never stored."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, model_validator

from slotwise.config.errors import Problem, config_error
from slotwise.config.fields.model import Model
from slotwise.config.fields.values import Line, line
from slotwise.config.localhost import expand_home
from slotwise.config.wording import Wording

MAX_SECRET_BYTES = 64 * 1024
SOURCE_PREFIX = "secret_"  # starts each key that says where a secret is kept

_HOW = Wording(
    "Name where it is kept: `secret_env: VARIABLE` or `secret_file: /path`.",
    "Name the variable or the file in which it is kept.",
)


class MissingSecret(Exception):
    """A secret cannot be read. The message says where it should be, and never holds it."""


def _variable(raw: object) -> str:
    typed = line(raw)
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", typed):
        hint = 'Give the name alone, without "$", and never the secret itself.'
        raise config_error("expected the name of an environment variable", hint)
    return typed


class SecretRef(Model):
    """Names the environment variable or the file that holds a secret."""

    secret_env: Annotated[str, BeforeValidator(_variable)] | None = None
    secret_file: Line | None = None

    @classmethod
    def _expand_shorthand(cls, raw: Any) -> Any:
        if not isinstance(raw, Mapping):
            raise config_error("a secret is never written into the set-up", _HOW)
        return raw

    @classmethod
    def _unknown_key_problem(cls, key: str, known: Mapping[str, object]) -> Problem:
        if key in ("secret", "value", "password", "token", "url"):
            return Problem((key,), None, "a secret is never written into the set-up", _HOW)
        problem = super()._unknown_key_problem(key, known)
        # A key that resembles none of ours may be the secret itself, so it is not shown.
        return problem if problem.hint.endswith("?") else Problem((), None, problem.cause, _HOW)

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.secret_env is None) == (self.secret_file is None):
            raise config_error("a secret needs exactly one source", _HOW)
        return self

    def read(self) -> str:
        if self.secret_env is None:
            return self._read_file()
        if secret := os.environ.get(self.secret_env):
            return secret
        raise MissingSecret(
            f"The environment variable {self.secret_env} is empty or not set on this node. "
            "Set it, and restart Slotwise."
        )

    def _read_file(self) -> str:
        subject = f"The secret file {self.secret_file}"
        try:
            with expand_home(str(self.secret_file)).open("rb") as file:
                data = file.read(MAX_SECRET_BYTES + 1)
        except OSError as error:
            raise MissingSecret(f"{subject} cannot be read here: {error.strerror}.") from None
        if len(data) > MAX_SECRET_BYTES:
            raise MissingSecret(f"{subject} is larger than {MAX_SECRET_BYTES // 1024} KB.")
        try:
            secret = data.decode("utf-8-sig").rstrip("\r\n")
        except UnicodeDecodeError:
            raise MissingSecret(f"{subject} is not UTF-8 text. Save it as UTF-8.") from None
        if not secret:
            raise MissingSecret(f"{subject} is empty.")
        return secret


def secrets_under(value: object) -> Iterator[SecretRef]:
    """Yield every reference to a secret in a model, at any depth."""
    if isinstance(value, SecretRef):
        yield SecretRef(secret_env=value.secret_env, secret_file=value.secret_file)
    elif isinstance(value, Model):
        yield from secrets_under(vars(value))
    elif isinstance(value, Mapping):
        yield from secrets_under(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from secrets_under(item)

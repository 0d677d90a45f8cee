"""The basic fields. Each shows part of a document as text, and writes that text back."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, TypeAlias

from slotwise.config.errors import KeyPath, config_error
from slotwise.config.keys import Body

FormValues: TypeAlias = dict[str, list[str]]
"""The values of a form's controls, by control name."""
Options: TypeAlias = Sequence[tuple[str, str]]

SECRET_SOURCES = (("secret_env", "Environment variable"), ("secret_file", "File"))


def first_value(typed: Mapping[str, Sequence[str]], name: str) -> str:
    return next(iter(typed.get(name, ())), "")


def normalize_newlines(text: str) -> str:
    """Turns line breaks into LF, because browsers post every one of them as CR LF."""
    return text.replace("\r\n", "\n").replace("\r", "\n")


@dataclass(frozen=True)
class Field:
    """One line of text, and the base of all fields. If it is left empty, its key is removed."""

    widget: ClassVar[str] = "text"  # the macro in editing/forms.html that renders it

    key: str  # dots separate nested keys
    label: str = ""  # empty if the template labels the control itself
    _: KW_ONLY
    under: tuple[str, ...] = ()  # keys that lead to `key`; unlike it, they may contain dots
    hint: str = ""
    placeholder: str = ""
    required: bool = False
    wide: bool = False
    verbatim: bool = False  # keep leading and trailing spaces
    locked: bool = False  # shown greyed out, and ignored when posted
    alias: str = ""  # the control's name, if it differs from the key
    only: tuple[str, ...] = ()  # a `Variant`'s name, then its values for which this applies
    suggestions: Sequence[str] = ()
    lookup: str = ""  # the list of suggestions that the page fetches from /tasks/choices

    @property
    def name(self) -> str:
        return self.alias or self.key

    @property
    def path(self) -> tuple[str, ...]:
        return (*self.under, *self.key.split("."))

    def show(self, body: Body) -> FormValues:
        value = self.stored(body)
        items = value if isinstance(value, list) else [] if value is None else [value]
        return {self.name: [normalize_newlines(", ".join(map(str, items)))]}

    def own_values(self, typed: FormValues) -> FormValues:
        """Picks this field's values out of a whole form's, in the shape that `show` returns."""
        return {self.name: [first_value(typed, self.name)]}

    def value(self, typed: FormValues) -> Any:
        text = first_value(typed, self.name)
        return (text if self.verbatim else text.strip()) if text.strip() else None

    def write(self, body: Body, typed: FormValues) -> None:
        set_path(body, self.path, self.value(typed))

    def erase(self, body: Body) -> None:
        set_path(body, self.path, None)

    def stored(self, body: Body) -> Any:
        return get_path(body, self.path)

    def row_at(self, path: KeyPath, typed: FormValues) -> int | None:
        """Returns the row that a problem is in, given its path relative to the field's key."""
        return None


@dataclass(frozen=True)
class NameField(Field):
    """Part of a new document's name. It writes nothing to the body."""

    def write(self, body: Body, typed: FormValues) -> None:
        pass


@dataclass(frozen=True)
class TextArea(Field):
    """Several lines of text, kept exactly as typed."""

    widget = "textarea"

    def value(self, typed: FormValues) -> Any:
        text = first_value(typed, self.name)
        return text if text.strip() else None


@dataclass(frozen=True)
class Choice(Field):
    """A drop-down list."""

    widget = "choice"

    options: Options = ()
    default: str = ""

    def show(self, body: Body) -> FormValues:
        return {self.name: [str(self.stored(body) or self.default)]}


@dataclass(frozen=True)
class Variant(Field):
    """Radio buttons that choose between alternative keys. Other fields refer to it in `only`.

    The alternatives are keys of the mapping at `under`. Its own `key` is never stored.
    """

    widget = "variant"

    options: Options = ()

    def show(self, body: Body) -> FormValues:
        keys, present = [key for key, _ in self.options], get_path(body, self.under) or {}
        return {self.name: [next((key for key in keys if key in present), keys[0])]}

    def write(self, body: Body, typed: FormValues) -> None:
        pass


@dataclass(frozen=True)
class Flag(Field):
    """A checkbox."""

    widget = "flag"

    default: bool = False

    def show(self, body: Body) -> FormValues:
        is_set = self.default if self.stored(body) is None else self.stored(body)
        return {self.name: ["on" if is_set else ""]}

    def value(self, typed: FormValues) -> Any:
        return bool(first_value(typed, self.name))


@dataclass(frozen=True)
class MultiChoice(Field):
    """A group of checkboxes, stored as a list."""

    widget = "checkboxes"

    options: Options = ()

    def show(self, body: Body) -> FormValues:
        return self.own_values({self.name: self.stored(body) or []})

    def own_values(self, typed: FormValues) -> FormValues:
        return {self.name: [key for key, _ in self.options if key in typed.get(self.name, ())]}

    def value(self, typed: FormValues) -> Any:
        return self.own_values(typed)[self.name] or None


@dataclass(frozen=True)
class SecretField(Field):
    """Says where a secret is kept. Other keys beside the reference are left alone."""

    widget = "secret"
    options: ClassVar[Options] = SECRET_SOURCES

    def show(self, body: Body) -> FormValues:
        reference = self.stored(body) or {}
        source = "secret_file" if "secret_file" in reference else "secret_env"
        return {self.name: [reference.get(source, "")], f"{self.name}.source": [source]}

    def own_values(self, typed: FormValues) -> FormValues:
        return {name: [first_value(typed, name)] for name in (self.name, f"{self.name}.source")}

    def write(self, body: Body, typed: FormValues) -> None:
        chosen = first_value(typed, f"{self.name}.source")
        if chosen not in dict(self.options):
            raise config_error("choose where the secret is kept")
        for source, _ in self.options:
            set_path(body, (*self.path, source), self.value(typed) if source == chosen else None)


def get_path(body: Body, path: Sequence[str]) -> Any:
    found: Any = body
    for part in path:
        found = found.get(part) if isinstance(found, dict) else None
    return found


def set_path(body: Body, path: Sequence[str], value: Any) -> None:
    """Sets a nested key. None removes the key, and any parent that this leaves empty."""
    head, *rest = path
    if rest:
        inner = dict(body.get(head) or {})
        set_path(inner, rest, value)
        value = inner or None
    if value is None:
        body.pop(head, None)
    else:
        body[head] = value

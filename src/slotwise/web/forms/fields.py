"""The basic fields. Each shows part of a document as text, and writes that text back."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, NamedTuple, TypeAlias

from slotwise.config.errors import KeyPath, config_error
from slotwise.config.keys import Body
from slotwise.web.forms.merging import merge_sets

FormValues: TypeAlias = dict[str, list[str]]
"""The values of a form's controls, by control name."""
Options: TypeAlias = Sequence[tuple[str, str]]

BOTH_CHANGED = "You both changed this. The form holds yours, and saving replaces theirs."
SECRET_SOURCES = (("secret_env", "Environment variable"), ("secret_file", "File"))


class Difference(NamedTuple):
    """One value before and after an edit, in the form's words."""

    label: str
    before: str
    after: str


class Clash(NamedTuple):
    """A part of two edits that could not be merged, in the form's words."""

    label: str
    theirs: str
    yours: str
    cause: str


class Merged(NamedTuple):
    """Values that hold two edits. Where those clash, they hold the user's own."""

    values: FormValues
    clashes: list[Clash]


def first_value(typed: Mapping[str, Sequence[str]], name: str) -> str:
    return next(iter(typed.get(name, ())), "")


def word_for(options: Options, value: str) -> str:
    return dict(options).get(value, value)


def normalize_newlines(text: str) -> str:
    """Turns line breaks into LF, because browsers post every one of them as CR LF."""
    return text.replace("\r\n", "\n").replace("\r", "\n")


@dataclass(frozen=True)
class Zone:
    """The time zone of a field's times of day, which follows another of the form's controls."""

    control: str
    by_value: Mapping[str, str] = field(hash=False)  # any other value is itself the zone

    def name(self, typed: FormValues) -> str:
        value = first_value(typed, self.control).strip()
        return self.by_value.get(value, value)


@dataclass(frozen=True)
class Field:
    """One line of text, and the base of all fields. If it is left empty, its key is removed."""

    widget: ClassVar[str] = "text"  # the macro in editing/forms.html that renders it
    clash_cause: ClassVar[str] = BOTH_CHANGED

    key: str  # dots separate nested keys
    label: str = ""  # empty if the template labels the control itself
    _: KW_ONLY
    title: str = ""  # what it is called away from its place in the form, if the label is too little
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
    zone: Zone | None = None
    empty_is_all: bool = False  # of a field that holds several values

    @property
    def name(self) -> str:
        return self.alias or self.key

    @property
    def path(self) -> tuple[str, ...]:
        return (*self.under, *self.key.split("."))

    @property
    def full_label(self) -> str:
        return self.title or self.label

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

    def describe(self, typed: FormValues) -> str:
        """Returns the value as a person reads it in the form."""
        text = first_value(typed, self.name)
        return f"{text} ({self.zone.name(typed)})" if text and self.zone else text

    def differences(self, one: FormValues, other: FormValues) -> list[Difference]:
        if self.own_values(one) == self.own_values(other):
            return []
        return [Difference(self.full_label, self.describe(one), self.describe(other))]

    def merge(self, was: FormValues, theirs: FormValues, yours: FormValues) -> Merged:
        """Merges two edits that both changed this field, in different ways."""
        combined = self.combine(was, theirs, yours)
        if combined is not None:
            return Merged(combined, [])
        clash = Clash(
            self.full_label, self.describe(theirs), self.describe(yours), self.clash_cause
        )
        return Merged(self.own_values(yours), [clash])

    def combine(self, was: FormValues, theirs: FormValues, yours: FormValues) -> FormValues | None:
        """Returns values that hold both edits, or None if there are none."""
        return None


@dataclass(frozen=True)
class CommaList(Field):
    """Several values on one line, in any order."""

    def combine(self, was: FormValues, theirs: FormValues, yours: FormValues) -> FormValues | None:
        old, their, your = map(self._items, (was, theirs, yours))
        items = merge_sets(old, their, your) if old else None  # each filled it in their own way
        return None if items is None else {self.name: [", ".join(items)]}

    def _items(self, typed: FormValues) -> list[str]:
        return list(filter(None, map(str.strip, first_value(typed, self.name).split(","))))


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

    def describe(self, typed: FormValues) -> str:
        return word_for(self.options, first_value(typed, self.name))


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

    def describe(self, typed: FormValues) -> str:
        return word_for(self.options, first_value(typed, self.name))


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

    def describe(self, typed: FormValues) -> str:
        return "Yes" if self.value(typed) else "No"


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

    def describe(self, typed: FormValues) -> str:
        return ", ".join(word_for(self.options, key) for key in self.value(typed) or ())

    def combine(self, was: FormValues, theirs: FormValues, yours: FormValues) -> FormValues | None:
        ticked = (self.value(each) or [] for each in (was, theirs, yours))
        keys = merge_sets(*ticked, empty_is_all=self.empty_is_all)
        return None if keys is None else self.own_values({self.name: keys})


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

    def describe(self, typed: FormValues) -> str:
        source = word_for(self.options, first_value(typed, f"{self.name}.source"))
        return f"{source} {place}" if (place := self.value(typed)) else ""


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

"""The form that starts an import from Tableau. Its template lays out the controls."""

from dataclasses import dataclass
from typing import Any

from slotwise.web.forms.fields import Field, FormValues, first_value
from slotwise.web.forms.form import Form


@dataclass(frozen=True)
class _Sites(Field):
    def value(self, typed: FormValues) -> Any:
        return first_value(typed, self.name).replace(",", " ").split()


@dataclass(frozen=True)
class _Modes(Field):
    def value(self, typed: FormValues) -> Any:
        return dict(each.partition("=")[::2] for each in first_value(typed, self.name).split())


IMPORT_FORM = Form.of(
    Field("timezone"),
    _Sites("sites"),
    Field("flow_mode"),
    _Modes("modes"),
    Field("history_days"),
)

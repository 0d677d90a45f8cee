"""Prep flows."""

from slotwise.web.editors.kinds.base import MODE, WorkForm, content
from slotwise.web.editors.rows import Column, Pairs, Rows

_OUTPUTS = Rows(
    "outputs",
    "Output steps",
    (Column("name", "Output step", lookup="outputs"),),
    "output step",
    hint="With none named, all of them run.",
)
_PARAMETERS = Pairs(
    "parameters",
    "Parameters",
    (Column("name", "Parameter", lookup="parameters"), Column("value", "Value", lines=True)),
    "parameter",
)

FLOW = WorkForm("flow", "Flow run", (MODE, content("flow", "Flow"), _OUTPUTS, _PARAMETERS))

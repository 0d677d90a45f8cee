"""The fields of a task that runs a Prep flow."""

from slotwise.web.forms.kinds.base import MODE, WorkForm, content_field
from slotwise.web.forms.rows import Pairs, RowColumn, Rows

_OUTPUTS = Rows(
    "outputs",
    "Output steps",
    (RowColumn("name", "Output step", lookup="outputs"),),
    "output step",
    hint="With none named, all of them run.",
    empty_is_all=True,
)
_PARAMETERS = Pairs(
    "parameters",
    "Parameters",
    (RowColumn("name", "Parameter", lookup="parameters"), RowColumn("value", "Value", lines=True)),
    "parameter",
)

FLOW = WorkForm("flow", "Flow run", (MODE, content_field("flow", "Flow"), _OUTPUTS, _PARAMETERS))

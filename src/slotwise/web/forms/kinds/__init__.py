"""The part of a task's form that says what it does. A new kind is a file here, and a line below."""

from slotwise.web.forms.kinds import command, flow, refresh, spark, subscription
from slotwise.web.forms.kinds.base import WorkForm

WORK_FORMS: dict[str, WorkForm] = {
    each.kind_key: each
    for each in (
        refresh.DATASOURCE,
        refresh.WORKBOOK,
        flow.FLOW,
        subscription.SUBSCRIPTION,
        command.COMMAND,
        spark.SPARK,
    )
}

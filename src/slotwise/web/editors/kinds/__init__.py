"""The part of a task's form that says what it does. A new kind is a file here, and a line below."""

from slotwise.web.editors.kinds import command, flow, refresh, spark, subscription
from slotwise.web.editors.kinds.base import WorkForm

WORK_FORMS: dict[str, WorkForm] = {
    each.mark: each
    for each in (
        refresh.DATASOURCE,
        refresh.WORKBOOK,
        flow.FLOW,
        subscription.SUBSCRIPTION,
        command.COMMAND,
        spark.SPARK,
    )
}

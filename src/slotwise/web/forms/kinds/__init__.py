"""The fields that are specific to each kind of task. To add one, add a module and list it here."""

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

"""The fields of a task that refreshes an extract."""

from slotwise.web.forms.kinds.base import MODE, WorkForm, content_field

DATASOURCE = WorkForm(
    "datasource", "Data source refresh", (MODE, content_field("datasource", "Data source"))
)
WORKBOOK = WorkForm("workbook", "Workbook refresh", (MODE, content_field("workbook", "Workbook")))

"""Extract refreshes."""

from slotwise.web.editors.kinds.base import MODE, WorkForm, content

DATASOURCE = WorkForm(
    "datasource", "Data source refresh", (MODE, content("datasource", "Data source"))
)
WORKBOOK = WorkForm("workbook", "Workbook refresh", (MODE, content("workbook", "Workbook")))

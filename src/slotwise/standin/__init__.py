"""A Tableau for tests, benchmarks and the demo: its REST API, backgrounders and queue.

    with StandIn(backgrounders=2) as tableau:
        orders = tableau.add_site("finance").add_datasource("Finance/Orders")
        orders.plan = Plan(duration_s=5, error="Login failed")
        orders.reading(Database("dw", "postgres", "db.example.com").table("sales.orders"))
        tableau.add_site("finance").add_workbook("Finance/Revenue").reading(orders)
        ...  # sign in at tableau.url with tableau.token.name and tableau.token.secret

It is written from Tableau's documentation and client code, and knows nothing of Slotwise.
"""

from slotwise.standin.backgrounders import Job, Status
from slotwise.standin.estate import (
    ConnectedApp,
    Connection,
    Content,
    CustomSql,
    Database,
    Plan,
    Project,
    Site,
    Table,
    Token,
    User,
    VirtualConnection,
)
from slotwise.standin.faults import Fault
from slotwise.standin.switches import Switches
from slotwise.standin.tableau import StandIn
from slotwise.standin.wire import ApiRequest

__all__ = [
    "ApiRequest",
    "ConnectedApp",
    "Connection",
    "Content",
    "CustomSql",
    "Database",
    "Fault",
    "Job",
    "Plan",
    "Project",
    "Site",
    "StandIn",
    "Status",
    "Switches",
    "Table",
    "Token",
    "User",
    "VirtualConnection",
]

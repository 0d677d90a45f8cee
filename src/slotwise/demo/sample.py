"""The demo's sites and tasks: the synthetic estate, quick tasks, and a site that runs on loads."""

from dataclasses import replace
from pathlib import Path
from random import Random

from slotwise.config.keys import Body, Documents, Key
from slotwise.core.model.hosts import Host
from slotwise.replay import estate
from slotwise.replay.estate import Estate
from slotwise.standin import Connection, Database, Plan, StandIn
from slotwise.standin.estate import Content

SLOTS = estate.SLOTS
BROKEN_TASK = "marketing/live-ads"
BROKEN_ERROR = "[ODBC] Login failed for user 'ads_reader': the password has expired."

_LIMITS = {
    "default": {"concurrent": {"extract": 3, "flow": 2}, "daily_hours": 30},
    "sites": {"finance": {"concurrent": {"extract": 4}}, "people": {"concurrent": {"extract": 1}}},
}
_LIVE = {
    "sales": "orders quotes pipeline",
    "finance": "cash payments",
    "operations": "inventory shipments",
    "marketing": "traffic ads",
    "support": "tickets calls",
}
# What each site's content connects to. No source names the last three, so they are listed.
_HOSTS = {
    "sales": Host("warehouse.example.com", 5432, "postgres"),
    "analytics": Host("warehouse.example.com", 5432, "postgres"),
    "finance": Host("erp.example.com", 1521, "oracle"),
    "operations": Host("warehouse.example.com", 5432, "postgres"),
    "marketing": Host("ads.example.com", 3306, "mysql"),
    "support": Host("helpdesk.example.com", 5432, "postgres"),
    "people": Host("hr.example.com", 1433, "sqlserver"),
}
_SOURCES: dict[str, Body] = {
    "erp": {
        "hosts": ["erp.example.com:1521"],
        "concurrent": 2,
        "description": "Slows down for its own users under more than two extracts.",
    },
    "warehouse": {
        "hosts": ["warehouse.example.com"],
        "closed": [{"weekly": "21:00", "days": ["sat"], "for": "2h"}],
        "description": "Patched on Saturday evenings.",
    },
}

# The site whose work runs on loads: each task's usual seconds, and its keys.
ON_LOADS_SITE = "analytics"
_ON_LOADS: dict[str, tuple[float, Body]] = {
    "clicks": (20, {"datasource": "Analytics/Clicks", "settle": "10s", "priority": 20}),
    "clicks-dashboard": (
        10,
        {"workbook": "Analytics/Web traffic", "settle": 0, "priority": 20},
    ),
    "orders": (480, {"datasource": "Analytics/Orders", "when": "all_loaded"}),
    "orders-dashboard": (180, {"workbook": "Analytics/Revenue", "ready_by": "06:00"}),
    "returns": (240, {"datasource": "Analytics/Returns", "schedule": "nightly"}),
    "stock": (300, {"datasource": "Analytics/Stock"}),
    "targets": (60, {"datasource": "Analytics/Targets", "schedule": "nightly"}),
    "customers": (
        150,
        {
            "datasource": "Analytics/Customers",
            "schedule": "nightly",
            "reads": ["warehouse/analytics.custommers"],  # misspelt on purpose
        },
    ),
}
# What Tableau knows of their inputs.
_TABLES = {
    "clicks": "clicks",
    "orders": "orders customers",
    "returns": "returns",
    "stock": "stock",
    "targets": "targets",
    "customers": "customers",
}
_DATA_SOURCES = {"clicks-dashboard": "clicks", "orders-dashboard": "orders"}


def sample_estate() -> Estate:
    usual, random = estate.generate(), Random(1)
    bodies, usual_s = dict(usual.bodies), dict(usual.usual_s)
    bodies[Key("schedule", "live")] = {"every": "10m"}
    for site, subjects in _LIVE.items():
        for subject in subjects.split():
            usual_s[f"{site}/live-{subject}"] = random.uniform(20, 150)
            bodies[Key("task", f"{site}/live-{subject}")] = {
                "environment": estate.ENVIRONMENT,
                "datasource": f"{site.title()}/Live {subject}",
                "mode": "incremental",
                "schedule": "live",
                "owner": f"{site}-bi@example.com",
            }
    bodies[Key("site", ON_LOADS_SITE)] = {"when": "any_loaded"}
    for name, (takes_s, body) in _ON_LOADS.items():
        usual_s[f"{ON_LOADS_SITE}/{name}"] = takes_s
        bodies[Key("task", f"{ON_LOADS_SITE}/{name}")] = {
            "environment": estate.ENVIRONMENT,
            "owner": f"{ON_LOADS_SITE}-bi@example.com",
            **body,
        }
    for key, body in bodies.items():
        if key.section == "task" and key.site == "finance":
            bodies[key] = {**body, "reads": ["erp"]}
    bodies |= {Key("source", name): body for name, body in _SOURCES.items()}
    return replace(usual, bodies=bodies, usual_s=usual_s)


def host_of(site: str) -> Host:
    return _HOSTS[site]


def make_documents(sample: Estate, tableau: StandIn, folder: Path) -> Documents:
    secret_file = folder / "stand-in-token"
    secret_file.write_text(tableau.token.secret, encoding="utf-8")
    token = {"name": tableau.token.name, "secret_file": str(secret_file)}
    return sample.documents(url=tableau.url, token=token, limits=_LIMITS)


def publish(sample: Estate, tableau: StandIn) -> dict[str, Content]:
    """Put each task's content on the stand-in, and return it by task."""
    published: dict[tuple[str, str, str], Content] = {}
    contents = {}
    for name, usual_s in sample.usual_s.items():
        body = sample.bodies[Key("task", name)]
        site = tableau.add_site(name.partition("/")[0])
        adders = {
            "datasource": site.add_datasource,
            "workbook": site.add_workbook,
            "flow": site.add_flow,
        }
        kind_key = next(kind_key for kind_key in adders if kind_key in body)
        key = (site.content_url, kind_key, body[kind_key])
        if key not in published:  # a full and an incremental task share their content
            plan = Plan(usual_s, BROKEN_ERROR if name == BROKEN_TASK else None)
            published[key] = adders[kind_key](body[kind_key], plan)
            host = host_of(site.content_url)
            published[key].connections = [Connection(host.scheme or "", host.name, host.port)]
        contents[name] = published[key]
    _give_inputs({name: contents[f"{ON_LOADS_SITE}/{name}"] for name in _ON_LOADS})
    return contents


def _give_inputs(contents: dict[str, Content]) -> None:
    host = host_of(ON_LOADS_SITE)
    warehouse = Database("dw", host.scheme or "", host.name, host.port)
    for name, tables in _TABLES.items():
        contents[name].reading(*(warehouse.table(f"analytics.{it}") for it in tables.split()))
    for name, data_source in _DATA_SOURCES.items():
        contents[name].reading(contents[data_source])

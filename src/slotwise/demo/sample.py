"""The demo's sites and tasks: the synthetic estate, quick tasks, and a site that runs on loads."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any

from slotwise.config.keys import Body, Documents, Key
from slotwise.core.model.hosts import Host
from slotwise.replay import estate
from slotwise.replay.estate import Estate
from slotwise.standin import Connection, StandIn

SLOTS = estate.SLOTS
BROKEN_TASK = "marketing/live-ads"
BROKEN_ERROR = "[ODBC] Login failed for user 'ads_reader': the password has expired."

_DAILY = ("midnight", "early", "nightly", "morning", "noon")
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
SITES = tuple(_HOSTS)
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
# Likewise for the tasks that show freshness and unused content.
_EXAMPLES: dict[str, tuple[float, Body]] = {
    "finance/gl-extract": (
        1320,
        {"datasource": "Finance/General ledger", "when": "any_loaded", "priority": 20},
    ),
    "finance/exchange-rates": (90, {"datasource": "Finance/Exchange rates", "schedule": "early"}),
    "finance/year-end": (
        840,
        {"workbook": "Finance/Year end", "schedule": "midnight", "unused": False},
    ),
    "support/old-survey": (400, {"workbook": "Support/Old survey", "schedule": "midnight"}),
}
_SLOWING_SITE = "sales"  # the others have no rule for unused content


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
    bodies[Key("site", _SLOWING_SITE)] = {"unused": {"after": "32d", "every": "7d"}}
    for key, body in bodies.items():
        if key.section == "task" and key.site == "finance":
            bodies[key] = {**body, "reads": ["erp"]}
    on_loads = {f"{ON_LOADS_SITE}/{name}": it for name, it in _ON_LOADS.items()}
    for name, (takes_s, body) in (on_loads | _EXAMPLES).items():
        usual_s[name] = takes_s
        bodies[Key("task", name)] = {
            "environment": estate.ENVIRONMENT,
            "owner": f"{name.partition('/')[0]}-bi@example.com",
            **body,
        }
    bodies |= {Key("source", name): body for name, body in _SOURCES.items()}
    return replace(usual, bodies=bodies, usual_s=usual_s)


def host_of(site: str) -> Host:
    return _HOSTS[site]


def connection_of(site: str) -> Connection:
    host = host_of(site)
    return Connection(host.scheme or "", host.name, host.port)


def chain_steps(sample: Estate) -> Iterator[tuple[str, Any]]:
    """Each chain's site and its steps: a flow, some data sources and a workbook."""
    for key, body in sample.bodies.items():
        if key.section == "chain":
            yield key.name.partition("/")[0], body["steps"]


def generated_daily_tasks(sample: Estate) -> list[str]:
    """Those that have a schedule of their own, and about one run a day."""
    return [
        name
        for name in sample.usual_s
        if name not in _EXAMPLES
        and not name.startswith(f"{ON_LOADS_SITE}/")
        and sample.bodies[Key("task", name)].get("schedule") in _DAILY
    ]


def make_documents(sample: Estate, tableau: StandIn, folder: Path) -> Documents:
    secret_file = folder / "stand-in-token"
    secret_file.write_text(tableau.token.secret, encoding="utf-8")
    token = {"name": tableau.token.name, "secret_file": str(secret_file)}
    return sample.documents(url=tableau.url, token=token, limits=_LIMITS)

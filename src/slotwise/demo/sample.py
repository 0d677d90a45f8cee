"""The demo's sites and tasks: the synthetic estate, plus quick tasks that run at all hours."""

from dataclasses import replace
from pathlib import Path
from random import Random

from slotwise.config.keys import Body, Documents, Key
from slotwise.core.model.hosts import Host
from slotwise.replay import estate
from slotwise.replay.estate import Estate
from slotwise.standin import Connection, Plan, StandIn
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
    return contents

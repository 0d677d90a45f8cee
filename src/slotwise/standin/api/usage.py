"""Usage statistics. These methods speak JSON, and their paths have no version and no site."""

import json

from slotwise.standin.api.calls import ApiCall, Route
from slotwise.standin.estate import Content
from slotwise.standin.wire import ApiReply

_DAYS_BACK = {
    "hitsTotal": float("inf"),
    "hitsLastTwoWeeksTotal": 14,
    "hitsLastOneMonthTotal": 30,
    "hitsLastThreeMonthsTotal": 91,
    "hitsLastTwelveMonthsTotal": 365,
}


def usage_stats(call: ApiCall) -> ApiReply:
    content = _find(call, call.path["type"], call.path["id"])
    if content is None or not call.switches.usage_stats:
        return _error(404, "The requested resource could not be found.")
    return _reply(200, _hits(call, content))


def batch_usage_stats(call: ApiCall) -> ApiReply:
    if not call.switches.usage_stats:
        return _error(404, "The requested resource could not be found.")
    try:
        asked = [(it["type"], it["luid"]) for it in json.loads(call.request.body)["content_items"]]
    except (ValueError, KeyError, TypeError):
        return _error(400, "The payload must be JSON with content_items.")
    if len(asked) > call.switches.usage_batch_limit:
        return _error(400, "The batch is too large.")
    shown = str if call.switches.usage_as_text else int
    items, errors = [], []
    for type, id in asked:
        if content := _find(call, type, id):
            hits = {key: shown(count) for key, count in _hits(call, content).items()}
            items.append({"content": {"luid": id, "type": type}, "usage": hits})
        else:
            errors.append({"content": {"luid": id, "type": type}, "httpErrorCode": 404})
    return _reply(201, {"content_items": items, "errors": errors})


def _find(call: ApiCall, type: str, id: str) -> Content | None:
    content = call.site.content.get(id)
    return content if content and content.type == type else None


def _hits(call: ApiCall, content: Content) -> dict[str, int]:
    ages = [(call.request.at - at) / 86400 for at in content.hits]
    return {key: sum(age <= days for age in ages) for key, days in _DAYS_BACK.items()}


def _error(status: int, message: str) -> ApiReply:
    return _reply(status, {"httpErrorCode": status, "message": message})


def _reply(status: int, content: object) -> ApiReply:
    return ApiReply(status, json.dumps(content).encode(), "application/json;charset=UTF-8")


_PATH = "/api/-/content/usage-stats"
_ONE = _PATH + "/(?P<type>datasource|workbook|flow)s/{id}"
ROUTES = [
    Route("usage_stats", "GET", _ONE, (3, 17), usage_stats),
    Route("usage_stats", "POST", _PATH, (3, 17), batch_usage_stats),
]

"""Reading projects and content."""

from functools import partial
from xml.etree.ElementTree import Element

from slotwise.standin.api.calls import ApiCall, Route
from slotwise.standin.api.lists import FilterField, paged, select
from slotwise.standin.estate import Content, Project
from slotwise.standin.wire import ApiError, ApiReply, respond, tag


def list_projects(call: ApiCall) -> ApiReply:
    fields: dict[str, FilterField[Project]] = {"name": FilterField(lambda project: project.name)}
    return paged(call, "projects", select(call, call.site.projects, fields), _project)


def list_content(call: ApiCall) -> ApiReply:
    type = call.path["type"]
    fields: dict[str, FilterField[Content]] = {
        "name": FilterField(lambda content: content.name),
        "projectName": FilterField(lambda content: content.project.name),
    }
    items = [content for content in list(call.site.content.values()) if content.type == type]
    return paged(call, f"{type}s", select(call, items, fields), partial(_content, call))


def query_content(call: ApiCall) -> ApiReply:
    content = call.content(call.path["type"])
    if not call.switches.content_by_id:
        raise ApiError(403004, f"'{content.name}' may not be read.")
    if content.type != "flow":
        return respond(_content(call, content))
    steps = [tag("flowOutputStep", id=id, name=name) for id, name in content.outputs.items()]
    parameters = [
        tag("parameter", id=each.id, name=each.name, type="string", isRequired=each.required)
        for each in content.parameters
    ]
    flow = _content(call, content)
    flow.append(tag("parameters", *parameters))
    return respond(tag("flowOutputSteps", *steps), flow)


def _project(project: Project) -> Element:
    parent_id = project.parent.id if project.parent else None
    return tag("project", id=project.id, name=project.name, parentProjectId=parent_id)


def _content(call: ApiCall, content: Content) -> Element:
    project = tag("project", id=content.project.id, name=content.project.name)
    owner = tag("owner", id=content.owner.id, name=content.owner.name)
    stamps = [content.republished_at or content.created_at]
    stamps += [content.refreshed_at] if call.switches.refresh_stamps_content else []
    on_site = f"/site/{content.site.content_url}" if content.site.content_url else ""
    return tag(
        content.type,
        project,
        owner,
        id=content.id,
        name=content.name,
        contentUrl=None if content.type == "flow" else content.url_name,
        webpageUrl=f"http://localhost/#{on_site}/{content.type}s/{content.number}",
        createdAt=call.timestamp(content.created_at),
        updatedAt=call.timestamp(max(filter(None, stamps), default=None)),
    )


_EXTRACTS = "/sites/{site}/(?P<type>datasource|workbook)s"
_FLOWS = "/sites/{site}/(?P<type>flow)s"
ROUTES = [
    Route("list_projects", "GET", "/sites/{site}/projects", (2, 0), list_projects, "content:read"),
    Route("list_content", "GET", _EXTRACTS, (2, 0), list_content, "content:read"),
    Route("list_content", "GET", _FLOWS, (3, 3), list_content, "flows:read"),
    Route("query_content", "GET", _EXTRACTS + "/{id}", (2, 0), query_content, "content:read"),
    Route("query_content", "GET", _FLOWS + "/{id}", (3, 3), query_content, "flows:read"),
]

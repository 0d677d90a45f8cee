"""The checks behind `slotwise doctor`: what works on one site, and how to fix the rest.

They only read. The rendering credentials are not tried, since that could end a mailing's session.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property, partial
from urllib.parse import quote

from slotwise.config.environments import render_credentials
from slotwise.config.environments.tableau import ConnectedApp, TableauEnvironment
from slotwise.config.work import ExtractWork, FlowWork, Subscription
from slotwise.core.model.clock import MINUTE, format_duration, format_instant
from slotwise.core.model.state import TaskState
from slotwise.plurals import pluralize
from slotwise.tableau import metadata, scheduled_work, scopes, start_requests, usage, wire
from slotwise.tableau.auth import auth_for
from slotwise.tableau.content import Catalog, Inventory, Target, require_content
from slotwise.tableau.errors import OutOfScope, Rejected, TableauError, TableauRefused
from slotwise.tableau.followers import read_followed
from slotwise.tableau.jobs import NOT_QUERYABLE, check_can_list_jobs
from slotwise.tableau.lineage import Item, problems_of
from slotwise.tableau.listing import query_site_settings
from slotwise.tableau.relay import RelayedSite, SessionInfo
from slotwise.tableau.site import SiteClient
from slotwise.tableau.users import read_user

NOTABLE_SKEW_S = MINUTE
_NO_ID = "00000000-0000-0000-0000-000000000000"
_RENDERING = "rendering"
_MAKE_ADMIN = "Make the user a site administrator."
_OTHER_CREDENTIALS = "Use Tableau 2025.3 or later, or sign in with a token."


class Verdict(StrEnum):
    OK = "ok"
    WARNING = "warning"  # work runs less well, or only running it would show
    PROBLEM = "problem"


@dataclass(frozen=True, slots=True)
class DoctorFinding:
    """The result of one check. `mend` says how to fix it; the API uses that field name."""

    check: str
    verdict: Verdict
    detail: str
    mend: str = ""


def check_site(
    spec: TableauEnvironment,
    name: str,
    site: RelayedSite,
    tasks: Mapping[str, ExtractWork | FlowWork],
    content_ids: Mapping[str, str | None],
) -> list[DoctorFinding]:
    try:
        session_info = site.session_info()
    except TableauError as error:
        return [DoctorFinding("sign-in", Verdict.PROBLEM, str(error))]
    return list(_SiteChecks(spec, name, site, tasks, content_ids, session_info).findings())


@dataclass
class _SiteChecks:
    spec: TableauEnvironment
    name: str
    site: RelayedSite
    tasks: Mapping[str, ExtractWork | FlowWork]
    content_ids: Mapping[str, str | None]  # by task
    session_info: SessionInfo

    def findings(self) -> Iterator[DoctorFinding]:
        auth = auth_for(self.spec.credentials(self.name))
        yield DoctorFinding("sign-in", Verdict.OK, f"Signed in with {auth}.")
        yield DoctorFinding(
            "version", Verdict.OK, f"REST API {wire.format_version(self._version)}."
        )
        checks: dict[str, Callable[[], Iterator[DoctorFinding]]] = {
            "clock": self._clock,
            "scopes": self._scopes,
            "role": self._role,
            "run now": self._run_now,
            "list jobs": self._list_jobs,
            "read a job": self._read_job,
            "content": self._content,
            "lineage": self._lineage,
            "usage": self._usage,
            "incremental": self._incremental,
            "flows": self._flows,
        }
        for check, make in checks.items():
            try:
                yield from make()
            except TableauError as error:
                hint = _OTHER_CREDENTIALS if isinstance(error, OutOfScope) else ""
                yield DoctorFinding(check, Verdict.PROBLEM, str(error), hint)

    def _clock(self) -> Iterator[DoctorFinding]:
        ahead_s = self.session_info.clock_ahead_s
        if abs(ahead_s) < NOTABLE_SKEW_S:
            yield DoctorFinding("clock", Verdict.OK, "The clocks agree to within a minute.")
            return
        way = "ahead of" if ahead_s > 0 else "behind"
        detail = f"Tableau's clock is {format_duration(abs(round(ahead_s)))} {way} the leader's."
        yield DoctorFinding(
            "clock", Verdict.WARNING, detail, "Keep both machines on time with NTP."
        )

    def _scopes(self) -> Iterator[DoctorFinding]:
        if not isinstance(self.spec.credentials(self.name), ConnectedApp):
            return
        if self._version < scopes.COMPLETE_FROM_API:
            detail = "This Tableau is too old for tableau:jobs:read and tableau:flows:run."
            yield DoctorFinding("scopes", Verdict.PROBLEM, detail, _OTHER_CREDENTIALS)
        else:
            detail = "The scopes that start and cancel jobs cannot be tried without doing so."
            yield DoctorFinding(
                "scopes", Verdict.WARNING, detail, "Run a task, and cancel another."
            )

    def _role(self) -> Iterator[DoctorFinding]:
        path = f"/users/{quote(self.session_info.user_id, safe='')}"
        try:
            role = self.site.get("show a user", path, read_user).site_role
        except Rejected as error:
            yield DoctorFinding("role", Verdict.WARNING, f"The user's role cannot be read. {error}")
            return
        if "Administrator" in role:
            yield DoctorFinding("role", Verdict.OK, f"The user is a {role}.")
        else:
            detail = f"As a {role}, the user can run only what they own or have been granted."
            yield DoctorFinding("role", Verdict.WARNING, detail, _MAKE_ADMIN)

    def _run_now(self) -> Iterator[DoctorFinding]:
        enabled = self._settings and self._settings.run_now_enabled
        hint = "Turn on Run Now in the site's settings in Tableau."
        if enabled is None:
            detail = "Tableau does not show this user whether Run Now is on."
            yield DoctorFinding("run now", Verdict.WARNING, detail, hint)
        elif enabled:
            yield DoctorFinding("run now", Verdict.OK, "Run Now is on.")
        else:
            detail = "Run Now is off, and Tableau counts each start by Slotwise as one."
            yield DoctorFinding("run now", Verdict.PROBLEM, detail, hint)

    def _list_jobs(self) -> Iterator[DoctorFinding]:
        try:
            check_can_list_jobs(self.site)
        except OutOfScope:
            raise
        except Rejected as error:
            detail = f"{error} So others' jobs are not counted, and a lost start cannot be traced."
            yield DoctorFinding("list jobs", Verdict.WARNING, detail, _MAKE_ADMIN)
        else:
            yield DoctorFinding("list jobs", Verdict.OK, "Jobs can be listed.")

    def _read_job(self) -> Iterator[DoctorFinding]:
        """Ask for a job that does not exist. "No such job" shows that the call is allowed."""
        try:
            self.site.get("show a job", f"/jobs/{_NO_ID}", lambda _: None)
        except OutOfScope:
            raise
        except Rejected as error:
            if error.status != 404 and error.code != NOT_QUERYABLE:
                detail = f"{error} So runs may stay unconfirmed."
                yield DoctorFinding("read a job", Verdict.PROBLEM, detail, _MAKE_ADMIN)
                return
        yield DoctorFinding("read a job", Verdict.OK, "Tableau answers questions about a job.")

    def _content(self) -> Iterator[DoctorFinding]:
        found, missing = self._located
        for task, cause in missing.items():
            yield DoctorFinding("content", Verdict.PROBLEM, f"{task}: {cause}")
        if found:
            detail = f"Found for {len(found):,} of {len(self.tasks):,} tasks."
            yield DoctorFinding("content", Verdict.OK, detail)

    def _lineage(self) -> Iterator[DoctorFinding]:
        """Make the real queries, about content that does not exist. Work runs without them."""
        api = metadata.Metadata(self.site)
        try:
            answers = [api.describe(type, [_NO_ID])[_NO_ID] for type in metadata.TYPES]
        except TableauError as error:
            detail = f"{error} So only `reads` and `after` give tasks their inputs."
            hint = (
                "On Tableau Server, run `tsm maintenance metadata-services enable`. Tableau Cloud "
                "may need a Data Management licence."
            )
            yield DoctorFinding("lineage", Verdict.WARNING, detail, hint)
            return
        if problems := [problem for it in answers for problem in problems_of(it.codes)]:
            hint = "Until that changes, inputs are incomplete, unless `reads` names the tables."
            yield DoctorFinding("lineage", Verdict.WARNING, problems[0], hint)
        else:
            yield DoctorFinding("lineage", Verdict.OK, "The Metadata API answers.")

    def _usage(self) -> Iterator[DoctorFinding]:
        """Count one item. Work runs without any count, but is then never slowed."""
        try:
            gap = read_followed(self.site, self.session_info.user_id).gap
            item = self._first("datasource") or self._first("workbook")
            lacks_statistics = item and not usage.read_statistics(self.site, [item])
        except TableauError as error:
            detail = f"{error} So no refresh is slowed as unused."
            yield DoctorFinding("usage", Verdict.WARNING, detail)
            return
        if gap:
            hint = "Sign in as a site administrator, with a token or a password."
            detail = f"{gap} So no refresh is slowed as unused."
            yield DoctorFinding("usage", Verdict.WARNING, detail, hint)
        elif lacks_statistics:
            detail = (
                "Tableau gives no usage statistics, so only the views of workbooks are counted, "
                "and no data source's refresh is slowed as unused."
            )
            hint = "They need REST API 3.17, and perhaps Tableau Cloud."
            yield DoctorFinding("usage", Verdict.WARNING, detail, hint)
        else:
            yield DoctorFinding("usage", Verdict.OK, "The use of content can be read.")

    def _first(self, type: str) -> Item | None:
        rows = self.site.rows(
            "list content", f"/{type}s", partial(wire.read_contents, type), None, 1
        )
        return next((Item(type, it.id) for it in rows), None)

    def _incremental(self) -> Iterator[DoctorFinding]:
        names = [
            name
            for name, work in self.tasks.items()
            if isinstance(work, ExtractWork) and work.mode == "incremental"
        ]
        if not names:
            return
        if start_requests.has_direct_incremental(
            self._version, vouched_for=self.spec.direct_incremental
        ):
            yield DoctorFinding("incremental", Verdict.OK, "Tableau takes the direct call.")
            return
        tableau_tasks, problems = start_requests.list_extract_tasks(self.site), []
        for name in names:
            try:
                if content := self._located[0].get(name):
                    start_requests.incremental_task_request(self._version, content, tableau_tasks)
            except TableauRefused as error:
                problems.append(DoctorFinding("incremental", Verdict.PROBLEM, f"{name}: {error}"))
        detail = "They run through their incremental tasks in Tableau, so keep those."
        yield from problems or [DoctorFinding("incremental", Verdict.OK, detail)]

    def _flows(self) -> Iterator[DoctorFinding]:
        flows = {name: work for name, work in self.tasks.items() if isinstance(work, FlowWork)}
        for name, work in flows.items():
            try:
                start_requests.check_flows_can_run(self._version, work)
                if (work.outputs or work.parameters) and (flow := self._located[0].get(name)):
                    flow = require_content(self.site, Target.of(work), flow.id)
                    start_requests.flow_request(self._version, flow, work)
            except TableauRefused as error:
                yield DoctorFinding("flows", Verdict.PROBLEM, f"{name}: {error}")
        if flows:
            detail = "Flows need a Data Management licence, which only running one can confirm."
            if self._settings and self._settings.scheduling_flows_enabled is False:
                detail += " Scheduling flows is off on this site, which suggests that it has none."
            hint = "Without it, run Tableau Prep's command line as a `command` task."
            yield DoctorFinding("flows", Verdict.WARNING, detail, hint)

    @property
    def _version(self) -> wire.Version:
        return self.session_info.version

    @cached_property
    def _settings(self) -> wire.SiteSettings | None:
        try:
            return query_site_settings(self.site)
        except Rejected:
            return None

    @cached_property
    def _located(self) -> tuple[dict[str, wire.Content], dict[str, str]]:
        """Each task's content, and the error for each task whose content was not found.

        Each type of content is listed only once.
        """
        inventories: dict[str, Inventory] = {}
        found, missing = {}, {}
        for name, work in self.tasks.items():
            target = Target.of(work, self.content_ids.get(name))
            if target.type not in inventories:
                inventories[target.type] = Catalog().inventory(self.site, target.type)
            try:
                found[name] = inventories[target.type].find(target)
            except TableauRefused as error:
                missing[name] = str(error)
        return found, missing


def check_watching(spec: TableauEnvironment, cut_over_schedules: int) -> Iterator[DoctorFinding]:
    if not spec.watch_only:
        return
    detail = "Slotwise changes nothing in this Tableau, and only records its firings."
    if cut_over_schedules:
        detail += f" The work of {pluralize(cut_over_schedules, 'cut-over schedule')} runs nowhere."
        hint = "Turn `watch_only` off, or use `slotwise tableau rollback --direct`."
        yield DoctorFinding("watch only", Verdict.PROBLEM, detail, hint)
    else:
        yield DoctorFinding("watch only", Verdict.OK, detail)


def check_connections(states: Sequence[TaskState]) -> Iterator[DoctorFinding]:
    """Report what the reading in the background has stored for a site's refreshes and flows.

    Content that was not found is left to the check of the content.
    """
    if not states:
        return
    read = sum(state.connections is not None for state in states)
    detail = f"Known for {read:,} of {pluralize(len(states), 'task')}."
    failures = [(it.name, it.connections_failure) for it in states if it.connections_failure]
    if not (refused := [(name, it) for name, it in failures if not it.is_missing]):
        yield DoctorFinding("connections", Verdict.OK, detail)
        return
    name, latest = max(refused, key=lambda each: each[1].since)
    detail += (
        f" The last try failed for {len(refused):,}, such as {name} since "
        f"{format_instant(latest.since)}: {latest.cause}"
    )
    hint = (
        "Slotwise tries again by itself. If this lasts, sign in as a site administrator with a "
        "token or a password, or give these tasks `reads`."
    )
    yield DoctorFinding("connections", Verdict.WARNING, detail, hint)


def check_rendering(
    spec: TableauEnvironment,
    name: str,
    site: SiteClient,
    ours: Sequence[Subscription],
    *,
    has_mail: bool,
) -> Iterator[DoctorFinding]:
    """Check that subscriptions can be sent. A site with none, here or in Tableau, is skipped."""
    if not ours and not _has_tableau_subscriptions(site):
        return
    verdict = Verdict.PROBLEM if ours else Verdict.WARNING
    personal = not ours or any(each.is_personal for each in ours)
    if found := render_credentials.render_problem(spec, name, personal=personal):
        detail = f"Subscriptions cannot be imported or sent: {found.cause}."
        yield DoctorFinding(_RENDERING, verdict, detail, found.hint)
    elif credentials := render_credentials.render_credentials(spec, name):
        detail = f"Subscriptions are rendered with {auth_for(credentials)}, which is not tried."
        yield DoctorFinding(
            _RENDERING, Verdict.WARNING, detail, "Run one that goes to someone else."
        )
    if not has_mail:
        detail = "No mail server is set up, so no subscription can be sent."
        yield DoctorFinding(_RENDERING, verdict, detail, "Add `notifications.mail`.")


def _has_tableau_subscriptions(site: SiteClient) -> bool:
    rows = site.rows(
        "list subscriptions", "/subscriptions", scheduled_work.read_subscriptions, None, 1
    )
    try:
        return next(rows, None) is not None
    except TableauError:  # they are turned off, or the sign-in has been reported already
        return False

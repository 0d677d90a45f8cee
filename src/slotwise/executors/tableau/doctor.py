"""What works on one site, what does not, and how to mend it. It only reads."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from urllib.parse import quote

from slotwise.config.tableau import ConnectedApp, TableauEnvironment
from slotwise.config.work import ExtractWork, FlowWork
from slotwise.core.clock import MINUTE, spell_duration
from slotwise.executors.protocol import ExecutorError, Refused
from slotwise.executors.tableau import scopes, starting, wire
from slotwise.executors.tableau.content import Catalog, Inventory, Target
from slotwise.executors.tableau.errors import OutOfScope, Rejected
from slotwise.executors.tableau.relaying import RelayedSite, Standing
from slotwise.executors.tableau.signing import signer_for
from slotwise.executors.tableau.transport import Request

NOTABLE_SKEW_S = MINUTE
_NO_JOB = "00000000-0000-0000-0000-000000000000"
_JOB_UNKNOWN = 400031
_MAKE_ADMIN = "Make the user a site administrator."
_OTHER_CREDENTIALS = "Use Tableau 2025.3 or later, or sign in with a token."


class Verdict(StrEnum):
    OK = "ok"
    WARNING = "warning"  # work runs but less well, or it cannot be told without running it
    PROBLEM = "problem"


@dataclass(frozen=True, slots=True)
class Finding:
    check: str
    verdict: Verdict
    detail: str
    mend: str = ""


def examine(
    spec: TableauEnvironment,
    name: str,
    site: RelayedSite,
    tasks: Mapping[str, ExtractWork | FlowWork],
) -> list[Finding]:
    try:
        standing = site.standing()
    except ExecutorError as error:
        return [Finding("sign-in", Verdict.PROBLEM, str(error))]
    return list(_Examination(spec, name, site, tasks, standing).findings())


@dataclass
class _Examination:
    spec: TableauEnvironment
    name: str
    site: RelayedSite
    tasks: Mapping[str, ExtractWork | FlowWork]
    standing: Standing

    def findings(self) -> Iterator[Finding]:
        signer = signer_for(self.spec.credentials(self.name))
        yield Finding("sign-in", Verdict.OK, f"Signed in with {signer}.")
        yield Finding("version", Verdict.OK, f"REST API {wire.spell_version(self._version)}.")
        checks: dict[str, Callable[[], Iterator[Finding]]] = {
            "clock": self._clock,
            "scopes": self._scopes,
            "role": self._role,
            "run now": self._run_now,
            "list jobs": self._list_jobs,
            "read a job": self._read_job,
            "content": self._content,
            "incremental": self._incremental,
            "flows": self._flows,
        }
        for check, make in checks.items():
            try:
                yield from make()
            except ExecutorError as error:
                mend = _OTHER_CREDENTIALS if isinstance(error, OutOfScope) else ""
                yield Finding(check, Verdict.PROBLEM, str(error), mend)

    def _clock(self) -> Iterator[Finding]:
        ahead_s = self.standing.clock_ahead_s
        if abs(ahead_s) < NOTABLE_SKEW_S:
            yield Finding("clock", Verdict.OK, "The clocks agree to within a minute.")
            return
        way = "ahead of" if ahead_s > 0 else "behind"
        detail = f"Tableau's clock is {spell_duration(abs(round(ahead_s)))} {way} the leader's."
        yield Finding("clock", Verdict.WARNING, detail, "Keep both machines on time with NTP.")

    def _scopes(self) -> Iterator[Finding]:
        if not isinstance(self.spec.credentials(self.name), ConnectedApp):
            return
        if self._version < scopes.COMPLETE_FROM_API:
            detail = "This Tableau is too old for tableau:jobs:read and tableau:flows:run."
            yield Finding("scopes", Verdict.PROBLEM, detail, _OTHER_CREDENTIALS)
        else:
            detail = "The scopes that start and cancel jobs cannot be tried without doing so."
            yield Finding("scopes", Verdict.WARNING, detail, "Run a task, and cancel another.")

    def _role(self) -> Iterator[Finding]:
        path = f"/users/{quote(self.standing.user_id, safe='')}"
        try:
            role = self.site.get("show a user", path, wire.read_site_role)
        except Rejected as error:
            yield Finding("role", Verdict.WARNING, f"The user's role cannot be read. {error}")
            return
        if "Administrator" in role:
            yield Finding("role", Verdict.OK, f"The user is a {role}.")
        else:
            detail = f"As a {role}, the user can run only what they own or have been granted."
            yield Finding("role", Verdict.WARNING, detail, _MAKE_ADMIN)

    def _run_now(self) -> Iterator[Finding]:
        enabled = self._settings and self._settings.run_now_enabled
        mend = "Turn on Run Now in the site's settings in Tableau."
        if enabled is None:
            detail = "Tableau does not show this user whether Run Now is on."
            yield Finding("run now", Verdict.WARNING, detail, mend)
        elif enabled:
            yield Finding("run now", Verdict.OK, "Run Now is on.")
        else:
            detail = "Run Now is off, and Tableau counts each start by Slotwise as one."
            yield Finding("run now", Verdict.PROBLEM, detail, mend)

    def _list_jobs(self) -> Iterator[Finding]:
        try:
            self.site.call(Request("list jobs", "GET", "/jobs", wire.read_jobs, {"pageSize": "1"}))
        except OutOfScope:
            raise
        except Rejected as error:
            detail = f"{error} So others' jobs are not counted, and a lost start cannot be traced."
            yield Finding("list jobs", Verdict.WARNING, detail, _MAKE_ADMIN)
        else:
            yield Finding("list jobs", Verdict.OK, "Jobs can be listed.")

    def _read_job(self) -> Iterator[Finding]:
        """Being told that there is no such job shows that the question is allowed."""
        try:
            self.site.get("show a job", f"/jobs/{_NO_JOB}", lambda _: None)
        except OutOfScope:
            raise
        except Rejected as error:
            if error.status != 404 and error.code != _JOB_UNKNOWN:
                detail = f"{error} So runs may stay unconfirmed."
                yield Finding("read a job", Verdict.PROBLEM, detail, _MAKE_ADMIN)
                return
        yield Finding("read a job", Verdict.OK, "Tableau answers questions about a job.")

    def _content(self) -> Iterator[Finding]:
        found, missing = self._located
        for task, cause in missing.items():
            yield Finding("content", Verdict.PROBLEM, f"{task}: {cause}")
        if found:
            detail = f"Found for {len(found):,} of {len(self.tasks):,} tasks."
            yield Finding("content", Verdict.OK, detail)

    def _incremental(self) -> Iterator[Finding]:
        names = [
            name
            for name, work in self.tasks.items()
            if isinstance(work, ExtractWork) and work.mode == "incremental"
        ]
        if not names:
            return
        if starting.has_direct_incremental(self._version, vouched_for=self.spec.direct_incremental):
            yield Finding("incremental", Verdict.OK, "Tableau takes the direct call.")
            return
        there, problems = starting.extract_tasks(self.site), []
        for name in names:
            try:
                if content := self._located[0].get(name):
                    starting.incremental_task_request(self._version, content, there)
            except Refused as error:
                problems.append(Finding("incremental", Verdict.PROBLEM, f"{name}: {error}"))
        detail = "They run through their incremental tasks in Tableau, so keep those."
        yield from problems or [Finding("incremental", Verdict.OK, detail)]

    def _flows(self) -> Iterator[Finding]:
        flows = {name: work for name, work in self.tasks.items() if isinstance(work, FlowWork)}
        for name, work in flows.items():
            try:
                starting.check_flows_can_run(self._version, work)
                if (work.outputs or work.parameters) and (flow := self._located[0].get(name)):
                    flow = Catalog(time.monotonic).read(self.site, Target.of(work), flow.id)
                    starting.flow_request(self._version, flow, work)
            except Refused as error:
                yield Finding("flows", Verdict.PROBLEM, f"{name}: {error}")
        if flows:
            detail = "Flows need a Data Management licence, which only running one can confirm."
            if self._settings and self._settings.scheduling_flows_enabled is False:
                detail += " Scheduling flows is off on this site, which suggests that it has none."
            mend = "Without it, run Tableau Prep's command line as a `command` task."
            yield Finding("flows", Verdict.WARNING, detail, mend)

    @property
    def _version(self) -> wire.Version:
        return self.standing.version

    @cached_property
    def _settings(self) -> wire.SiteSettings | None:
        try:
            return self.site.get("show the site's settings", "", wire.read_site)
        except Rejected:
            return None

    @cached_property
    def _located(self) -> tuple[dict[str, wire.Content], dict[str, str]]:
        """By task: its content, or why it has none. Each type of content is listed once."""
        inventories: dict[str, Inventory] = {}
        found, missing = {}, {}
        for name, work in self.tasks.items():
            target = Target.of(work)
            if target.type not in inventories:
                inventories[target.type] = Catalog(time.monotonic).inventory(self.site, target.type)
            try:
                found[name] = inventories[target.type].find(target)
            except Refused as error:
                missing[name] = str(error)
        return found, missing

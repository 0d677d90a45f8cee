"""Checks the references between documents. Each body is already valid by itself."""

from collections.abc import Iterable, Iterator

from slotwise.config.calendars import Calendars
from slotwise.config.environments.registry import ENVIRONMENT_TYPES
from slotwise.config.environments.render_credentials import RenderChecker
from slotwise.config.environments.tableau import shared_token_problems
from slotwise.config.errors import KeyPath, Problem, quoted, suggestion
from slotwise.config.imported import ImportedIdChecker
from slotwise.config.keys import SETTINGS, WORK_SECTIONS, Body, Documents, Key
from slotwise.config.loads import named_after
from slotwise.config.settings.access import access_problems
from slotwise.config.settings.notifications import is_email
from slotwise.config.sites import NewSiteChecker
from slotwise.config.sources import SourceSpec
from slotwise.config.tasks import step_tasks
from slotwise.config.wording import Wording
from slotwise.config.work import WORK_BY_KIND_KEY, kind_key_of
from slotwise.core.model.setup import plural_of_kind
from slotwise.core.model.tables import source_of

_ADD_CHANNEL = Wording(
    "Define it under notifications.channels.", "An admin adds channels in Settings."
)


class ReferenceChecker:
    """Checks documents against `merged`, the set-up that would replace `current`.

    The paths of the problems are relative to the document's body.
    """

    def __init__(self, current: Documents, merged: Documents) -> None:
        self._current = current
        self._merged = merged
        self._settings = merged.get(SETTINGS, {})
        self._reported_missing_zone = False
        self._render_checker = RenderChecker(merged)
        self._new_site_checker = NewSiteChecker(current, merged)
        self._id_checker = ImportedIdChecker(current, merged)

    def problems(self, key: Key) -> Iterator[Problem]:
        body = self._merged[key]
        match key.section:
            case "settings":
                admins = body.get("notifications", {}).get("admins", ())
                yield from self._channels(admins, ("notifications", "admins"))
                yield from access_problems(self._merged)
            case "environment":
                yield from shared_token_problems(key, self._merged)
            case "source":
                yield from self._closures(body)
            case "schedule":
                yield from self.calendar_problems(body)
                yield from self._id_checker.problems(key)
            case "site":
                yield from self._new_site_checker.problems(key)
                yield from self._channels(body.get("notify", ()), ("notify",))
            case "task":
                yield from self._runnable(key, body, other_section="chain")
                yield from self._environment(body)
                yield from self._render_checker.problems(key.site or "", body)
            case "chain":
                yield from self._runnable(key, body, other_section="task")
                yield from self._steps(key, body)

    def calendar_problems(self, pattern: Body, path: KeyPath = ()) -> Iterator[Problem]:
        """Check the calendar of work, a schedule or a closure, which need not be in the set-up."""
        if (name := pattern.get("calendar")) and Key("calendar", name) not in self._merged:
            yield self._missing(Key("calendar", name), (*path, "calendar"))

    def _closures(self, source: Body) -> Iterator[Problem]:
        closures = source.get("closed", ())
        if any("timezone" not in it | self._settings for it in closures):
            yield from self._missing_zone("closed", "a closure")
        missing = [
            problem
            for index, closure in enumerate(closures)
            for problem in self.calendar_problems(closure, ("closed", index))
        ]
        yield from missing
        if not missing and any("calendar" in it for it in closures):
            yield from SourceSpec.model_validate(source).opening_problems(Calendars(self._merged))

    def _runnable(self, key: Key, body: Body, other_section: str) -> Iterator[Problem]:
        if (site := Key("site", key.site or "")) not in self._merged:
            yield self._missing(site, ())
        if Key(other_section, key.name) in self._merged:
            cause = f"duplicate name: {quoted(key.name)} is also a {other_section}"
            yield Problem((), None, cause, "Rename the task or the chain.")
        yield from self._id_checker.problems(key)
        yield from self._sources(body)
        yield from self._after(key, body)
        yield from self.calendar_problems(body)
        if "schedule" not in body:
            has_zone = "timezone" in self._settings
            if "ready_by" in body and not has_zone and self._is_tableau_work(key):
                yield from self._missing_zone("ready_by", "Tableau work with a deadline")
            return
        schedule = Key("schedule", body["schedule"])
        if schedule not in self._merged:
            yield self._missing(schedule, ("schedule",))
        elif self._lacks_zone(schedule) and self._is_tableau_work(key):
            yield from self._missing_zone("schedule", "scheduled Tableau work")

    def _missing_zone(self, field: str, work: str) -> Iterator[Problem]:
        if not self._reported_missing_zone:
            self._reported_missing_zone = True
            hint = Wording(
                "Add one at the top of the file, such as `timezone: Europe/Berlin`.",
                "An admin sets the time zone in Settings.",
            )
            yield Problem((field,), None, f"{work} needs a time zone", hint)

    def _lacks_zone(self, schedule: Key) -> bool:
        return "timezone" not in self._settings and "timezone" not in self._merged[schedule]

    def _is_tableau_work(self, key: Key) -> bool:
        body = self._merged.get(key)
        if body is None:
            return False
        if key.section == "task":
            return WORK_BY_KIND_KEY[kind_key_of(body)].on_tableau
        names = (name for step in body["steps"] for name in step_tasks(step))
        return any(self._is_tableau_work(Key("task", f"{key.site}/{name}")) for name in names)

    def _environment(self, task: Body) -> Iterator[Problem]:
        key = Key("environment", task["environment"])
        if key not in self._merged:
            yield self._missing(key, ("environment",))
            return
        type_name, kind_key = self._merged[key]["type"], kind_key_of(task)
        kind = WORK_BY_KIND_KEY[kind_key].kind
        if kind not in ENVIRONMENT_TYPES[type_name].kinds:
            able = " or ".join(name for name, it in ENVIRONMENT_TYPES.items() if kind in it.kinds)
            runs_no = f"{quoted(key.name)} is a {type_name} environment, and runs no"
            cause = Wording(f"{runs_no} `{kind_key}`", f"{runs_no} {plural_of_kind(kind)}")
            yield Problem(("environment",), None, cause, f"Name one of type {able}.")

    def _sources(self, work: Body) -> Iterator[Problem]:
        for path, name in dict.fromkeys(_named_sources(work)):
            if (source := Key("source", name)) not in self._merged:
                yield self._missing(source, path)

    def _after(self, key: Key, body: Body) -> Iterator[Problem]:
        for name in named_after(key, body):
            either = Key("task", name).namesakes()
            if name == key.name:
                cause = f"a {key.section} cannot run after itself"
                yield Problem(("after",), None, cause, "Take its own name out.")
            elif not any(it in self._merged for it in either):
                wanted = next((it for it in either if it in self._current), either[0])
                yield self._missing_work(key, wanted)

    def _missing_work(self, follower: Key, wanted: Key) -> Problem:
        """Names of the follower's own site go without it, as they are typed."""
        own = f"{follower.site}/"
        name = wanted.name.removeprefix(own)
        if wanted in self._current:
            return _still_used(wanted.section, name, ("after",))
        work = [it for it in self._merged if it.section in WORK_SECTIONS and it != follower]
        is_site = Key("site", wanted.site or "") in self._merged
        known = (it.name.removeprefix(own) for it in work if it.site == wanted.site or not is_site)
        otherwise = (
            "Name work of another site as site/name." if "/" not in name else "Add it first."
        )
        hint = suggestion(name, known, otherwise)
        cause = f"unknown task or chain {quoted(name)}"
        return Problem(("after",), None, cause, hint, missing=wanted)

    def _steps(self, chain: Key, body: Body) -> Iterator[Problem]:
        for index, step in enumerate(body["steps"]):
            for name in step_tasks(step):
                task = Key("task", f"{chain.site}/{name}")
                if task in self._merged:
                    continue
                if Key("chain", task.name) in self._merged:
                    cause = f"{quoted(name)} is a chain, and a step must be a task"
                    yield Problem(("steps", index), None, cause, "List its tasks here instead.")
                else:
                    yield self._missing(task, ("steps", index))

    def _channels(self, addresses: Iterable[str], path: KeyPath) -> Iterator[Problem]:
        channels = self._settings.get("notifications", {}).get("channels", {})
        for address in addresses:
            if not is_email(address) and address not in channels:
                cause = f"{quoted(address)} is neither an e-mail address nor a channel"
                yield Problem(path, None, cause, suggestion(address, channels, _ADD_CHANNEL))

    def _missing(self, wanted: Key, path: KeyPath) -> Problem:
        section, name = wanted.section, wanted.name.rpartition("/")[2]
        if wanted in self._current:
            return _still_used(section, name, path)
        known = (
            key.name.rpartition("/")[2]
            for key in self._merged
            if key.section == section and (section != "task" or key.site == wanted.site)
        )
        hint = suggestion(
            name, known, Wording(f"Define it under `{section}s`.", "Create it first.")
        )
        return Problem(path, None, f"unknown {section} {quoted(name)}", hint, missing=wanted)


def _still_used(section: str, name: str, path: KeyPath) -> Problem:
    cause = f"the {section} {quoted(name)} would be deleted, but is still used here"
    return Problem(path, None, cause, "Keep it, or change this too.")


def _named_sources(work: Body) -> Iterator[tuple[KeyPath, str]]:
    yield from ((("reads",), source_of(it)) for it in work.get("reads", ()))
    if isinstance(writes := work.get("writes", ()), dict):
        yield ("writes", "source"), writes["source"]
    else:
        yield from ((("writes",), source_of(it)) for it in writes)
    if "watches" in work:
        yield ("watches",), source_of(work["watches"])

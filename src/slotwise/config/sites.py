"""Rules for sites: which new names are mistakes, and where environments name a site."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from slotwise.config.environments.tableau import TableauEnvironment, tableau_environments
from slotwise.config.errors import Problem, quoted
from slotwise.config.keys import Body, Documents, Key

# Only these marks are accents. In Japanese, Hindi or Thai, a mark makes another word.
_ACCENTS_AND_SPACES = re.compile(r"[\u0300-\u036f\s\u00ad\u200b-\u200f\u2060\ufeff]")


def likeness(name: str) -> str:
    """A text that is equal for names that differ only by case, spacing or accents."""
    return _ACCENTS_AND_SPACES.sub("", unicodedata.normalize("NFKD", name).casefold())


class NewSiteChecker:
    """Refuses a new site that is probably another site under a second name.

    Sites that are already stored are never refused, so a set-up with such a pair keeps working.
    """

    def __init__(self, current: Documents, merged: Documents) -> None:
        self._current = current
        self._merged = merged

    def problems(self, key: Key) -> Iterator[Problem]:
        if key in self._current:
            return
        if (first := self._first_by_likeness[likeness(key.name)]) != key.name:
            cause = (
                f"{quoted(key.name)} differs from the site {quoted(first)} "
                "only by case, spacing or accents"
            )
            yield Problem((), None, cause, f"Use {quoted(first)}, or choose another name.")
            return
        for name, (environment, mapped) in self._mappings.items():
            own = environment.sites.get(key.name)
            is_chosen = own is not None and own.content_url is not None
            other = mapped.get(environment.content_url(key.name).lower())
            if other and not is_chosen and name in self._places.get(key.name, {name}):
                cause = (
                    f"on {quoted(name)}, {quoted(key.name)} would be the same Tableau site "
                    f"as the site {quoted(other)}"
                )
                hint = f"Use {quoted(other)}, or first map this name in that environment's sites."
                yield Problem((), None, cause, hint)

    @cached_property
    def _first_by_likeness(self) -> dict[str, str]:
        sites = [key for key in self._merged if key.section == "site"]
        stored_first = sorted(sites, key=lambda key: key not in self._current)
        return {likeness(key.name): key.name for key in reversed(stored_first)}

    @cached_property
    def _mappings(self) -> dict[str, tuple[TableauEnvironment, dict[str, str]]]:
        """Each Tableau environment, with the stored sites that it maps, by content URL."""
        found = {}
        for name, environment in tableau_environments(self._merged).items():
            keys = (Key("site", site) for site in environment.sites)
            kept = [key.name for key in keys if key in self._current and key in self._merged]
            found[name] = environment, {environment.content_url(it).lower(): it for it in kept}
        return found

    @cached_property
    def _places(self) -> dict[str | None, set[str]]:
        """The environments of each site that has tasks."""
        places = defaultdict(set)
        for key, body in self._merged.items():
            if key.section == "task":
                places[key.site].add(body["environment"])
        return dict(places)


def limits_by_site(environment: Body) -> Body:
    limits: Body = environment.get("limits", {}).get("sites", {})
    return limits


def mappings_by_site(environment: Body) -> Body:
    """Each site's Tableau site and credentials, where it has its own."""
    mappings: Body = environment.get("sites", {})
    return mappings


def without_site(environment: Body, site: str) -> Body:
    """An environment's document without the site's own limits and mapping."""

    def without(holder: Body) -> Body:
        others = {name: it for name, it in holder.get("sites", {}).items() if name != site}
        rest = {key: it for key, it in holder.items() if key != "sites"}
        return {**holder, "sites": others} if others else rest

    body = without(environment)
    return body | {"limits": without(body["limits"])} if "limits" in body else body


def sites_concerned(key: Key, before: Body | None, after: Body | None) -> set[str]:
    """The site that a changed document belongs to, or those whose limits or mapping changed."""
    if key.section != "environment":
        return set() if key.site is None else {key.site}
    pairs = [(part(before or {}), part(after or {})) for part in (limits_by_site, mappings_by_site)]
    return {site for old, new in pairs for site in old | new if old.get(site) != new.get(site)}

"""Renames a history's sites to match the set-up, so that the sites' limits apply."""

from collections.abc import Mapping
from dataclasses import replace

from slotwise.replay.history.layouts import normalize_word
from slotwise.replay.history.model import History


def spellings(site: str, content_url: str) -> set[str]:
    """What a history may call a site, after `normalize_word`."""
    return {normalize_word(site), normalize_word(content_url) or "default"}


def match_site_names(history: History, content_urls: Mapping[str, str]) -> History:
    """Matches loosely, since Tableau may export "Finance EU" or `FinanceEU` for `finance`."""
    found = {job.site for job in history.jobs}
    names: dict[str, str] = {}
    absent = []
    for site, content_url in sorted(content_urls.items()):
        if site in found:
            continue
        variants = spellings(site, content_url)
        alike = [
            it
            for it in found - content_urls.keys() - names.keys()
            if normalize_word(it) in variants
        ]
        if len(alike) == 1:
            names[alike[0]] = site
        else:
            absent.append(site)
    notes = [f"The site {it} was read as the set-up's {site}." for it, site in names.items()]
    if absent:
        notes.append(
            f"These sites have limits of their own, but no job in the history: {', '.join(absent)}."
            " If it knows sites by their ids, name a column of names with --column site=HEADER."
        )
    jobs = [replace(it, site=names[it.site]) if it.site in names else it for it in history.jobs]
    left_out_rows = [
        replace(it, site=names[it.site]) if it.site in names else it for it in history.left_out_rows
    ]
    return replace(history, jobs=jobs, left_out_rows=left_out_rows, notes=[*history.notes, *notes])

"""Splits an exported set-up into a file for each site, and one for what the sites share."""

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Collection
from typing import Any

import yaml

_PLAIN_NAME = re.compile(r"[a-z0-9]+(?:[-_][a-z0-9]+)*", re.ASCII | re.IGNORECASE)
_WINDOWS_DEVICE = re.compile(r"con|prn|aux|nul|com\d|lpt\d")
_MAX_STEM_CHARS = 60
_NO_WRAPPING = 2**30


def split(exported: bytes) -> dict[str, str]:
    """The text of each file, by its path within the folder.

    Each key and each item has a line of its own, so that a change shows as a small diff.
    """
    shared = yaml.load(exported, yaml.CSafeLoader)
    sites = shared.pop("sites", {})
    roots = {"shared.yaml": shared} | {
        f"sites/{stem}.yaml": {"sites": {site: sites[site]}} for site, stem in _stems(sites).items()
    }
    return {
        path: yaml.dump(
            root, None, _Dumper, allow_unicode=True, sort_keys=False, width=_NO_WRAPPING
        )
        for path, root in roots.items()
    }


def _stems(sites: Collection[str]) -> dict[str, str]:
    """Name each site's file in lower-case ASCII, which every system keeps apart in the same way.

    Where that loses part of the name, a digest follows "--", which no plain name holds.
    """
    spellings = Counter(site.lower() for site in sites)

    def stem(site: str) -> str:
        lower = site.lower()
        is_plain = _PLAIN_NAME.fullmatch(site) and len(site) <= _MAX_STEM_CHARS
        is_distinct = site == lower or spellings[lower] == 1
        if is_plain and is_distinct and not _WINDOWS_DEVICE.fullmatch(lower):
            return lower
        bare = unicodedata.normalize("NFKD", site).encode("ascii", "ignore").decode().lower()
        words = "-".join(re.findall("[a-z0-9]+", bare))[:_MAX_STEM_CHARS] or "site"
        return f"{words}--{hashlib.sha256(site.encode()).hexdigest()[:12]}"

    return {site: stem(site) for site in sites}


class _Dumper(yaml.CSafeDumper):
    """Writes a script of several lines as those lines."""


def _represent_text(dumper: Any, text: str) -> Any:
    is_lines = "\n" in text and text.replace("\n", "").isprintable()
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, "|" if is_lines else None)


_Dumper.add_representer(str, _represent_text)

"""Views, and exports of them that record whom they were made for and from which data."""

import json
import struct
import zlib
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field

from slotwise.standin.estate import Content, User, new_id

_MARK = b"stand-in\0"


@dataclass(eq=False, slots=True)
class CustomView:
    """Someone's saved filters on a view. A subscription to it shows only the view's id."""

    owner: User
    shared: bool = False
    id: str = field(default_factory=new_id)


@dataclass(eq=False, slots=True)
class Alert:
    """A data-driven alert. The stand-in never sends it."""

    owner: User
    suspended: bool = False
    id: str = field(default_factory=new_id)


@dataclass(eq=False, slots=True)
class View:
    name: str
    workbook: Content
    sources: tuple[Content, ...] = ()  # whose refreshes change it, besides its workbook's
    denied: set[User] = field(default_factory=set)
    padding_bytes: int = 0
    custom_views: list[CustomView] = field(default_factory=list)
    alerts: list[Alert] = field(default_factory=list)
    hits: int = 0
    id: str = field(default_factory=new_id)


@dataclass(frozen=True, slots=True)
class ViewExport:
    """What an exported image or PDF shows. It is written into the file, for tests to read back."""

    views: list[str]
    user: str  # whose rows it shows
    refreshes: int  # how many had succeeded when it was drawn
    filters: dict[str, list[str]]  # parameters too, as `Parameters.name`
    options: dict[str, str]

    def as_png(self, padding_bytes: int) -> bytes:
        """Make a PNG of one grey pixel."""
        chunks = [
            (b"IHDR", struct.pack(">IIBBBBB", 1, 1, 8, 0, 0, 0, 0)),
            (b"tEXt", self._caption(padding_bytes)),
            (b"IDAT", zlib.compress(b"\0\x80")),
            (b"IEND", b""),
        ]
        return b"\x89PNG\r\n\x1a\n" + b"".join(
            struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
            for name, data in chunks
        )

    def as_pdf(self, padding_bytes: int) -> bytes:
        """Make a file that begins and ends as a PDF does, and has no pages."""
        return b"%PDF-1.4\n%" + self._caption(padding_bytes) + b"%%EOF\n"

    @staticmethod
    def read(file: bytes) -> "ViewExport":
        return ViewExport(**json.loads(file.partition(_MARK)[2].partition(b"\n")[0]))

    def _caption(self, padding_bytes: int) -> bytes:
        return _MARK + json.dumps(asdict(self)).encode() + b" " * padding_bytes + b"\n"


@dataclass(slots=True)
class ViewCatalog:
    """Holds every site's views, and Tableau's cache of their exports."""

    minute_s: float = 60.0  # the unit of `maxAge`, which a test may shorten
    views: dict[str, View] = field(default_factory=dict)
    # Each export, with the time when it was drawn.
    cache: dict[str, tuple[float, ViewExport]] = field(default_factory=dict)

    def add_view(self, workbook: Content, name: str, sources: Iterable[Content] = ()) -> View:
        view = View(name, workbook, tuple(sources))
        self.views[view.id] = view
        return view

    def views_of(self, workbook: Content) -> list[View]:
        return [it for it in list(self.views.values()) if it.workbook is workbook]

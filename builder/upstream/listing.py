"""An index's list of all projects, and its feed of recent releases."""

import array
import json
import re
import tempfile
import zlib
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urljoin
from xml.etree import ElementTree

import httpx
from packaging.utils import canonicalize_name

from builder.errors import Interrupted, UpstreamError
from builder.text import redact
from builder.upstream.http import Http, Transient
from builder.upstream.page_reader import ACCEPT
from builder.upstream.pages import serial_of

MAX_ROOT = 256 << 20
MAX_FEED = 4 << 20
_LINK_TEXT = re.compile(r">\s*([A-Za-z0-9][\w.-]{0,199})/?\s*</[aA]>")
_EMPTY_LIST = re.compile(
    r"(?i)pypi:repository-version|<(?:title|h1)>[^<]{0,300}(?:index|links)"
    r"|\A(?:\s|<!doctype html>|</?(?:html|head|body)>)+\Z"
)
_VALID = re.compile(r"[a-z0-9][a-z0-9-]{0,199}")
_SERIAL_BITS = 32


@dataclass
class Listing:
    """What is new since a snapshot: eight bytes a project, its name's CRC and its serial."""

    etag: str | None = None
    snapshot: bytes = b""
    has_serials: bool = False
    changed: list[tuple[str, int | None, bool]] = field(default_factory=list)  # name, serial, new
    matching: list[str] = field(default_factory=list)


def read_root(
    http: Http,
    url: str,
    etag: str | None,
    snapshot: bytes | None,
    pattern: re.Pattern[str] | None,
    *,
    same_origin: bool = False,
) -> Listing | None:
    """Read the list of projects and compare it with a snapshot. None if it has not changed."""

    def read(reply: httpx.Response) -> Listing | None:
        if reply.status_code == 304:
            return None
        with tempfile.TemporaryFile("w+", encoding="utf-8-sig", errors="replace") as file:
            for chunk in http.chunks(reply, MAX_ROOT):
                file.buffer.write(chunk)
            file.seek(0)
            try:
                listing = _compare(file.read(), snapshot, pattern)
            except (ValueError, RecursionError) as error:
                raise Transient(f"{redact(url)} is not a list of projects: {error}.") from None
        listing.etag = reply.headers.get("ETag")
        return listing

    headers = {"Accept": ACCEPT} | ({"If-None-Match": etag} if etag else {})
    return http.request(url, read, headers, same_origin=same_origin)


def _compare(text: str, snapshot: bytes | None, pattern: re.Pattern[str] | None) -> Listing:
    listing, marks = Listing(), array.array("Q")
    old = set(array.array("Q", snapshot or b""))
    changed: list[tuple[str, int | None, int]] = []

    def visit(entry: dict[str, Any]) -> Any:
        """Called while parsing, so that a million entries never exist at once."""
        name = entry.get("name")
        if not isinstance(name, str):
            return entry
        serial = entry.get("_last-serial")
        if type(serial) is not int:
            serial = serial_of(serial)
        listing.has_serials |= serial is not None
        crc = zlib.crc32(name.encode(errors="replace"))
        mark = crc << _SERIAL_BITS | (serial or 0) % (1 << _SERIAL_BITS)
        marks.append(mark)
        if snapshot is not None and mark not in old:
            changed.append((name, serial, crc))
        if pattern and pattern.match(plain := canonicalize_name(name)) and _VALID.fullmatch(plain):
            listing.matching.append(plain)
        return None

    if text[:100].lstrip().startswith("{"):
        page = json.loads(text, object_hook=visit)
        if not isinstance(page, dict) or not isinstance(page.get("projects"), list):
            raise ValueError("it has no projects")
    elif "<html" in text[:500].lower() and "</html>" not in text[-100:].lower():
        raise ValueError("it is cut off")
    else:
        for match in _LINK_TEXT.finditer(text):
            visit({"name": match[1]})
        # A list links to projects alone; a notice has a form, or prose and next to no links.
        if "<form" in text[:100_000].lower() or not (marks or _EMPTY_LIST.search(text[:4096])):
            raise ValueError("it may be a maintenance or sign-in page")
    crcs = {crc for _, _, crc in changed}
    known = {mark >> _SERIAL_BITS for mark in old if mark >> _SERIAL_BITS in crcs}
    for name, serial, crc in changed:
        if _VALID.fullmatch(normal := canonicalize_name(name)):
            listing.changed.append((normal, serial, crc not in known))
    listing.snapshot = marks.tobytes()
    return listing


def read_feed(http: Http, index_url: str) -> list[tuple[str, str]] | None:
    """List the (name, version) of the latest releases. None where there is no such feed."""
    try:
        body = http.get(urljoin(index_url, "../rss/updates.xml"), MAX_FEED)
        if b"<!ENTITY" in body:
            return None
        titles = [item.findtext("title", "").split() for item in ElementTree.XML(body).iter("item")]
    except Interrupted:
        raise
    except (UpstreamError, ElementTree.ParseError, ValueError, LookupError):
        return None
    pairs = ((canonicalize_name(words[0]), words[1]) for words in titles if len(words) == 2)
    return [(name, version) for name, version in pairs if _VALID.fullmatch(name)]

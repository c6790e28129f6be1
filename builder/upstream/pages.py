"""Project pages of the simple API, in JSON or HTML, as the indexes in the wild write them."""

import contextlib
import functools
import json
import re
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

from packaging.tags import Tag, parse_tag
from packaging.utils import canonicalize_name, parse_wheel_filename
from packaging.version import Version

from builder.model import OwnSettings

SDIST_SUFFIXES = (".tar.gz", ".tgz", ".tar.bz2", ".tbz", ".tar.xz", ".txz", ".tar", ".zip")
_FILENAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._+! -]{0,229}")
# How a page that lists no file still shows that it is a project's page, and not a notice.
_EMPTY_LISTING = re.compile(
    rb"(?i)<(?:title|h1)>[^<]{0,300}(?:links for|index of) "
    rb"|\A(?:\s|<!doctype html>|</?(?:html|head|body)>)+\Z"
)
_WEB = ("https://", "http://")
_HEX = re.compile("[0-9a-f]+")
# A page can list ten thousand wheels, which repeat a few releases and tags.
_wheel_name = functools.lru_cache(256)(parse_wheel_filename)
_tags = functools.lru_cache(2048)(parse_tag)


@dataclass(frozen=True, slots=True)
class File:
    """One file of a project page."""

    name: str
    version: Version
    filename: str
    url: str  # empty for a local file, which is in the cache already
    hashes: dict[str, str] = field(compare=False)
    tags: frozenset[Tag] | None = None  # None for an sdist
    build: tuple[int, str] | tuple[()] = ()
    requires_python: str | None = None
    uploaded: datetime | None = None
    yanked: str | None = None  # the reason, which may be empty
    metadata: dict[str, str] | None = field(default=None, compare=False)
    size: int | None = None
    private: bool = False
    # By target, for an sdist that was made from a folder or a git address.
    own: Mapping[str, OwnSettings] | None = field(default=None, compare=False)

    @property
    def is_sdist(self) -> bool:
        return self.tags is None


@dataclass(frozen=True)
class Project:
    """A project page. `serial` rises with every change, where the index gives one."""

    name: str
    files: tuple[File, ...]
    serial: int | None = None
    private: bool = False
    quarantined: bool = False  # the index holds it unsafe (PEP 792); it then has no files
    remark: str = ""  # what the user's own files say about where to look, if they do

    def release(self, version: Version | str) -> list[File]:
        wanted = Version(str(version))
        return [file for file in self.files if file.version == wanted]


def sdist_version(name: str, filename: str) -> Version | None:
    """Read the version from an sdist's name. Old names are free-form, so `name` must be known."""
    suffix = next((end for end in SDIST_SUFFIXES if filename.lower().endswith(end)), None)
    stem = filename[: -len(suffix)] if suffix else ""
    for match in re.finditer(r"[-_]", stem):
        if canonicalize_name(stem[: match.start()].replace(" ", "-")) == name:
            with contextlib.suppress(ValueError):
                return Version(stem[match.end() :])
    return None


def serial_of(value: object) -> int | None:
    text = str(value)
    return int(text) if text.isdecimal() and len(text) < 19 else None


def parse(name: str, body: bytes, url: str, *, private: bool = False) -> Project:
    """Read a project page. Raises ValueError for one that is cut off, or for any other page."""
    to_file = functools.partial(_file, name, url, private)
    if body.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"{"):
        found, serial, status = _from_json(body, to_file)
    else:
        entries, status = _from_html(name, body, url)
        found, serial = [to_file(entry) for entry in entries], None
    if status == "quarantined":
        return Project(name, (), serial, private, quarantined=True)
    return Project(name, tuple(file for file in found if isinstance(file, File)), serial, private)


def links_in(body: bytes, url: str) -> list[str]:
    """List the addresses that an HTML page links to. Only a local page can name local files."""
    from pypi_simple import RepositoryPage

    schemes = _WEB + (("file:",) if url.startswith("file:") else ())
    links = (link.url for link in RepositoryPage.from_html(body, base_url=url).links)
    return [link for link in links if link.startswith(schemes)]


def of_links(name: str, links: Iterable[str]) -> Project:
    """Make a private project of those links that are its files. A fragment may give a hash."""
    found = []
    for address, fragment in map(urldefrag, links):
        filename = unquote(urlsplit(address).path.rpartition("/")[2])
        entry = {"filename": filename, "url": address, "hashes": _hash_pair(fragment)}
        found.append(_file(name, address, True, entry))
    return Project(name, tuple(filter(None, found)), private=True)


def _from_json(
    body: bytes, to_file: Callable[[dict[str, Any]], File | None]
) -> tuple[list[Any], int | None, object]:
    def convert(table: dict[str, Any]) -> object:
        """Turn each entry into a File as it is read: all of them at once take much memory."""
        return to_file(table) if "filename" in table and "files" not in table else table

    try:
        data = json.loads(body, object_hook=convert)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    if not (isinstance(data, dict) and isinstance(data.get("files"), list)):
        raise ValueError("it has no list of files")
    meta = data["meta"] if isinstance(data.get("meta"), dict) else {}
    # The specification has the status in a table of its own; the PEP had it under `meta`.
    table = data.get("project-status")
    status = table.get("status") if isinstance(table, dict) else meta.get("project-status")
    return data["files"], serial_of(meta.get("_last-serial")), status


def _from_html(name: str, body: bytes, url: str) -> tuple[list[Any], object]:
    from pypi_simple import RepositoryPage, UnsupportedRepoVersionError

    if b"<" not in body or (b"<html" in body[:500].lower() and b"</" not in body[-40:]):
        raise ValueError("it is neither JSON nor a whole HTML page")
    try:
        page = RepositoryPage.from_html(body, base_url=url)
    except UnsupportedRepoVersionError as error:
        raise ValueError(str(error)) from None
    texts = (canonicalize_name(link.text.strip().rpartition("/")[2]) for link in page.links)
    has_files = any(text.startswith(f"{name}-") for text in texts)
    if not (has_files or page.pypi_meta or _EMPTY_LISTING.search(body[:4096])):
        raise ValueError("it lists no file, and may be a maintenance or sign-in page")
    entries = []
    for link in page.links:
        address, fragment = urldefrag(link.url)
        attributes = link.attrs
        metadata = attributes.get("data-core-metadata", attributes.get("data-dist-info-metadata"))
        entries.append(
            {
                "filename": link.text.strip().rpartition("/")[2],
                "url": address,
                "hashes": _hash_pair(fragment),
                "requires-python": attributes.get("data-requires-python"),
                "upload-time": attributes.get("data-upload-time"),
                "yanked": "data-yanked" in attributes and (attributes["data-yanked"] or True),
                "core-metadata": metadata is not None and (_hash_pair(str(metadata)) or True),
            }
        )
    return entries, page.status


def _hash_pair(text: str) -> dict[str, str]:
    algorithm, _, digest = text.partition("=")
    return {algorithm: digest} if digest else {}


def _hashes(value: object) -> dict[str, str]:
    hashes = {}
    for name, digest in value.items() if isinstance(value, dict) else ():
        if _HEX.fullmatch(digest := str(digest).lower()):
            hashes[sys.intern(str(name).lower())] = digest
    return hashes


def _file(name: str, base: str, private: bool, entry: dict[str, Any]) -> File | None:
    filename, url = entry.get("filename"), entry.get("url")
    if not (isinstance(filename, str) and isinstance(url, str) and _FILENAME.fullmatch(filename)):
        return None
    tags = None
    build: tuple[int, str] | tuple[()] = ()
    version: Version | None
    try:
        if filename.endswith(".whl"):
            release, *tag = filename.removesuffix(".whl").rsplit("-", 3)
            owner, version, build, _ = _wheel_name(f"{release}-py3-none-any.whl")
            tags = _tags("-".join(tag))
            if owner != name:
                return None
        else:
            version = sdist_version(name, filename)
        if not url.startswith(_WEB):
            url = urljoin(base, url)
    except ValueError:
        return None
    # A page from the network must not name a file of this machine.
    if version is None or len(str(version)) > 100 or not (url.startswith(_WEB) or url == base):
        return None
    uploaded = None
    with contextlib.suppress(ValueError, TypeError):
        uploaded = datetime.fromisoformat(entry.get("upload-time"))  # type: ignore[arg-type]
        uploaded = uploaded if uploaded.tzinfo else uploaded.replace(tzinfo=UTC)
    yanked, python = entry.get("yanked"), entry.get("requires-python")
    metadata = entry.get("core-metadata", entry.get("dist-info-metadata"))
    return File(
        name,
        version,
        filename,
        url.partition("#")[0],
        _hashes(entry.get("hashes")),
        tags,
        build,
        requires_python=sys.intern(python) if isinstance(python, str) and python else None,
        uploaded=uploaded,
        yanked=(yanked if isinstance(yanked, str) else "") if yanked else None,
        metadata=_hashes(metadata) if metadata else None,
        size=serial_of(entry.get("size")),
        private=private,
    )

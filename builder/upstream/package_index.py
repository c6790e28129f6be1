"""Finds a project's files: local ones, then the user's own sources, then the public index."""

import contextlib
import copy
import dataclasses
import fnmatch
import functools
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from urllib.parse import urlsplit

from builder import files
from builder.config import Settings
from builder.errors import NotFound, UpstreamError, UsageError
from builder.model import Artifact, Indexes
from builder.model.indexes import NOWHERE, UPSTREAM
from builder.text import redact
from builder.upstream import pages
from builder.upstream.cache import Cache
from builder.upstream.http import Http
from builder.upstream.page_reader import PageReader, local_path
from builder.upstream.pages import File, Project


def default_index() -> str:
    from pypi_simple import PYPI_SIMPLE_ENDPOINT

    return PYPI_SIMPLE_ENDPOINT


def matches(name: str, patterns: Iterable[str]) -> bool:
    """Whether a normalised name fits any of the globs, however they are spelled."""
    return any(
        fnmatch.fnmatchcase(name, re.sub(r"[-_.]+", "-", pattern.strip().lower()))
        for pattern in patterns
    )


class KnownProjects:
    """What is remembered about projects between runs. This base class remembers nothing."""

    def private_files(self, name: str) -> list[File] | None:
        """The files that we hold of a private name, or None for any other name."""
        return None

    def mark_private(self, name: str) -> None:
        """Note that the private index has this name."""

    def note_status(self, project: Project) -> None:
        """Note whether a page that was just read has its project in quarantine."""


def is_among(address: str, places: Iterable[str]) -> bool:
    """Whether an address is on one of some hosts, or below one of some addresses."""
    parts = urlsplit(redact(address))
    whole = f"{parts.netloc.lower()}{parts.path.rstrip('/')}/"
    starts = (redact(place).rpartition("://")[2].partition("/") for place in places)
    return any(
        whole.startswith(f"{host.lower()}/{path}".rstrip("/") + "/") for host, _, path in starts
    )


class PackageIndex:
    """The package indexes, seen as one. A name comes from one of them, and upstream comes last."""

    def __init__(
        self,
        settings: Settings,
        http: Http,
        cache: Cache,
        known: KnownProjects | None = None,
        local: Iterable[File] = (),
    ) -> None:
        """`local` yields the sdists that the command has so far, which hide upstream's."""
        self._settings, self._http, self.cache = settings, http, cache
        self._known = known or KnownProjects()
        self._reader = PageReader(http, cache)
        self.local = local
        private = settings.private.index_url
        self.private_url = http.public(private) if private else None
        self.indexes = Indexes()
        self.private_names: set[str] = set()  # those that were looked up, and are private
        self.private_causes: set[str] = set()  # why, as in a record
        self._on_private: Callable[[str], None] | None = None
        self._digests: dict[str, str] = {}  # by address, where the index gives none

    @functools.cached_property
    def url(self) -> str:
        """The address of the public index, without any login."""
        return self._http.public(self._settings.upstream_url or default_index())

    def following(
        self, indexes: Indexes, on_private: Callable[[str], None] | None = None
    ) -> "PackageIndex":
        """Make a view that follows a user's sources. Its `indexes` are those, without logins.

        `on_private` hears of each private name before anything about it is returned.
        """
        view = copy.copy(self)
        view.private_names, view.private_causes, view._on_private = set(), set(), on_private
        plain = indexes.normalised(self.plain_address)
        locked = {
            name: one.replace(links=tuple(map(self._http.public, one.links)))
            for name, one in plain.locked.items()
        }
        for address in indexes.logins:
            self._http.public(address)
        view.indexes = plain.replace(locked=locked, logins=())
        return view

    def plain_address(self, address: str) -> str:
        """Take the login out of an index's address, or give UPSTREAM if that is what it is."""
        if address in (UPSTREAM, NOWHERE):
            return address
        settings = self._settings
        ours = settings.public_url and is_among(address, [settings.public_url])
        if ours and not is_among(address, [f"{settings.public_url}private/"]):
            return UPSTREAM  # this builder's own public index has nothing else
        address = self._http.public(address)
        if is_among(address, settings.same_as_upstream):
            return UPSTREAM
        # Exactly these, since a private index can be below upstream's address on one server.
        same = (is_among(address, [url]) and is_among(url, [address]) for url in self._upstreams)
        return UPSTREAM if any(same) else address

    @functools.cached_property
    def _upstreams(self) -> tuple[str, ...]:
        return self.url, default_index()

    def note_private(self, name: str, causes: Iterable[str] | None = None) -> None:
        """Note the use of a private project, or of a wheel that has `causes` to be private."""
        self.private_names.add(name)
        self.private_causes.update([name] if causes is None else causes)
        if self._on_private:
            self._on_private(name)

    def project(self, name: str, *, fresh: bool = False, optional: bool = False) -> Project:
        """List a project's files. One that does not exist has none.

        `optional` gives up quickly, for a caller that can do without the answer.
        """
        local = [file for file in self.local if file.name == name]
        with self._hiding_private_addresses():
            found = None if local else self._pinned(name, fresh)
            found = found or self._from_private(name, local, fresh, optional)
            found = found or self._from_named(name, fresh)
        if found is None:
            found = self._reader.from_index(self.url, name, fresh=fresh, optional=optional)
            self._note_status(found)
        if found.private:
            self.note_private(name)
        only_binary = self.indexes.only_binary(name)
        if only_binary is None:
            return found
        kept = (file for file in found.files if file.is_sdist != only_binary or file in local)
        option = "--only-binary" if only_binary else "--no-binary"
        remark = f"{found.remark}; " * bool(found.remark) + f"{option} applies to it"
        return dataclasses.replace(found, files=tuple(kept), remark=remark)

    @contextlib.contextmanager
    def _hiding_private_addresses(self) -> Iterator[None]:
        """Keep a private index's address out of a job's errors, since the job may be public."""
        try:
            yield
        except (UpstreamError, UsageError) as error:
            if self._on_private:
                error.message = re.sub(r"\w+://\S+", "<a private index>", error.message)
                error.args = (error.message,)
            raise

    def _pinned(self, name: str, fresh: bool) -> Project | None:
        """Follow a lock or a project that names this one's source. None if that is upstream."""
        index, locked = self.indexes.pinned.get(name), self.indexes.locked.get(name)
        if locked:
            listed = pages.of_links(name, locked.links)
            if locked.index_unknown and self._is_elsewhere(listed, fresh):
                return None
            return dataclasses.replace(listed, remark="only the lock's own files count")
        if index in (None, UPSTREAM):
            return None
        if index in self.indexes.flat:
            listed = self._reader.from_links(index, name)
            return Project(name, listed.files, private=True, remark=_only(index))
        if index == NOWHERE:
            remark = "a project gives it a source of its own, so you must list it yourself"
            # The default index may only be a mirror of upstream.
            others = self.following(self.indexes.replace(default=UPSTREAM))
            found = self._from_private(name, (), fresh, False) or others._from_named(name, fresh)
            nothing = Project(name, (), private=True, remark=remark)
            return found if found and found.files else nothing
        return self._from_own_index(index, name, fresh, same_origin=False)

    def _is_elsewhere(self, listed: Project, fresh: bool) -> bool:
        """Whether the usual sources have a file that a lock lists, and so the same project."""
        others = self.following(self.indexes.replace(locked={}, binary={}))
        found = others.project(listed.name, fresh=fresh)
        hashes = [f"{kind}:{value}" for file in listed.files for kind, value in file.hashes.items()]
        names = {file.filename for file in listed.files}
        return any(self.has_hash(file, hashes) for file in found.files if file.filename in names)

    def _from_private(
        self, name: str, local: Sequence[File], fresh: bool, optional: bool
    ) -> Project | None:
        """Look among the local sdists and in `[private]`. None if the name is in neither."""
        own, found = self._known.private_files(name), Project(name, (), private=True)
        if url := self.private_url:
            # If the private index is down this raises: the name might be one of its own.
            found = self._reader.from_index(
                url, name, private=True, same_origin=True, fresh=fresh, optional=optional
            )
            if (found.files or found.quarantined) and own is None:
                self._known.mark_private(name)
            self._note_status(found)
        if own or local:
            ours = {file.version: file for file in [*(own or []), *local]}
            others = (file for file in found.files if file.version not in ours)
            return dataclasses.replace(found, files=(*others, *ours.values()))
        if found.files or found.quarantined:
            return dataclasses.replace(found, remark="private.index_url has that name")
        if own is not None or matches(name, self._settings.private.names):
            return self._from_named(name, fresh) or found
        return None

    def _from_named(self, name: str, fresh: bool) -> Project | None:
        """Look in the sources that a file names for every project. None if upstream is next."""
        named = self.indexes
        if named.pinned.get(name) == UPSTREAM:
            return None
        pages_of_links = (self._reader.from_links(place, name) for place in named.find_links)
        if listed := tuple(file for page in pages_of_links for file in page.files):
            return Project(name, listed, private=True, remark="only --find-links counts for it")
        found = [self._from_own_index(one, name, fresh, same_origin=True) for one in named.extra]
        if named.default not in (UPSTREAM, NOWHERE):
            # As the last one, it may pass a name that it lacks on to another server.
            is_last = not any(project.files for project in found)
            found.append(self._from_own_index(named.default, name, fresh, same_origin=not is_last))
        if having := [project for project in found if project.files]:
            return _one_of(having)
        if named.default == NOWHERE:
            return Project(name, (), private=True, remark="--no-index leaves only --find-links")
        return None if named.default == UPSTREAM else found[-1]

    def _from_own_index(self, index: str, name: str, fresh: bool, *, same_origin: bool) -> Project:
        folder = index.rstrip("/") + "/"
        found = self._reader.from_index(
            folder, name, private=True, same_origin=same_origin, fresh=fresh
        )
        # Its serials say nothing about upstream's.
        return dataclasses.replace(found, serial=None, remark=_only(folder))

    def _note_status(self, project: Project) -> None:
        if project.files or project.quarantined:
            self._known.note_status(project)

    def has_own_files(self, name: str) -> bool:
        """Whether a local sdist, the private folder or a source of the user's may supply a name."""
        named = self.indexes
        if named.default != UPSTREAM or named.extra or named.find_links:
            return True
        local = any(file.name == name for file in self.local)
        is_pinned = name in named.pinned or name in named.locked
        return local or is_pinned or bool(self._known.private_files(name))

    def may_be_private(self, name: str) -> bool:
        """Whether a name could come from elsewhere than upstream. No index is asked."""
        is_marked = self._known.private_files(name) is not None
        return is_marked or matches(name, self._settings.private.names) or self.has_own_files(name)

    def download(self, file: File) -> Path:
        """Fetch a file into the cache, where its name is its SHA-256."""
        if path := local_path(file.url):
            if not path.is_file():
                raise NotFound(f"There is no file {path}.", "Check the path.")
            return self.cache.put(files.chunks(path), file.hashes, str(path))
        if file.url:
            return self._http.download(file.url, file.hashes)
        if path := self.cache.find(file.hashes["sha256"]):
            return path
        raise NotFound(f"The local file {file.filename} is gone.", "Supply it again.")

    def identified(self, file: File) -> File:
        """Return a file with its SHA-256, downloading it if the index does not give that."""
        if "sha256" in file.hashes:
            return file
        if file.url not in self._digests or local_path(file.url):  # a local file may have changed
            self._digests[file.url] = self.download(file).name
        return dataclasses.replace(file, hashes=file.hashes | {"sha256": self._digests[file.url]})

    def has_hash(self, file: File, allowed: Collection[str]) -> bool:
        """Whether a file has one of some hashes, which are written like `sha256:...`."""
        if any(f"{name}:{digest}" in allowed for name, digest in file.hashes.items()):
            return True
        unlisted = {text.partition(":")[0] for text in allowed} - file.hashes.keys()
        return bool(unlisted) and files.has_hash(self.download(file), allowed)

    def core_metadata(self, file: File) -> bytes | None:
        """Fetch a wheel's metadata by itself (PEP 658), if the index offers that."""
        if file.metadata is not None:
            with contextlib.suppress(NotFound):
                return self._http.download(file.url + ".metadata", file.metadata).read_bytes()
        return None

    def locate(self, artifact: Artifact, *, or_default: bool = False) -> Path:
        """Fetch a locked file. `or_default` allows PyPI when upstream is a partial index."""
        if path := self.cache.find(artifact.sha256):
            return path
        name, listed = artifact.name, list[File]()
        if not artifact.private:
            listed += self.following(Indexes()).project(name).files
        elif found := (
            self._pinned(name, False)
            or self._from_private(name, (), False, False)
            or self._from_named(name, False)
        ):
            listed += found.files
        if or_default and all(file.filename != artifact.filename for file in listed):
            listed += self._reader.from_index(default_index(), name).files
        for file in listed:
            if file.filename == artifact.filename and file.url:
                return self.download(dataclasses.replace(file, hashes={"sha256": artifact.sha256}))
        raise NotFound(f"Upstream does not list {artifact.filename}.", "Use an index that has it.")


def _only(address: str) -> str:
    return f"only {redact(address)} counts for it"


def _one_of(projects: Sequence[Project]) -> Project:
    """Take the first of the user's indexes that has a name, unless another has a namesake."""

    def marks(project: Project) -> set[str]:
        return {file.hashes.get("sha256", file.filename) for file in project.files}

    first = projects[0]
    if any(marks(first).isdisjoint(marks(other)) for other in projects[1:]):
        raise UsageError(
            f"Two of your indexes have a project named {first.name}, with no file in common.",
            "Name only one of them. If one mirrors PyPI, give its host to --same-as-upstream.",
        )
    return first

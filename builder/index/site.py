"""Keeps the index directory in step with the database, from which all of it derives."""

import contextlib
import json
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from builder import files
from builder.config import Settings
from builder.index import simple
from builder.index.pages import Pages
from builder.index.project_json import project_json
from builder.sandbox.debs import is_deb
from builder.store.stale import Page
from builder.store.store import Store
from builder.store.wheels import Wheel

FORMAT = 1
LAYOUT = 3  # raise it when a template changes, to have every page written again
_SMALL = (Page.INPUT, Page.PROJECT, Page.BUILD)  # these do not grow with the whole index


@dataclass(frozen=True)
class StoredFile:
    """A file of the store that the index holds a hard link to. A log has no known hash."""

    path: Path
    sha256: str | None = None

    @property
    def is_sound(self) -> bool:
        return files.is_intact(self.path, self.sha256) if self.sha256 else self.path.is_file()


# What a path in the index should hold: a stored file, text, or nothing.
Content = tuple[str, StoredFile | str | None]


def offers_input(store: Store, settings: Settings, digest: str) -> bool:
    """Whether a kept input is published. All but Debian's packages may be somebody's own code."""
    if not store.inputs.has(digest) or store.wheels.is_quarantined_file(digest):
        return False
    path = store.inputs.path(digest)
    return settings.serve.private_inputs or (path.is_file() and is_deb(path))


class Site:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings = store, settings
        self.root = store.root / "index"
        self._pages = Pages(store, settings)
        self._overview_due = 0.0
        self._outdate("index.layout", LAYOUT, Page.PROJECT, Page.BUILD, Page.ROOT)
        self._outdate("index.private_inputs", settings.serve.private_inputs, Page.INPUT)

    def _outdate(self, key: str, value: object, *kinds: Page) -> None:
        """Mark all pages of some kinds as stale, if they were written under another value."""
        store = self._store
        if store.state.get(key) == value:
            return
        with store.transaction():
            for kind in kinds:
                for name in self._keys(kind):
                    store.stale.mark(kind, name)
            store.state.set(key, value)

    def path_of(self, wheel: Wheel, stored: Path) -> Path:
        """The place in the index of a wheel or one of its companions."""
        return self.root / wheel.target / "simple" / wheel.name / stored.name

    def refresh(self) -> None:
        """Show what has been committed. After a crash, the next call does what was left."""
        if not self._store.stale.of(*_SMALL):
            return
        with self.lock():
            self.catch_up(*_SMALL)

    def catch_up(self, *kinds: Page) -> None:
        """Write the stale pages of these kinds. The caller holds the lock."""
        if stale := self._store.stale.of(*kinds):
            for _, kind, key in stale:
                self.write(self.contents(kind, key))
            self._store.stale.mark_fresh(stale)

    def refresh_overview(self, *, batched: bool = False) -> None:
        """Write the pages that grow with the whole index.

        `batched` skips that as often as it takes to spend only a twentieth of the time on it.
        """
        started = time.monotonic()
        if batched and started < self._overview_due:
            return
        with self.lock():
            roots = (self.root / name / "simple/index.html" for name in self._settings.targets)
            if not all(path.exists() for path in roots):
                self._store.stale.mark(Page.ROOT)
            self.catch_up(Page.ROOT)
            self.write([("index.html", self._pages.home())])
        self._overview_due = time.monotonic() + max(1, 20 * (time.monotonic() - started))

    def lock(self) -> contextlib.AbstractContextManager[bool]:
        return files.locked(self._store.root / "run" / "index")

    def write(self, contents: Iterable[Content]) -> None:
        for name, content in contents:
            path = self.root / name
            if content is None:
                path.unlink(missing_ok=True)
                with contextlib.suppress(OSError):  # unless it has other files
                    path.parent.rmdir()
            elif isinstance(content, StoredFile):
                linked = path.exists() and content.path.exists() and path.samefile(content.path)
                if not linked and content.is_sound:  # `builder check` reports one that is not
                    files.link(content.path, path)
            elif not (path.is_file() and path.read_bytes() == content.encode()):
                files.write(path, content)

    def contents(self, kind: Page, key: str) -> Iterator[Content]:
        """List what the index holds for one thing, files before the pages that link to them."""
        if kind == Page.INPUT:
            path, offered = (
                self._store.inputs.path(key),
                offers_input(self._store, self._settings, key),
            )
            yield (
                str(path.relative_to(self._store.root)),
                StoredFile(path, key) if offered else None,
            )
        elif kind == Page.PROJECT:
            yield from self._project(key)
        elif kind == Page.BUILD:
            build = self._store.builds.get(int(key))
            has_log = build and build.log_path.exists()
            yield f"logs/{key}.txt", StoredFile(build.log_path) if build and has_log else None
            yield f"builds/{key}.html", self._pages.build(build) if build else None
        else:
            yield from self._roots()

    def everything(self) -> Iterator[Content]:
        """List all that the index should hold, apart from the home page."""
        for kind in Page:
            for key in self._keys(kind):
                yield from self.contents(kind, str(key))

    def _keys(self, kind: Page) -> Sequence[object]:
        store = self._store
        if kind == Page.INPUT:
            return store.inputs.digests()
        if kind == Page.PROJECT:
            return store.builds.project_names()
        if kind == Page.BUILD:
            return store.builds.ids()
        return [""] if store.builds.last_id() or self.root.exists() else []

    def _project(self, name: str) -> Iterator[Content]:
        wheels = self._store.wheels.of_project(name)
        listed = {folder.parts[-3] for folder in self.root.glob(f"*/simple/{name}")}
        for target in sorted(listed | {wheel.target for wheel in wheels}):
            offered = [one for one in wheels if one.target == target and not one.quarantined]
            yield from self._simple_page(f"{target}/simple/{name}", name, offered)
        builds = self._store.builds.latest_of_project(name)
        as_json = project_json(name, wheels, builds) if builds else None
        yield f"project/{name}/json/index.json", as_json
        yield (
            f"project/{name}/index.html",
            self._pages.project(name, wheels, builds) if builds else None,
        )

    def _simple_page(self, folder: str, name: str, wheels: Sequence[Wheel]) -> Iterator[Content]:
        held: dict[str, StoredFile | str] = {
            path.name: StoredFile(path, digest)
            for wheel in wheels
            for path, digest in wheel.files.items()
        }
        if wheels:
            entries, versions = list(map(simple.our_entry, wheels)), [w.version for w in wheels]
            held["index.json"] = simple.project_json(name, entries, versions)
            held["index.html"] = simple.project_html(name, entries)
        yield from ((f"{folder}/{filename}", content) for filename, content in held.items())
        withdrawn = [path for path in (self.root / folder).glob("*") if path.name not in held]
        yield from ((f"{folder}/{path.name}", None) for path in withdrawn if not path.is_dir())

    def _roots(self) -> Iterator[Content]:
        listed = {folder.parent.name for folder in self.root.glob("*/simple")}
        used = self._store.wheels.count_by_target()
        for target in sorted({*self._settings.target_names, *used, *listed} - {"project"}):
            names = self._store.wheels.offered_projects(target)
            yield f"{target}/simple/index.json", simple.root_json(names)
            yield f"{target}/simple/index.html", simple.root_html(names)
        yield "projects.json", json.dumps(self._store.builds.project_names())
        yield "feed.xml", self._pages.feed()
        yield "format.json", json.dumps({"format": FORMAT})
        yield from self._pages.assets()

"""Keeps the index directory in step with the database, from which all of it derives."""

import contextlib
import json
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from builder import files
from builder.config import Settings
from builder.index import simple
from builder.index.pages import Pages
from builder.index.project_json import project_json
from builder.store.builds import Build
from builder.store.stale import Page
from builder.store.store import Store

FORMAT = 1
_SMALL = (Page.INPUT, Page.PROJECT, Page.BUILD)  # these do not grow with the whole index
# What a path in the index should hold: a stored file to link, text, or nothing.
Content = tuple[str, Path | str | None]


class Site:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings = store, settings
        self.root = store.root / "index"
        self._pages = Pages(store, settings)
        self._overview_due = 0.0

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
            elif isinstance(content, Path):
                if content.exists():  # `builder check` reports one that does not
                    files.link(content, path)
            elif not (path.is_file() and path.read_bytes() == content.encode()):
                files.write(path, content)

    def contents(self, kind: Page, key: str) -> Iterator[Content]:
        """List what the index holds for one thing, files before the pages that link to them."""
        if kind == Page.INPUT:
            path = self._store.inputs.path(key)
            yield str(path.relative_to(self._store.root)), path
        elif kind == Page.PROJECT:
            yield from self._project(key)
        elif kind == Page.BUILD:
            if build := self._store.builds.get(int(key)):
                yield from self._build(build)
        else:
            yield from self._roots()

    def everything(self) -> Iterator[Content]:
        """List all that the index should hold, apart from the home page."""
        builds = self._store.builds
        keys: dict[Page, Sequence[object]] = {
            Page.INPUT: self._store.inputs.digests(),
            Page.PROJECT: builds.project_names(),
            Page.BUILD: builds.ids(),
        }
        if keys[Page.BUILD] or self.root.exists():
            keys[Page.ROOT] = [""]
        for kind, names in keys.items():
            for key in names:
                yield from self.contents(kind, str(key))

    def _project(self, name: str) -> Iterator[Content]:
        wheels = self._store.wheels.of_project(name)
        for target in sorted({wheel.target for wheel in wheels}):
            own = [wheel for wheel in wheels if wheel.target == target]
            folder = f"{target}/simple/{name}"
            for wheel in own:
                yield from ((f"{folder}/{path.name}", path) for path in wheel.files)
            entries = [simple.our_entry(wheel) for wheel in own]
            versions = (wheel.version for wheel in own)
            yield f"{folder}/index.json", simple.project_json(name, entries, versions)
            yield f"{folder}/index.html", simple.project_html(name, entries)
        builds = self._store.builds.latest_of_project(name)
        yield f"project/{name}/json/index.json", project_json(name, wheels, builds)
        yield f"project/{name}/index.html", self._pages.project(name, wheels, builds)

    def _build(self, build: Build) -> Iterator[Content]:
        yield f"logs/{build.id}.txt", build.log_path if build.log_path.exists() else None
        yield f"builds/{build.id}.html", self._pages.build(build)

    def _roots(self) -> Iterator[Content]:
        used = self._store.wheels.count_by_target()
        for target in sorted({*self._settings.target_names, *used}):
            names = self._store.wheels.project_names(target)
            yield f"{target}/simple/index.json", simple.root_json(names)
            yield f"{target}/simple/index.html", simple.root_html(names)
        yield "projects.json", json.dumps(self._store.builds.project_names())
        yield "format.json", json.dumps({"format": FORMAT})
        yield from self._pages.assets()

"""Keeps the index directory in step with the database, from which all of it derives."""

import contextlib
import json
import time
from collections.abc import Iterator
from pathlib import Path

from builder import files
from builder.config import Settings
from builder.index import simple
from builder.index.pages import Pages
from builder.store.results import Store
from builder.store.rows import Build

FORMAT = 1
# What a path in the index should hold: a stored file to link, text, or nothing.
Content = tuple[str, Path | str | None]


class Site:
    def __init__(self, store: Store, settings: Settings) -> None:
        self.store, self.settings = store, settings
        self.root = store.root / "index"
        self.pages = Pages(store, settings)
        self._overview_due = 0.0

    def refresh(self) -> None:
        """Show what has been committed. After a crash, the next call does what was left."""
        if not self.store.stale("input", "project", "build"):
            return
        with self.lock():
            self.catch_up("input", "project", "build")

    def catch_up(self, *kinds: str) -> None:
        """The caller holds the lock."""
        if stale := self.store.stale(*kinds):
            for _, kind, key in stale:
                self.write(self.contents(kind, key))
            self.store.mark_fresh(one for one, _, _ in stale)

    def refresh_overview(self, *, batched: bool = False) -> None:
        """The pages that grow with the whole index. Batched, they take a twentieth of the time."""
        started = time.monotonic()
        if batched and started < self._overview_due:
            return
        with self.lock():
            roots = (self.root / name / "simple/index.html" for name in self.settings.targets)
            if not all(path.exists() for path in roots):
                self.store.mark_stale("root", "")
            self.catch_up("root")
            self.write(iter([("index.html", self.pages.home())]))
        self._overview_due = time.monotonic() + max(1, 20 * (time.monotonic() - started))

    def lock(self) -> contextlib.AbstractContextManager[bool]:
        return files.locked(self.store.root / "run" / "index")

    def write(self, contents: Iterator[Content]) -> None:
        for name, content in contents:
            path = self.root / name
            if content is None:
                path.unlink(missing_ok=True)
            elif isinstance(content, Path):
                if content.exists():  # `builder check` reports one that does not
                    files.link(content, path)
            elif not (path.is_file() and path.read_bytes() == content.encode()):
                files.write(path, content)

    def contents(self, kind: str, key: str) -> Iterator[Content]:
        """Files come before the pages that link to them."""
        if kind == "input":
            path = self.store.input_path(key)
            yield str(path.relative_to(self.store.root)), path
        elif kind == "project":
            yield from self._project(key)
        elif kind == "build":
            for build in self.store.builds_where("id = ?", int(key)):
                yield from self._build(build)
        else:
            yield from self._roots()

    def _project(self, name: str) -> Iterator[Content]:
        wheels = self.store.wheels(name)
        for target in sorted({wheel.target for wheel in wheels}):
            own = [wheel for wheel in wheels if wheel.target == target]
            folder = f"{target}/simple/{name}"
            for wheel in own:
                yield from ((f"{folder}/{path.name}", path) for path in wheel.files)
            entries = [simple.our_entry(wheel) for wheel in own]
            versions = (wheel.version for wheel in own)
            yield f"{folder}/index.json", simple.project_json(name, entries, versions)
            yield f"{folder}/index.html", simple.project_html(name, entries)
        builds = self.store.builds_where("name = ? AND latest", name)
        yield f"project/{name}/json/index.json", self.pages.project_json(name, wheels, builds)
        yield f"project/{name}/index.html", self.pages.project(name, wheels, builds)

    def _build(self, build: Build) -> Iterator[Content]:
        yield f"logs/{build.id}.txt", build.log_path if build.log_path.exists() else None
        yield f"builds/{build.id}.html", self.pages.build(build)

    def _roots(self) -> Iterator[Content]:
        db = self.store.db
        used = db.column("SELECT DISTINCT target FROM wheels")
        for target in sorted({*self.settings.target_names, *used}):
            names = db.column(
                "SELECT DISTINCT name FROM wheels WHERE target = ? ORDER BY 1", target
            )
            yield f"{target}/simple/index.json", simple.root_json(names)
            yield f"{target}/simple/index.html", simple.root_html(names)
        yield "projects.json", json.dumps(db.column("SELECT DISTINCT name FROM builds ORDER BY 1"))
        yield "format.json", json.dumps({"format": FORMAT})
        yield from self.pages.assets()

"""What one tree of the index holds: `index/` has what is public, and `private/` everything."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from builder import files
from builder.config import Settings
from builder.index import simple
from builder.index.html_pages import Pages
from builder.index.project_json import project_json
from builder.model import shipped_targets
from builder.sandbox.debs import is_deb
from builder.store import Page, Store, Wheel
from builder.store.kept_inputs import Audience
from builder.store.wheels import listed

FORMAT = 1


@dataclass(frozen=True)
class StoredFile:
    """A file of the store that the index holds a hard link to. A log has no known hash."""

    path: Path
    sha256: str | None = None

    def is_at(self, other: Path) -> bool:
        return other.exists() and self.path.exists() and other.samefile(self.path)

    @property
    def is_sound(self) -> bool:
        return files.is_intact(self.path, self.sha256) if self.sha256 else self.path.is_file()


# What a path in the index should hold: a stored file, text, or nothing.
Content = tuple[str, StoredFile | str | None]


def place_of(wheel: Wheel, stored: Path) -> str:
    """The path in a tree of a wheel, or of its metadata or record."""
    return f"{wheel.target}/simple/{wheel.name}/{stored.name}"


class Tree:
    def __init__(
        self, store: Store, settings: Settings, *, public: bool, is_export: bool = False
    ) -> None:
        self._store, self._settings, self.public = store, settings, public
        self.root = store.root / ("index" if public else "private")
        self.pages = Pages(store, settings, public=public, is_export=is_export)

    def offers_input(self, digest: str) -> bool:
        inputs = self._store.inputs
        audience = Audience.EVERYONE if self.public else Audience.LOGGED_IN
        if inputs.audience(digest) < audience or self._store.wheels.is_quarantined_file(digest):
            return False
        path = inputs.path(digest)
        return not inputs.only_debs_offered or (path.is_file() and is_deb(path))

    def offered(self, name: str, target: str) -> list[Wheel]:
        return self._store.wheels.offered(name, target, public=self.public)

    def contents(self, kind: Page, key: str) -> Iterator[Content]:
        """List what the tree holds for one thing, files before the pages that link to them."""
        if kind == Page.INPUT:
            path = self._store.inputs.path(key)
            kept = StoredFile(path, key) if self.offers_input(key) else None
            yield str(path.relative_to(self._store.root)), kept
        elif kind == Page.PROJECT:
            yield from self._project(key)
        elif kind == Page.BUILD:
            yield from self._build(int(key))
        else:
            yield from self._roots()

    def _build(self, build_id: int) -> Iterator[Content]:
        build = self._store.builds.get(build_id)
        if build and build.private and self.public:
            build = None
        has_log = build and build.log_path.exists()
        yield f"logs/{build_id}.txt", StoredFile(build.log_path) if build and has_log else None
        yield f"builds/{build_id}.html", self.pages.build(build) if build else None

    def _project(self, name: str) -> Iterator[Content]:
        wheels = self._store.wheels.of_project(name, public=self.public)
        present = {folder.parts[-3] for folder in self.root.glob(f"*/simple/{name}")}
        for target in sorted(present | {wheel.target for wheel in wheels}):
            offered = [one for one in wheels if one.target == target and not one.quarantined]
            yield from self._simple_page(f"{target}/simple/{name}", name, offered)
        builds = self._store.builds.latest_of_project(name, public=self.public)
        as_json = project_json(name, wheels, builds) if builds else None
        as_html = self.pages.project(name, wheels, builds) if builds else None
        yield f"project/{name}/json/index.json", as_json
        yield f"project/{name}/index.html", as_html

    def _simple_page(self, folder: str, name: str, wheels: Sequence[Wheel]) -> Iterator[Content]:
        held: dict[str, StoredFile | str] = {
            path.name: StoredFile(path, digest)
            for wheel in wheels
            for path, digest in wheel.files.items()
        }
        if wheels:
            entries = list(map(simple.our_entry, listed(wheels)))
            held["index.json"] = simple.project_json(name, entries, (w.version for w in wheels))
            held["index.html"] = simple.project_html(name, entries)
        yield from ((f"{folder}/{filename}", content) for filename, content in held.items())
        withdrawn = [path for path in (self.root / folder).glob("*") if path.name not in held]
        yield from ((f"{folder}/{path.name}", None) for path in withdrawn if not path.is_dir())

    def _roots(self) -> Iterator[Content]:
        wheels, public = self._store.wheels, self.public
        present = {folder.parent.name for folder in self.root.glob("*/simple")} - {"project"}
        # The name of a user's own target comes from their image, so it is public only with a wheel.
        shown = {*shipped_targets(), *wheels.count_by_target(public=public)}
        if not public:
            shown |= {*self._settings.target_names, *present}
        for target in sorted(shown | present):
            names, is_shown = wheels.offered_projects(target, public=public), target in shown
            yield f"{target}/simple/index.json", simple.root_json(names) if is_shown else None
            yield f"{target}/simple/index.html", simple.root_html(names) if is_shown else None
        yield "projects.json", json.dumps(self._store.builds.project_names(public=public))
        yield "project/index.html", self.pages.all_projects()
        yield "feed.xml", self.pages.feed()
        yield "format.json", json.dumps({"format": FORMAT})
        yield from self.pages.assets()

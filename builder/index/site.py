"""Keeps both trees of the index in step with the database, from which all of them derives."""

import contextlib
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from builder import files
from builder.config import Settings
from builder.index.html_pages import ADDRESS
from builder.index.tree import Content, StoredFile, Tree
from builder.store import Page, Store
from builder.text import redact

LAYOUT = 5  # raise it when a template changes, to have every page written again
_SMALL = (Page.INPUT, Page.PROJECT, Page.BUILD)  # these do not grow with the whole index


class Site:
    def __init__(self, store: Store, settings: Settings) -> None:
        """What the settings state is stored, so that a command without them changes no page."""
        self._store, self._settings = store, settings
        self.public = Tree(store, settings, public=True)
        self.private = Tree(store, settings, public=False)
        self.trees = self.public, self.private
        self._overview_due = 0.0
        self._outdate("index.layout", LAYOUT, *Page)
        if settings.public_url:
            self.set_address(settings.public_url)
        if "private_inputs" in settings.serve.model_fields_set:
            store.inputs.offer_only_debs(not settings.serve.private_inputs)

    def set_address(self, url: str | None) -> None:
        """Have the pages name this address. With none, they name the one that they are read at."""
        self._outdate(ADDRESS, url and redact(url), Page.PROJECT)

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

    def copies_of(self, place: str) -> list[Path]:
        """List where the trees would have a file."""
        return [tree.root / place for tree in self.trees]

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
                for tree in self.trees:
                    self.write(tree, tree.contents(kind, key))
            self._store.stale.mark_fresh(stale)

    def refresh_overview(self, *, batched: bool = False) -> bool:
        """Write the pages that grow with the whole index, and return whether that was done.

        `batched` skips that as often as it takes to spend only a twentieth of the time on it.
        """
        started = time.monotonic()
        if batched and started < self._overview_due:
            return False
        with self.lock():
            roots = (self.private.root / name / "simple" for name in self._settings.targets)
            if not all((path / "index.html").exists() for path in roots):
                self._store.stale.mark(Page.ROOT)
            self.catch_up(Page.ROOT)
            for tree in self.trees:
                self.write(tree, [("index.html", tree.pages.home())])
        self._overview_due = time.monotonic() + max(1, 20 * (time.monotonic() - started))
        return True

    def lock(self) -> contextlib.AbstractContextManager[bool]:
        return files.locked(self._store.root / "run" / "index")

    def write(self, tree: Tree, contents: Iterable[Content]) -> None:
        for name, content in contents:
            path, public = tree.root / name, self.public.root / name
            if content is None:
                files.delete_below(path, tree.root)
            elif isinstance(content, StoredFile):
                # A file is checked as it enters the first tree. `builder check` reports a bad one.
                if content.is_at(path) or content.is_at(public) or content.is_sound:
                    files.link(content.path, path)
            elif _holds(path, content):
                continue
            elif _holds(public, content):  # most pages are the same in both, and can share a file
                files.link(public, path)
            else:
                files.write(path, content)

    def everything(self, tree: Tree) -> Iterator[Content]:
        """List all that a tree should hold, apart from the home page."""
        for kind in Page:
            for key in self._keys(kind):
                yield from tree.contents(kind, str(key))

    def _keys(self, kind: Page) -> Sequence[object]:
        store = self._store
        if kind == Page.INPUT:
            return store.inputs.digests()
        if kind == Page.PROJECT:
            return store.builds.project_names()
        if kind == Page.BUILD:
            return store.builds.ids()
        has_pages = any(tree.root.exists() for tree in self.trees)
        return [""] if store.builds.last_id() or has_pages else []


def _holds(path: Path, text: str) -> bool:
    return path.is_file() and not path.is_symlink() and path.read_bytes() == text.encode()

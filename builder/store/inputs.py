"""The inputs that records name and that nobody else promises to keep. Mirrors drop old versions."""

import itertools
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from builder import files
from builder.errors import DamagedData
from builder.model.base import Model, Sha256
from builder.store.database import Database
from builder.store.stale import Page, StalePages


class _Row(Model):
    sha256: Sha256


class KeptInputs:
    def __init__(self, root: Path, db: Database, stale: StalePages) -> None:
        self._folder, self._db, self._stale = root / "inputs", db, stale

    def path(self, digest: str) -> Path:
        return files.by_hash(self._folder, digest)

    def digests(self) -> list[str]:
        return [row.sha256 for row in self._db.models(_Row, "SELECT sha256 FROM inputs")]

    def check(self) -> None:
        """Raise DamagedData if a row holds a garbled form of a stored file's hash."""
        known, stored = set(self.digests()), set(self._stored())
        for missing, unknown in itertools.product(known - stored, stored - known):
            # Two real hashes never have a half in common.
            if missing[:32] == unknown[:32] or missing[32:] == unknown[32:]:
                raise DamagedData(self._db.path, f"is damaged (it is wrong about {unknown})")

    def has(self, digest: str) -> bool:
        return self._db.one("SELECT 1 FROM inputs WHERE sha256 = ?", digest) is not None

    def keep(self, inputs: Mapping[str, Callable[[], Path]]) -> None:
        """Keep files for good. Each hash maps to a way to get its file, if it is not kept yet."""
        new = [digest for digest in inputs if not (self.has(digest) and self.path(digest).exists())]
        for digest in new:
            self.put(digest, inputs[digest]())
        if new:
            self._enter(new)

    def put(self, digest: str, source: Path) -> None:
        """Write a kept file through to the disk: a private sdist may exist nowhere else."""
        path = self.path(digest)
        files.link(source, path)
        for written in (path, path.parent, self._folder):
            files.sync(written)
        self._stale.mark(Page.INPUT, digest)

    def adopt_files(self) -> None:
        """Enter every file of the folder in a new database."""
        self._enter(self._stored())

    def drop(self, digests: Iterable[str]) -> list[Path]:
        """Forget those of these inputs that are kept, and return their files, to delete."""
        kept = list(filter(self.has, digests))
        for digest in kept:
            self._db.run("DELETE FROM inputs WHERE sha256 = ?", digest)
            self._stale.mark(Page.INPUT, digest)
        return [self.path(digest) for digest in kept]

    def _stored(self) -> list[str]:
        paths = self._folder.glob("??/*")
        return [path.name for path in paths if re.fullmatch("[0-9a-f]{64}", path.name)]

    def _enter(self, digests: Iterable[str]) -> None:
        with self._db.transaction():
            for digest in digests:
                self._db.run("INSERT OR IGNORE INTO inputs VALUES (?)", digest)
                self._stale.mark(Page.INPUT, digest)

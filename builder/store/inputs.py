"""The inputs that records name and that nobody else promises to keep. Mirrors drop old versions."""

from collections.abc import Callable, Mapping
from pathlib import Path

from builder import files
from builder.store.database import Database
from builder.store.stale import Page, StalePages


class KeptInputs:
    def __init__(self, root: Path, db: Database, stale: StalePages) -> None:
        self._root, self._db, self._stale = root, db, stale

    def path(self, digest: str) -> Path:
        return files.by_hash(self._root / "inputs", digest)

    def digests(self) -> list[str]:
        return self._db.column("SELECT sha256 FROM inputs")

    def keep(self, inputs: Mapping[str, Callable[[], Path]]) -> None:
        """Keep files for good. Each hash maps to a way to get its file, if it is not kept yet."""
        new = []
        for digest, fetch in inputs.items():
            if not self.path(digest).exists():
                files.link(fetch(), self.path(digest))
            if not self._db.one("SELECT 1 FROM inputs WHERE sha256 = ?", digest):
                new.append(digest)
        if not new:
            return
        with self._db.transaction():
            for digest in new:
                self._db.run("INSERT OR IGNORE INTO inputs VALUES (?)", digest)
                self._stale.mark(Page.INPUT, digest)

"""The inputs that records name and that nobody else promises to keep. Mirrors drop old versions."""

import itertools
import json
import re
from collections.abc import Callable, Iterable, Mapping
from enum import IntEnum
from pathlib import Path

from builder import files
from builder.errors import DamagedData
from builder.model import Model
from builder.model.fields import Sha256
from builder.store.database import Database
from builder.store.stale import Page, StalePages


class Audience(IntEnum):
    """Who is offered an input: whoever may see a wheel whose record names it."""

    NOBODY = 0
    LOGGED_IN = 1
    EVERYONE = 2


class _Row(Model):
    sha256: Sha256
    audience: Audience


class KeptInputs:
    def __init__(self, root: Path, db: Database, stale: StalePages) -> None:
        self._folder, self._db, self._stale = root / "inputs", db, stale
        self._withheld = root / "decisions" / "private-inputs-off"

    def path(self, digest: str) -> Path:
        return files.by_hash(self._folder, digest)

    def digests(self) -> list[str]:
        return [row.sha256 for row in self._db.models(_Row, "SELECT * FROM inputs")]

    def check(self) -> None:
        """Raise DamagedData if a row holds a garbled form of a stored file's hash."""
        known, stored = set(self.digests()), set(self._stored())
        for missing, unknown in itertools.product(known - stored, stored - known):
            # Two real hashes never have a half in common.
            if missing[:32] == unknown[:32] or missing[32:] == unknown[32:]:
                raise DamagedData(self._db.path, f"is damaged (it is wrong about {unknown})")

    def has(self, digest: str) -> bool:
        return self._db.one("SELECT 1 FROM inputs WHERE sha256 = ?", digest) is not None

    def audience(self, digest: str) -> Audience:
        rows = self._db.models(_Row, "SELECT * FROM inputs WHERE sha256 = ?", digest)
        return rows[0].audience if rows else Audience.NOBODY

    def offer(self, digests: Iterable[str], *, private: bool) -> None:
        """Offer those of a wheel's inputs that are kept to the readers of that wheel."""
        audience = Audience.LOGGED_IN if private else Audience.EVERYONE
        narrower = (
            "SELECT sha256 FROM inputs"
            " WHERE sha256 IN (SELECT value FROM json_each(?)) AND audience < ?"
        )
        for digest in self._db.column(narrower, json.dumps(list(digests)), audience):
            self._set_audience(digest, audience)

    def withdraw(self, digests: Iterable[str]) -> None:
        """Offer these inputs to nobody."""
        for digest in filter(self.has, digests):
            self._set_audience(digest, Audience.NOBODY)

    def _set_audience(self, digest: str, audience: Audience) -> None:
        self._db.run("UPDATE inputs SET audience = ? WHERE sha256 = ?", audience, digest)
        self._stale.mark(Page.INPUT, digest)

    def unoffered(self) -> list[str]:
        return self._db.column("SELECT sha256 FROM inputs WHERE audience = ?", Audience.NOBODY)

    @property
    def only_debs_offered(self) -> bool:
        """Whether `serve.private_inputs` has been turned off. That lasts until it is turned on."""
        return self._withheld.exists()

    def offer_only_debs(self, only: bool) -> None:
        """Keep that choice in a file, so that it outlasts the database too."""
        if only == self.only_debs_offered:
            return
        with self._db.transaction():
            for digest in self.digests():
                self._stale.mark(Page.INPUT, digest)
            if only:
                files.write(self._withheld, "", durable=True)
            else:
                self._withheld.unlink()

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
                self._db.run("INSERT OR IGNORE INTO inputs (sha256) VALUES (?)", digest)
                self._stale.mark(Page.INPUT, digest)

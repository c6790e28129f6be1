"""A file for each project with what no record says: yanks, removals, choices and marks.

The database is the truth. These files are there to rebuild it from, since losing any of this
would offer a bad wheel again, or open a private name to strangers.
"""

from pathlib import Path
from typing import Literal

from builder import files
from builder.keys import key_of
from builder.model import Model
from builder.model.fields import FileName, Sha256, TargetName, VersionText
from builder.store.database import Database


class Yank(Model):
    target: TargetName
    filename: FileName
    yanked: str
    yanked_by: Literal["user", "upstream"]


class Choice(Model):
    """A wheel that was asked for again after a later one of its release."""

    target: TargetName
    filename: FileName
    chosen: float


class Removal(Model):
    """All that is left of a removed wheel."""

    target: TargetName
    version: VersionText
    filename: FileName
    sha256: Sha256
    sdist_sha256: Sha256


class PrivateFile(Model):
    version: VersionText
    filename: FileName
    sha256: Sha256


class ProjectDecisions(Model):
    format: Literal[1] = 1
    private: bool = False
    quarantined: bool = False
    private_files: tuple[PrivateFile, ...] = ()
    yanks: tuple[Yank, ...] = ()
    removals: tuple[Removal, ...] = ()
    choices: tuple[Choice, ...] = ()


def _hashes_of(decisions: ProjectDecisions) -> list[str]:
    """What `decision_hashes` holds for them: one hash, or none if nothing was decided."""
    said = decisions.model_dump(mode="json", exclude_defaults=True)
    return [key_of(said)] if said else []


class Decisions:
    def __init__(self, root: Path, db: Database) -> None:
        self._folder, self._db = root / "decisions", db

    def path(self, name: str) -> Path:
        return self._folder / f"{name}.json"

    def names(self) -> list[str]:
        """List the projects that have, or should have, a file."""
        known = self._db.column(
            "SELECT name FROM projects WHERE private OR quarantined"
            " UNION SELECT name FROM wheels WHERE yanked NOT NULL OR chosen NOT NULL"
            " UNION SELECT name FROM removals UNION SELECT name FROM decision_hashes"
        )
        return sorted({*map(str, known), *(path.stem for path in self._folder.glob("*.json"))})

    def current(self, name: str) -> ProjectDecisions:
        """Read what the database says."""
        db = self._db
        flags = db.one("SELECT private, quarantined FROM projects WHERE name = ?", name)
        yanked = "SELECT * FROM wheels WHERE name = ? AND yanked NOT NULL ORDER BY target, filename"
        sdists = "SELECT * FROM private_files WHERE name = ? ORDER BY version"
        removed = "SELECT * FROM removals WHERE name = ? ORDER BY target, filename"
        chosen = "SELECT * FROM wheels WHERE name = ? AND chosen NOT NULL ORDER BY target, filename"
        return ProjectDecisions(
            private=bool(flags and flags["private"]),
            quarantined=bool(flags and flags["quarantined"]),
            private_files=tuple(db.models(PrivateFile, sdists, name)),
            yanks=tuple(db.models(Yank, yanked, name)),
            removals=tuple(db.models(Removal, removed, name)),
            choices=tuple(db.models(Choice, chosen, name)),
        )

    def is_sound(self, name: str) -> bool:
        """Whether the database still says what it did when the file was last written."""
        stored = self._db.column("SELECT hash FROM decision_hashes WHERE name = ?", name)
        return stored == _hashes_of(self.current(name))

    def saved(self, name: str) -> ProjectDecisions | None:
        """Read what the file says. None if it is damaged."""
        try:
            return ProjectDecisions.model_validate_json(self.path(name).read_bytes())
        except FileNotFoundError:
            return ProjectDecisions()
        except ValueError:
            return None

    def save(self, name: str) -> None:
        """Write the file. Call this inside the transaction that makes a change."""
        current = self.current(name)
        self._keep_hash(name, current)
        if current == ProjectDecisions():
            self.path(name).unlink(missing_ok=True)
        elif current != self.saved(name):
            files.write(self.path(name), current.model_dump_json(indent=1), durable=True)

    def restore(self, name: str) -> None:
        """Put what the file says in a new database, which has its wheels already."""
        db, saved = self._db, self.saved(name)
        if saved is None:
            return
        db.insert("projects", name=name, private=saved.private, quarantined=saved.quarantined)
        for sdist in saved.private_files:
            db.insert("private_files", name=name, **dict(sdist))
        for removal in saved.removals:
            db.insert("removals", name=name, **dict(removal))
        for yank in saved.yanks:
            db.run(
                "UPDATE wheels SET yanked = ?, yanked_by = ?"
                " WHERE (name, target, filename) = (?, ?, ?)",
                *(yank.yanked, yank.yanked_by, name, yank.target, yank.filename),
            )
        for choice in saved.choices:
            db.run(
                "UPDATE wheels SET chosen = ? WHERE (name, target, filename) = (?, ?, ?)",
                *(choice.chosen, name, choice.target, choice.filename),
            )
        self._keep_hash(name, self.current(name))

    def _keep_hash(self, name: str, decisions: ProjectDecisions) -> None:
        self._db.run("DELETE FROM decision_hashes WHERE name = ?", name)
        for value in _hashes_of(decisions):
            self._db.insert("decision_hashes", name=name, hash=value)

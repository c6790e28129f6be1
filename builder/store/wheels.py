"""The published wheels: their rows, and where their files are."""

import hashlib
import json
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Literal

from packaging.metadata import parse_email
from packaging.version import Version
from pydantic import Json

from builder import files
from builder.model import Model, Record, Release, Tested
from builder.model.fields import FileName, Name, Sha256, TargetName, VersionText
from builder.model.record import RECORD_SUFFIX
from builder.resolve.metadata import wheel_metadata
from builder.store.database import Database, Private, visible_rows
from builder.store.decisions import Decisions
from builder.store.stale import Page, StalePages
from builder.text import one_line
from builder.wheels import tagging

# A stranger's project of the same name cannot put a wheel from a local sdist in quarantine.
_QUARANTINED = (
    "coalesce((SELECT quarantined AND (projects.private OR NOT wheels.private_sdist)"
    " FROM projects WHERE projects.name = wheels.name), 0)"
)


class Wheel(Model):
    """A published wheel."""

    root: Path
    id: int
    target: TargetName
    name: Name
    version: VersionText
    filename: FileName
    size: int
    sha256: Sha256
    untagged_sha256: Sha256
    sdist_sha256: Sha256
    metadata_sha256: Sha256
    record_sha256: Sha256
    private_sdist: bool
    private: Private  # for that reason, or for what it was built or tested with
    requires_python: str | None
    summary: str | None
    requires: Json[list[str]]
    apt_runtime: Json[list[str]]
    published: float
    chosen: float | None
    yanked: str | None
    yanked_by: str | None
    verified: bool | None
    verified_at: float
    tested: Tested | None  # None only if its record was damaged before this was kept here
    incomplete: bool  # it lacks an extension or a library; its record's warnings say which
    bundled_from: Sha256 | None  # if it is self-contained, the plain wheel's untagged hash
    quarantined: bool

    @property
    def release(self) -> Release:
        return Release(self.target, self.name, self.version)

    @property
    def build_tag(self) -> int | None:
        """The build number that builder gave it, if it gave one."""
        return tagging.build_number(self.filename) if self.sha256 != self.untagged_sha256 else None

    @property
    def tags(self) -> str:
        return "-".join(self.filename.split("-")[-3:])

    @property
    def may_carry_libraries(self) -> bool:
        return "manylinux" in self.tags

    @property
    def last_wanted(self) -> float:
        return self.chosen or self.published

    @property
    def path(self) -> Path:
        return self.root / "wheels" / self.target / self.name / self.filename

    @property
    def metadata_path(self) -> Path:
        return self.path.with_name(f"{self.filename}.metadata")

    @property
    def record_path(self) -> Path:
        return self.path.with_name(self.filename + RECORD_SUFFIX)

    @property
    def files(self) -> dict[Path, str]:
        """The wheel and the two files beside it, with their hashes."""
        return {
            self.path: self.sha256,
            self.metadata_path: self.metadata_sha256,
            self.record_path: self.record_sha256,
        }

    @property
    def is_intact(self) -> bool:
        return files.is_intact(self.path, self.sha256)

    def agrees_with(self, record: Record) -> bool:
        same = ("release", "filename", "sha256", "untagged_sha256")
        return all(getattr(self, name) == getattr(record, name) for name in same) and (
            tuple(self.apt_runtime) == record.apt_runtime and record.private in (None, self.private)
        )


class Wheels:
    def __init__(self, root: Path, db: Database, stale: StalePages, decisions: Decisions) -> None:
        self._root, self._db, self._stale, self._decisions = root, db, stale, decisions

    def _where(self, condition: str, *values: object) -> list[Wheel]:
        query = f"SELECT *, {_QUARANTINED} AS quarantined FROM wheels WHERE {condition}"
        return self._db.models(Wheel, query, *values, root=self._root)

    def add(self, record: Record, published: float) -> Wheel:
        """Enter a wheel whose file and record are in place."""
        path = self._root / "wheels" / record.target / record.name / record.filename
        metadata = wheel_metadata(path)
        stated = parse_email(metadata)[0]
        wheel_id = self._db.insert(
            "wheels",
            **record.release._asdict(),
            filename=record.filename,
            size=path.stat().st_size,
            sha256=record.sha256,
            untagged_sha256=record.untagged_sha256,
            sdist_sha256=record.lock.sdist.sha256,
            metadata_sha256=hashlib.sha256(metadata).hexdigest(),
            record_sha256=files.sha256(path.with_name(path.name + RECORD_SUFFIX)),
            private_sdist=record.lock.sdist.private,
            private=record.private,
            requires_python=one_line(stated.get("requires_python", "")) or None,
            summary=one_line(stated.get("summary", "")) or None,
            requires=json.dumps([one_line(one) for one in stated.get("requires_dist", [])[:500]]),
            apt_runtime=json.dumps(record.apt_runtime),
            published=published,
            verified=True if record.built_twice else None,
            verified_at=published if record.built_twice else 0,
            tested=record.tested,
            incomplete=record.is_incomplete,
            bundled_from=record.lock.bundled_from,
        )
        return self._where("id = ?", wheel_id)[0]

    def delete(self, wheel: Wheel) -> None:
        self._db.run("DELETE FROM wheels WHERE id = ?", wheel.id)
        self._stale.mark(Page.PROJECT, wheel.name)
        self._stale.mark(Page.ROOT)

    def all(self) -> list[Wheel]:
        return self._where("1 ORDER BY id")

    def get(self, wheel_id: int | None) -> Wheel | None:
        return next(iter(self._where("id = ?", wheel_id)), None)

    def incomplete_ones(self) -> list[Wheel]:
        return self._where("incomplete ORDER BY id")

    def private_ones(self) -> list[Wheel]:
        return self._where("private IS NOT 0 ORDER BY id")

    def of_project(
        self, name: str, target: str | None = None, *, public: bool = False
    ) -> list[Wheel]:
        """List a project's wheels, oldest first."""
        found = self._where(f"name = ? AND +{visible_rows(public)} ORDER BY id", name)
        return [wheel for wheel in found if target in (None, wheel.target)]

    def newest_of_target(self, target: str) -> Wheel | None:
        return next(iter(self._where("target = ? ORDER BY id DESC LIMIT 1", target)), None)

    def has_target(self, target: str, *, public: bool) -> bool:
        query = f"SELECT 1 FROM wheels WHERE target = ? AND {visible_rows(public)} LIMIT 1"
        return self._db.one(query, target) is not None

    def offered(self, name: str, target: str, *, public: bool) -> list[Wheel]:
        """List the wheels that can be downloaded."""
        return [one for one in self.of_project(name, target, public=public) if not one.quarantined]

    def of_release(self, release: Release) -> list[Wheel]:
        found = self.of_project(release.name, release.target)
        return [wheel for wheel in found if Version(wheel.version) == Version(release.version)]

    def best(self, release: Release, sdist_sha256: str | None = None) -> Wheel | None:
        """Find the plain wheel of a release, or of one sdist."""
        found = [wheel for wheel in self.of_release(release) if not wheel.bundled_from]
        if sdist_sha256:
            found = [wheel for wheel in found if sdist_sha256 in self.sdists_of(wheel)]
            # One sdist can come from upstream and from a private source. Upstream's serves both.
            found = [wheel for wheel in found if not wheel.private_sdist] or found
        return _preferred(found)

    def self_contained(self, release: Release, plain_sha256: str) -> Wheel | None:
        """Find the self-contained wheel that was made of a plain one."""
        return _preferred(w for w in self.of_release(release) if w.bundled_from == plain_sha256)

    def current_self_contained(self, target: str) -> list[Wheel]:
        """List the self-contained wheels that a job would reuse, oldest first."""
        return [
            one
            for one in self._where("target = ? AND filename LIKE '%manylinux%' ORDER BY id", target)
            if one.yanked is None
            and (plain := self.best(one.release, one.sdist_sha256))
            and one in (plain, self.self_contained(one.release, plain.untagged_sha256))
        ]

    def choose(self, wheel: Wheel) -> None:
        """Make this the wheel of its release that installers take."""
        is_plain = wheel.bundled_from is None
        rivals = [
            other.last_wanted
            for other in self.of_release(wheel.release)
            if other.id != wheel.id and (other.bundled_from is None) == is_plain
        ]
        if rivals and max(rivals) >= wheel.last_wanted:
            with self._db.transaction():
                chosen = max(time.time(), max(rivals) + 1e-3)  # the clock may have gone back
                self._db.run("UPDATE wheels SET chosen = ? WHERE id = ?", chosen, wheel.id)
                self._decisions.save(wheel.name)
                self._stale.mark(Page.PROJECT, wheel.name)

    def sdists_of(self, wheel: Wheel) -> set[str]:
        """The hashes of the sdists that have given these very bytes."""
        others = self._db.column("SELECT sha256 FROM other_sdists WHERE wheel = ?", wheel.id)
        return {wheel.sdist_sha256, *others}

    def add_sdist(self, wheel: Wheel, digest: str) -> None:
        if digest not in self.sdists_of(wheel):
            self._db.insert("other_sdists", wheel=wheel.id, sha256=digest)

    def is_quarantined_file(self, digest: str) -> bool:
        """Whether a kept input is a copy of a wheel that is in quarantine."""
        named = "name IN (SELECT name FROM projects WHERE quarantined) AND untagged_sha256 = ?"
        return any(wheel.quarantined for wheel in self._where(named, digest))

    def due_for_verification(self, published: float, verified: float, count: int) -> list[Wheel]:
        """List wheels from before these two times, the longest unverified first."""
        due = f"published < ? AND verified_at < ? AND yanked IS NULL AND NOT {_QUARANTINED}"
        return self._where(f"{due} ORDER BY verified_at, id LIMIT ?", published, verified, count)

    def count_by_target(self, *, public: bool = False) -> dict[str, int]:
        query = f"SELECT target, count(*) FROM wheels WHERE {visible_rows(public)} GROUP BY target"
        return self._db.pairs(query)

    def offered_projects(self, target: str, *, public: bool) -> list[str]:
        return self._db.column(
            f"SELECT DISTINCT name FROM wheels WHERE target = ? AND {visible_rows(public)}"
            f" AND NOT {_QUARANTINED} ORDER BY name",
            target,
        )

    def set_verified(self, wheel: Wheel, verified: bool | None) -> None:
        """Note a verification. None, for one that could not be made, changes no verdict."""
        with self._db.transaction():
            self._db.run(
                "UPDATE wheels SET verified = coalesce(?, verified), verified_at = ? WHERE id = ?",
                *(verified, time.time(), wheel.id),
            )
            self._stale.mark(Page.PROJECT, wheel.name)

    def set_yanked(self, wheel: Wheel, reason: str | None, by: Literal["user", "upstream"]) -> None:
        """Yank a wheel, or with no reason unyank it."""
        with self._db.transaction():
            self._db.run(
                "UPDATE wheels SET yanked = ?, yanked_by = ? WHERE id = ?",
                *(reason and one_line(reason), by, wheel.id),
            )
            self._decisions.save(wheel.name)
            self._stale.mark(Page.PROJECT, wheel.name)


def listed(wheels: Sequence[Wheel]) -> list[Wheel]:
    """Leave out each wheel that an installer might take over the one that was last asked for.

    Installers go by a wheel's tags and then by its build tag, and neither can change. An earlier
    wheel that loses on those stays listed, since someone may have pinned its hash.
    """
    releases, shown = defaultdict(list), []
    for wheel in wheels:
        releases[Version(wheel.version)].append(wheel)
    for wheel in wheels:
        rivals = releases[Version(wheel.version)]
        plain = _preferred(one for one in rivals if not one.bundled_from)
        bundled = plain and _preferred(w for w in rivals if w.bundled_from == plain.untagged_sha256)
        if plain is None or any(_cannot_beat(wheel, one) for one in (plain, bundled) if one):
            shown.append(wheel)
    return shown


def _cannot_beat(wheel: Wheel, current: Wheel) -> bool:
    is_later = tagging.build_number(wheel.filename) > tagging.build_number(current.filename)
    return wheel.tags == current.tags and not is_later


def _preferred(wheels: Iterable[Wheel]) -> Wheel | None:
    """Choose one that is not yanked if possible, and then the one that was last asked for."""
    return max(wheels, key=lambda one: (one.yanked is None, one.last_wanted, one.id), default=None)

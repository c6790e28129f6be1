"""Results: every build, and the wheels with their records and kept inputs."""

import hashlib
import json
import time
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from packaging.metadata import parse_email
from packaging.version import Version

from builder import files
from builder.model import RECORD_SUFFIX, Outcome, Record, Verdict
from builder.pipeline.plan import BuiltWheel
from builder.resolve.metadata import wheel_metadata
from builder.store.database import Database
from builder.store.queue import Claim, Key, Queue
from builder.store.rows import Build, Wheel
from builder.text import one_line
from builder.wheels import tagging

Input = tuple[str, Callable[[], Path]]


class Store:
    def __init__(self, root: Path) -> None:
        self.root = files.make_dirs(root)
        self.db = Database(root / "builder.db")
        self.queue = Queue(self.db)

    def wheels(self, name: str, target: str | None = None) -> list[Wheel]:
        rows = self.db.all("SELECT * FROM wheels WHERE name = ? ORDER BY id", name)
        return [Wheel.of(self.root, row) for row in rows if target in (None, row["target"])]

    def wheels_where(self, condition: str, *values: object) -> Iterable[Wheel]:
        rows = self.db.run(f"SELECT * FROM wheels WHERE {condition}", *values)
        return (Wheel.of(self.root, row) for row in rows)

    def builds_where(self, condition: str, *values: object) -> list[Build]:
        rows = self.db.all(f"SELECT * FROM builds WHERE {condition}", *values)
        return [Build.of(self.root, row) for row in rows]

    def wheel_for(self, key: Key, sdist_sha256: str | None = None) -> Wheel | None:
        """The one that an installer would take: not yanked if possible, and the newest."""
        target, name, version = key
        found = [
            wheel
            for wheel in self.wheels(name, target)
            if Version(wheel.version) == Version(version)
            and sdist_sha256 in (None, wheel.sdist_sha256)
        ]
        return max(found, key=lambda wheel: (wheel.yanked is None, wheel.id), default=None)

    def latest(self, key: Key) -> Build | None:
        found = self.builds_where("(target, name, version) = (?, ?, ?) AND latest", *key)
        return found[0] if found else None

    def build_of(self, wheel: Wheel) -> Build:
        return self.builds_where("name = ? AND wheel = ? ORDER BY id", wheel.name, wheel.id)[0]

    def wheel_of(self, build: Build) -> Wheel | None:
        return next(iter(list(self.wheels_where("id = ?", build.wheel))), None)

    def input_path(self, digest: str) -> Path:
        return files.by_hash(self.root / "inputs", digest)

    def keep(self, inputs: Iterable[Input]) -> None:
        """Mirrors drop old versions, so a record's inputs are kept for good."""
        new = []
        for digest, fetch in inputs:
            if not self.input_path(digest).exists():
                files.link(fetch(), self.input_path(digest))
            if not self.db.one("SELECT 1 FROM inputs WHERE sha256 = ?", digest):
                new.append(digest)
        if new:
            with self.db.transaction():
                for digest in new:
                    self.db.run("INSERT OR IGNORE INTO inputs VALUES (?)", digest)
                    self.mark_stale("input", digest)

    def mark_stale(self, kind: str, key: object) -> None:
        self.db.run("INSERT OR REPLACE INTO stale (kind, key) VALUES (?, ?)", kind, str(key))

    def stale(self, *kinds: str) -> list[tuple[int, str, str]]:
        query = "SELECT id, kind, key FROM stale WHERE kind = ?"
        return [(row[0], row[1], row[2]) for kind in kinds for row in self.db.all(query, kind)]

    def mark_fresh(self, ids: Iterable[int]) -> None:
        """A later change has a new id, and so stays marked."""
        with self.db.transaction():
            for one in ids:
                self.db.run("DELETE FROM stale WHERE id = ?", one)

    def finish(
        self, claim: Claim, outcome: Outcome, wheel: Path, circumstances: str, *, retry: bool
    ) -> Build | None:
        """Store the files, then commit. None if the claim has lapsed, so nothing happens twice."""
        with files.locked(self.root / "run" / "publish"):
            if not self.queue.claimed(claim.token):
                return None
            record, same, values = outcome.record, None, None
            if record:
                same = self._same_wheel(record)
                if same is None or not same.path.exists():
                    values = self._store_files(record, wheel, same)
            return self._commit(claim, outcome, same, values, circumstances, retry)

    def _same_wheel(self, record: Record) -> Wheel | None:
        """An older wheel with these bytes counts only if no later one outranks it."""
        current = self.wheel_for((record.target, record.name, record.version))
        return current if current and current.untagged_sha256 == record.untagged_sha256 else None

    def _store_files(self, record: Record, built: Path, lost: Wheel | None) -> dict[str, object]:
        rivals = [
            tagging.build_number(wheel.filename)
            for wheel in self.wheels(record.name, record.target)
            if Version(wheel.version) == Version(record.version)
        ]
        filename, number = record.untagged_filename, None
        if lost:
            filename, number = lost.filename, lost.record().build_tag
        elif rivals:
            number = max(*rivals, tagging.build_number(filename)) + 1
            filename = tagging.tagged_name(filename, number)
        path = self.root / "wheels" / record.target / record.name / filename
        if number:
            self.keep([(record.untagged_sha256, lambda: built)])  # locks name the untagged file
            tagging.stamp(built, path, number)
        else:
            files.link(built, path)
        files.sync(path)
        if lost:
            return {}
        record = record.replace(filename=filename, sha256=files.sha256(path), build_tag=number)
        metadata, text = wheel_metadata(path), record.model_dump_json(indent=1).encode()
        files.write(path.with_name(f"{filename}.metadata"), metadata, durable=True)
        files.write(path.with_name(filename + RECORD_SUFFIX), text, durable=True)
        files.sync(path.parent)
        stated = parse_email(metadata)[0]
        return {
            "filename": filename,
            "size": path.stat().st_size,
            "sha256": record.sha256,
            "untagged_sha256": record.untagged_sha256,
            "sdist_sha256": record.lock.sdist.sha256,
            "metadata_sha256": hashlib.sha256(metadata).hexdigest(),
            "record_sha256": hashlib.sha256(text).hexdigest(),
            "private": record.lock.sdist.private,
            "requires_python": one_line(stated.get("requires_python", "")) or None,
            "summary": one_line(stated.get("summary", "")) or None,
            "requires": json.dumps([one_line(r) for r in stated.get("requires_dist", [])[:500]]),
            "apt_runtime": json.dumps(record.apt_runtime),
            "published": time.time(),
            "verified": True if record.built_twice else None,
            "verified_at": time.time() if record.built_twice else 0,
        }

    def _commit(
        self,
        claim: Claim,
        outcome: Outcome,
        same: Wheel | None,
        values: dict[str, object] | None,
        circumstances: str,
        retry: bool,
    ) -> Build | None:
        job, verdict = claim.job, outcome.verdict
        release = {"target": job.target, "name": job.name, "version": job.version}
        with self.db.transaction():
            if not self.queue.claimed(claim.token):
                return None
            wheel_id = None
            if same and outcome.record:
                wheel_id = same.id
                self.set_verified(same, True)
                digest = outcome.record.lock.sdist.sha256
                self.db.run("UPDATE wheels SET sdist_sha256 = ? WHERE id = ?", digest, same.id)
            elif values:
                wheel_id = self.db.insert("wheels", **release, **values)
            self.db.run(
                "UPDATE builds SET latest = 0 WHERE (target, name, version) = (?, ?, ?) AND latest",
                *release.values(),
            )
            build_id = self.db.insert(
                "builds",
                **release,
                **verdict.model_dump(include={"status", "cause", "detail", "subject"}),
                finished=time.time(),
                seconds=outcome.seconds,
                latest=True,
                log=claim.log,
                wheel=wheel_id,
                circumstances=circumstances,
                outcome=zlib.compress(outcome.model_dump_json(exclude={"record"}).encode(), 1),
            )
            self.queue.finish(claim, retry=retry)
            for kind, key in (("build", build_id), ("project", job.name), ("root", "")):
                self.mark_stale(kind, key)
        return self.builds_where("id = ?", build_id)[0]

    def set_verified(self, wheel: Wheel, verified: bool | None) -> None:
        """None only moves it to the back of the line for re-verification."""
        with self.db.transaction():
            self.db.run(
                "UPDATE wheels SET verified = coalesce(?, verified), verified_at = ? WHERE id = ?",
                *(verified, time.time(), wheel.id),
            )
            self.mark_stale("project", wheel.name)

    def set_yanked(self, wheel: Wheel, reason: str | None, by: str) -> None:
        with self.db.transaction():
            self.db.run(
                "UPDATE wheels SET yanked = ?, yanked_by = ? WHERE id = ?",
                *(reason and one_line(reason), by, wheel.id),
            )
            self.mark_stale("project", wheel.name)

    def trim_logs(self, limit: int) -> int:
        """Drop the oldest logs down to `limit`; their builds and diagnoses stay."""
        paths = [(path.stat(), path) for path in self.root.glob("logs/*/*/*.log")]
        open_logs = set(
            self.db.column("SELECT log FROM queue WHERE state IN ('running','waiting')")
        )
        total, freed = sum(status.st_size for status, _ in paths), 0
        for status, path in sorted(paths, key=lambda pair: pair[0].st_mtime):
            name = str(path.relative_to(self.root))
            if total - freed > limit and name not in open_logs:
                for build in self.builds_where("name = ? AND log = ?", path.parent.name, name):
                    self.mark_stale("build", build.id)
                path.unlink(missing_ok=True)
                freed += status.st_size
        return freed


@dataclass(frozen=True)
class BuiltSoFar:
    """The pipeline's read-only view. Someone at the keyboard gets old failures tried again."""

    store: Store
    since: float
    attended: bool

    def lookup(
        self, target: str, name: str, version: str, sdist_sha256: str | None
    ) -> BuiltWheel | Verdict | None:
        key = target, name, version
        wheel = self.store.wheel_for(key, sdist_sha256)
        if wheel and wheel.yanked is not None and wheel.yanked_by == "user":
            return Verdict(status="failed", cause="yanked", detail="Its wheel here is yanked.")
        if wheel and wheel.path.exists():
            tagged = wheel.sha256 != wheel.untagged_sha256
            path = self.store.input_path(wheel.untagged_sha256) if tagged else wheel.path
            return BuiltWheel(wheel.record(), path)
        build = self.store.latest(key)
        if build is None or build.status in ("built", "skipped") or build.cause == "interrupted":
            return None
        doubtful = self.attended or build.status == "error" or self.store.queue.row(key)
        return None if doubtful and build.finished < self.since else build.details().verdict

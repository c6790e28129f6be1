"""Compares the database, the stored files and the index."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from builder import files
from builder.index.site import Site
from builder.store.publish import publishing
from builder.store.stale import Page
from builder.store.store import Store


@dataclass(frozen=True)
class Problem:
    path: str  # below the data directory
    what: str
    repairable: bool = True


def check(store: Store, site: Site, *, repair: bool = False) -> list[Problem]:
    """With `repair`, what is repairable is rewritten as well as reported."""
    with publishing(store), site.lock():
        site.catch_up(*Page)  # pending work is not damage
        problems = list(_check_store(store, site, repair))
        expected = {site.root / "index.html"}
        for name, content in site.everything():
            path = site.root / name
            if content is not None:
                expected.add(path)
            if content is not None and (what := _mismatch(path, content)):
                problems.append(Problem(f"index/{name}", what))
                if repair:
                    files.remove(path)
                    site.write([(name, content)])
        for path in sorted(site.root.rglob("*")):
            stray = path not in expected and (path.is_symlink() or not path.is_dir())
            other_target = path.parent.name == "simple" and path.stem == "index"
            if stray and path.suffix == ".partial":  # of a killed process, since we hold the lock
                path.unlink()
            elif stray and not other_target:
                problems.append(
                    Problem(str(path.relative_to(store.root)), "is not in the database")
                )
                if repair:
                    path.unlink()
    if repair:
        site.refresh_overview()
    return problems


def _stored(store: Store) -> Iterator[tuple[Path, str, str]]:
    """Each stored file, its hash, and its place in the index."""
    for wheel in store.wheels.all():
        for path, digest in wheel.files.items():
            yield path, digest, f"{wheel.target}/simple/{wheel.name}/{path.name}"
    for digest in store.inputs.digests():
        path = store.inputs.path(digest)
        yield path, digest, str(path.relative_to(store.root))


def _check_store(store: Store, site: Site, repair: bool) -> Iterator[Problem]:
    if verdict := store.damage():
        yield Problem("builder.db", f"is damaged ({verdict}); restore a backup", False)
    for path, digest, published in _stored(store):
        if path.is_file() and files.sha256(path) == digest:
            continue
        copy = site.root / published
        sound = copy.is_file() and files.sha256(copy) == digest
        what = "has the wrong hash" if path.exists() else "is missing"
        advice = "" if sound else "; restore it from a backup, or remove it and build again"
        yield Problem(str(path.relative_to(store.root)), what + advice, sound)
        if repair and sound:
            files.link(copy, path)


def _mismatch(path: Path, content: Path | str) -> str | None:
    if isinstance(content, Path) and not content.exists():
        return None  # reported for the store
    if path.is_symlink() or not path.is_file():
        return "is missing"
    if isinstance(content, str):
        return None if path.read_bytes() == content.encode() else "is out of date"
    same = path.samefile(content) or files.sha256(path) == files.sha256(content)
    return None if same else "differs from the stored file"

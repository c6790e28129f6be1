"""Compares the database, the stored files and the index."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from builder import files
from builder.index.site import Content, Site
from builder.store.results import Store


@dataclass(frozen=True)
class Problem:
    path: str  # below the data directory
    what: str
    repairable: bool = True


def check(site: Site, *, repair: bool = False) -> list[Problem]:
    """With `repair`, what is repairable is rewritten as well as reported."""
    store = site.store
    with files.locked(store.root / "run" / "publish"), site.lock():
        site.catch_up("input", "project", "build", "root")  # pending work is not damage
        problems = list(_check_store(site, repair))
        expected = {site.root / "index.html"}
        for name, content in _everything(site):
            path = site.root / name
            if content is not None:
                expected.add(path)
            if content is not None and (what := _mismatch(path, content)):
                problems.append(Problem(f"index/{name}", what))
                if repair:
                    files.remove(path)
                    site.write(iter([(name, content)]))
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
    for wheel in list(store.wheels_where("1")):
        for path, digest in wheel.files.items():
            yield path, digest, f"{wheel.target}/simple/{wheel.name}/{path.name}"
    for digest in store.db.column("SELECT sha256 FROM inputs"):
        path = store.input_path(digest)
        yield path, digest, str(path.relative_to(store.root))


def _check_store(site: Site, repair: bool) -> Iterator[Problem]:
    store = site.store
    if (verdict := store.db.value("PRAGMA quick_check")) != "ok":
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


def _everything(site: Site) -> Iterator[Content]:
    db = site.store.db
    keys = {
        "input": db.column("SELECT sha256 FROM inputs"),
        "project": db.column("SELECT DISTINCT name FROM builds"),
        "build": db.column("SELECT id FROM builds"),
    }
    started = keys["build"] or site.root.exists()
    for kind, names in (keys | {"root": [""] if started else []}).items():
        for key in names:
            yield from site.contents(kind, str(key))


def _mismatch(path: Path, content: Path | str) -> str | None:
    if isinstance(content, Path) and not content.exists():
        return None  # reported for the store
    if path.is_symlink() or not path.is_file():
        return "is missing"
    if isinstance(content, str):
        return None if path.read_bytes() == content.encode() else "is out of date"
    same = path.samefile(content) or files.sha256(path) == files.sha256(content)
    return None if same else "differs from the stored file"

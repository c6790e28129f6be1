"""Compares the index directory with what the database says that it should hold."""

from dataclasses import dataclass
from pathlib import Path

from builder import files
from builder.index.site import Site, StoredFile
from builder.store.stale import Page


@dataclass(frozen=True)
class Problem:
    path: str  # below the data directory
    what: str
    repairable: bool = True
    repaired: bool = False


def check_index(site: Site, *, repair: bool = False) -> list[Problem]:
    """Report each file that is wrong, missing or stray. With `repair`, also put it right."""
    problems, expected = [], {site.root / "index.html"}
    with site.lock():
        site.catch_up(*Page)  # pending work is not damage
        for name, content in site.everything():
            path = site.root / name
            if content is None:
                continue
            expected.add(path)
            if what := _mismatch(path, content):
                problems.append(Problem(f"index/{name}", what, repaired=repair))
                if repair:
                    files.remove(path)
                    site.write([(name, content)])
        for path in sorted(site.root.rglob("*")):
            stray = path not in expected and (path.is_symlink() or not path.is_dir())
            of_another_target = path.parent.name == "simple" and path.stem == "index"
            if stray and path.suffix == ".partial":  # of a killed process, since we hold the lock
                path.unlink()
            elif stray and not of_another_target:
                name = str(path.relative_to(site.root.parent))
                problems.append(Problem(name, "is not in the database", repaired=repair))
                if repair:
                    path.unlink()
    if repair:
        site.refresh_overview()
    return problems


def _mismatch(path: Path, content: StoredFile | str) -> str | None:
    present = path.is_file() and not path.is_symlink()
    if isinstance(content, str):
        if not present:
            return "is missing"
        return None if path.read_bytes() == content.encode() else "is out of date"
    if present and content.path.exists() and path.samefile(content.path):
        return None
    if not content.is_sound:
        return None  # it is the stored file that is reported
    if not present:
        return "is missing"
    same = files.sha256(path) == files.sha256(content.path)
    return None if same else "differs from the stored file"

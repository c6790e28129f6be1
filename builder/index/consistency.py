"""Compares both trees of the index with what the database says that they should hold."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from builder import files
from builder.index.site import Site
from builder.index.tree import StoredFile, Tree
from builder.store import Page


@dataclass(frozen=True)
class Problem:
    path: str  # below the data directory, or in the cache
    what: str
    repairable: bool = True
    repaired: bool = False


def check_index(site: Site, *, repair: bool = False) -> list[Problem]:
    """Report each file that is wrong, missing or stray. With `repair`, also put it right."""
    with site.lock():
        site.catch_up(*Page)  # pending work is not damage
        problems = [one for tree in site.trees for one in _check_tree(site, tree, repair)]
    if repair:
        site.refresh_overview()
    return problems


def _check_tree(site: Site, tree: Tree, repair: bool) -> Iterator[Problem]:
    root = tree.root
    expected = {root / "index.html"}
    for name, content in site.everything(tree):
        if content is None:
            continue
        expected.add(root / name)
        if what := _mismatch(root / name, content):
            yield Problem(f"{root.name}/{name}", what, repaired=repair)
            if repair:
                files.remove(root / name)
                site.write(tree, [(name, content)])
    for path in sorted(root.rglob("*")):
        if path in expected or not (path.is_symlink() or path.is_file()):
            continue
        if path.suffix == ".partial":  # of a killed process, since we hold the lock
            path.unlink()
            continue
        yield Problem(str(path.relative_to(root.parent)), "is not in the database", repaired=repair)
        if repair:
            site.write(tree, [(str(path.relative_to(root)), None)])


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

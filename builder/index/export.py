"""Writes the public index as a static site, which works under any path of any web server."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from builder import files
from builder.config import Settings
from builder.errors import DamagedData, UsageError
from builder.index.listing import Listing
from builder.index.on_demand import public_files
from builder.index.tree import Content, StoredFile, Tree
from builder.model import Model
from builder.store import Page, Store
from builder.threads import in_parallel
from builder.upstream import PackageIndex

MANIFEST = ".builder-export.json"


class Manifest(Model):
    """The files that an export has written, so that it changes no other."""

    format: int = 1
    files: dict[str, str] = {}  # their hashes, by path; empty while one is being written


@dataclass(frozen=True)
class Exported:
    total: int
    written: int
    removed: int


def export(
    folder: Path, settings: Settings, store: Store, index: PackageIndex, *, with_inputs: bool
) -> Exported:
    """Bring a folder up to date. If upstream cannot be read, nothing changes."""
    root = folder.resolve()
    if root.is_relative_to(store.root.resolve()) or (root.exists() and not root.is_dir()):
        raise UsageError(f"Cannot export to {folder}.", "Give a folder outside the data directory.")
    listed = _contents(settings, store, index, with_inputs)
    wanted = {name: content for name, content in listed if content is not None}
    with files.locked(store.root / "run" / "export"):
        before = _read_manifest(root)
        if taken := [name for name in wanted if name not in before and (root / name).exists()]:
            raise UsageError(f"{folder / taken[0]} is not from an export.", "Move it away.")
        digests = {name: _digest(content) for name, content in wanted.items()}
        changed = [n for n in wanted if before.get(n) != digests[n] or not (root / n).is_file()]
        _save_manifest(root, before | dict.fromkeys(changed, ""))
        for name in changed:
            _write(root / name, wanted[name])
        gone = before.keys() - wanted.keys()
        for name in gone:
            files.delete_below(root / name, root)
        _save_manifest(root, digests)
    return Exported(len(wanted), len(changed), len(gone))


def _contents(
    settings: Settings, store: Store, index: PackageIndex, with_inputs: bool
) -> Iterator[Content]:
    """List the site, files before the pages that link to them. Of two entries, the later holds."""
    tree, names = (
        Tree(store, settings, public=True, is_export=True),
        store.builds.project_names(public=True),
    )
    # First, since upstream's page may tell of a quarantine.
    upstreams = in_parallel(lambda name: public_files(name, store, index), names)
    for digest in store.inputs.digests() if with_inputs else ():
        yield from tree.contents(Page.INPUT, digest)
    for name, theirs in zip(names, upstreams, strict=True):
        yield from tree.contents(Page.PROJECT, name)
        for target in {wheel.target for wheel in store.wheels.of_project(name, public=True)}:
            if wheels := tree.offered(name, target):
                listing = Listing(name, theirs)
                listing.add_wheels(wheels)
                yield f"{target}/simple/{name}/index.html", listing.as_html()
                yield f"{target}/simple/{name}/index.json", listing.as_json()
    for build_id in store.builds.ids():
        yield from tree.contents(Page.BUILD, str(build_id))
    yield from tree.contents(Page.ROOT, "")
    yield "index.html", tree.pages.home()
    yield ".nojekyll", ""  # or GitHub Pages would leave out names that start with an underscore


def _digest(content: StoredFile | str) -> str:
    if isinstance(content, str):
        return hashlib.sha256(content.encode()).hexdigest()
    return content.sha256 or f"{content.path.stat().st_size} bytes"  # the log of a finished build


def _write(path: Path, content: StoredFile | str) -> None:
    if isinstance(content, str):
        return files.write(path, content)
    if not content.is_sound:
        raise DamagedData(content.path, "is damaged or missing")
    with content.path.open("rb") as source, files.replacing(path) as copy:
        shutil.copyfileobj(source, copy)


def _read_manifest(root: Path) -> dict[str, str]:
    path = root / MANIFEST
    try:
        manifest = Manifest.model_validate_json(path.read_bytes()) if path.exists() else Manifest()
    except ValidationError:
        manifest = None
    if manifest is None or manifest.format != 1:
        raise UsageError(f"{path} is damaged, or from a later builder.", "Export to a new folder.")
    inside = (name for name in manifest.files if (root / name).resolve().is_relative_to(root))
    return {name: manifest.files[name] for name in inside}


def _save_manifest(root: Path, digests: dict[str, str]) -> None:
    text = json.dumps(Manifest(files=digests).model_dump(), indent=0, sort_keys=True)
    if not ((root / MANIFEST).exists() and (root / MANIFEST).read_text() == text):
        files.write(root / MANIFEST, text, durable=True)

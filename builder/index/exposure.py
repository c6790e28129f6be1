"""Takes what is private out of an `index/` that was written before 0.2, and says what was there."""

import contextlib
from pathlib import Path

from builder import files
from builder.config import Settings
from builder.errors import DamagedData
from builder.index.site import Site
from builder.index.tree import place_of
from builder.sandbox.debs import is_deb
from builder.store import Store
from builder.store.kept_inputs import Audience

REPORT = "exposed.txt"
DONE = "index.divided"  # in `state`


def withdraw_private(store: Store, settings: Settings) -> list[str]:
    """Bring the index up to date. Returns a line for each private thing that it had offered."""
    site, report = Site(store, settings), store.root / REPORT
    with site.lock():
        # Once it is divided, only a rebuilt database leads here, and that numbers builds anew.
        is_divided = (site.private.root / "format.json").exists()
        exposed = [] if is_divided else _exposed(store, site.public.root)
        # Written first, since after a crash the index would no longer tell.
        known = report.read_text().splitlines() if report.exists() else []
        lines = list(dict.fromkeys([*known, *exposed]))
        if exposed:
            files.write(report, "".join(f"{line}\n" for line in lines), durable=True)
        for leftover in list(site.public.root.rglob(files.PARTIAL)):
            leftover.unlink()
    site.refresh()
    if site.public.root.exists():
        site.refresh_overview()
    store.state.set(DONE, True)
    return lines if exposed else []


def _exposed(store: Store, index: Path) -> list[str]:
    def was_offered(place: str, stored: Path) -> bool:
        """If the index has the only copy, this also puts that back in the store."""
        if (index / place).is_file() and not stored.exists():
            files.link(index / place, stored)
        return (index / place).is_file()

    lines, sources = [], {}
    for wheel in store.wheels.private_ones():
        sources[wheel.sdist_sha256] = f"the sdist of {wheel.name} {wheel.version}"
        offered = [was_offered(place_of(wheel, path), path) for path in wheel.files]
        if any(offered):
            lines.append(f"{place_of(wheel, wheel.path)}: a wheel, and its record with the recipe")
    for build in store.builds.private_ones():
        with contextlib.suppress(DamagedData):
            if sdist := build.details().job.sdist:
                sources[sdist.sha256] = f"the sdist of {build.name} {build.version}"
        place = f"logs/{build.id}.txt"
        if was_offered(place, build.log_path) or (index / f"builds/{build.id}.html").exists():
            lines.append(f"{place}: the log and the page of {build.name} {build.version}")
    for digest in store.inputs.digests():
        path = store.inputs.path(digest)
        place = str(path.relative_to(store.root))
        is_public = store.inputs.audience(digest) == Audience.EVERYONE
        if not is_public and was_offered(place, path) and not is_deb(path):
            lines.append(f"{place}: {sources.get(digest, 'a source or a wheel')}")
    return lines

"""Compares the database, the stored files and the index, and repairs what can be repaired."""

import functools
import glob
from collections.abc import Callable, Iterator
from pathlib import Path

from builder import config, files
from builder.config import Settings
from builder.errors import BuilderError, DamagedData, Interrupted
from builder.index.consistency import Problem, check_index
from builder.index.site import Site
from builder.index.tree import place_of
from builder.jobs.restore import Restorer, restore_from_copy
from builder.jobs.services import open_services
from builder.model.record import RECORD_SUFFIX
from builder.resolve.metadata import wheel_metadata
from builder.store import Build, Page, Store, Wheel, recovery
from builder.store.publish import publishing


def check_data(
    settings: Settings, progress: Callable[[str, str], None], *, repair: bool
) -> list[Problem]:
    config.make_directories(settings)
    problems = []
    try:
        recovery.check_database(settings.data_dir)
    except DamagedData as damage:
        problems.append(Problem(damage.path.name, damage.what, repaired=repair))
        if not repair:
            return problems  # there is nothing to compare the rest with
        recovery.rebuild_database(settings.data_dir)
    with open_services(settings) as services:
        found = _damage(services.store, services.site, services.restorer, progress)
        for path, what, restore in found:
            name = str(path.relative_to(settings.data_dir))
            problems.append(_handled(name, what, restore) if repair else Problem(name, what))
        for tree in services.cache.damaged_trees():
            if repair:
                services.cache.discard_tree(tree)
            problems.append(Problem(str(tree), "is damaged in the cache", repaired=repair))
        with publishing(services.store):
            return problems + check_index(services.site, repair=repair)


def _handled(name: str, what: str, restore: Callable[[], object]) -> Problem:
    advice = "restore it from a backup, or `builder remove` its wheel"
    try:
        if restore():
            return Problem(name, what, repaired=True)
    except Interrupted:
        raise
    except BuilderError as error:
        advice = f"restoring it failed: {error.message.rstrip('.')}"
    return Problem(name, f"{what}; {advice}", repairable=False)


def _damage(
    store: Store, site: Site, restorer: Restorer, progress: Callable[[str, str], None]
) -> Iterator[tuple[Path, str, Callable[[], object]]]:
    """Find each damaged file, with a function that restores it and says whether it could.

    A repair may need those before it, so records come first and wheels after their inputs.
    """
    yield from _unknown_wheels(store)
    wheels = store.wheels.all()
    for wheel in wheels:
        if what := _wrong(wheel.record_path, wheel.record_sha256):
            yield wheel.record_path, what, functools.partial(_restore_record, store, site, wheel)
    for digest in store.inputs.digests():
        if what := _wrong(store.inputs.path(digest), digest):
            show = functools.partial(progress, digest[:12])
            yield store.inputs.path(digest), what, functools.partial(restorer.input, digest, show)
    for wheel in wheels:
        if what := _wrong(wheel.path, wheel.sha256):
            show = functools.partial(progress, wheel.filename)
            yield wheel.path, what, functools.partial(restorer.wheel, wheel, show)
        if what := _wrong(wheel.metadata_path, wheel.metadata_sha256):
            yield wheel.metadata_path, what, functools.partial(_restore_metadata, wheel)
    for name in store.decisions.names():
        if store.decisions.saved(name) != store.decisions.current(name):
            save = functools.partial(_restore_decisions, store, name)
            yield store.decisions.path(name), "does not say what the database does", save
    site.refresh()  # so that a log which `gc` has dropped is gone from the index too
    for build in filter(None, map(store.builds.get, store.builds.ids())):
        copy = next(filter(Path.is_file, site.copies_of(f"logs/{build.id}.txt")), None)
        if copy and not build.log_path.exists():
            yield build.log_path, "is missing", functools.partial(_restore_log, copy, build)


def _wrong(path: Path, digest: str) -> str | None:
    if files.is_intact(path, digest):
        return None
    return "has the wrong hash" if path.exists() else "is missing"


def _unknown_wheels(store: Store) -> Iterator[tuple[Path, str, Callable[[], object]]]:
    with publishing(store):  # a wheel that is being published is not known yet either
        known = {wheel.path for wheel in store.wheels.all()}
        unknown = sorted(set(store.root.glob("wheels/*/*/*.whl")) - known)
    for path in unknown:
        yield path, "is not in the database", functools.partial(_adopt, store, path)


def _adopt(store: Store, path: Path) -> bool:
    target, name, filename = path.parts[-3:]
    removals = store.decisions.current(name).removals
    with publishing(store):
        if any((one.target, one.filename) == (target, filename) for one in removals):
            for leftover in path.parent.glob(f"{glob.escape(filename)}*"):  # of a removal
                leftover.unlink()
            return True
        record = recovery.sound_record(path.with_name(filename + RECORD_SUFFIX))
        if record is None:
            raise BuilderError("it has no record that fits it. Move it out of the data directory")
        with store.transaction():
            recovery.adopt(store, record)
            store.privacy.sort_unsorted()
    return True


def _restore_record(store: Store, site: Site, wheel: Wheel) -> bool:
    if text := store.records.copy(wheel):
        files.write(wheel.record_path, text, durable=True)
    else:
        copies = site.copies_of(place_of(wheel, wheel.record_path))
        restore_from_copy(wheel.record_path, wheel.record_sha256, copies)
        store.records.take_copy(wheel)
    store.stale.mark(Page.PROJECT, wheel.name)
    store.stale.mark(Page.BUILD, store.builds.that_made(wheel).id)
    return files.is_intact(wheel.record_path, wheel.record_sha256)


def _restore_metadata(wheel: Wheel) -> bool:
    if wheel.is_intact:
        files.write(wheel.metadata_path, wheel_metadata(wheel.path), durable=True)
    return files.is_intact(wheel.metadata_path, wheel.metadata_sha256)


def _restore_decisions(store: Store, name: str) -> bool:
    with store.transaction():
        store.decisions.save(name)
    return True


def _restore_log(copy: Path, build: Build) -> bool:
    files.link(copy, build.log_path)
    return True

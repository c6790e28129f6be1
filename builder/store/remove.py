"""Removes wheels for good, with their logs and the inputs that nothing else needs."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from builder.pipeline.rebuild import verify_log
from builder.store.publish import publishing
from builder.store.store import Store
from builder.store.wheels import Wheel


@dataclass(frozen=True)
class Removed:
    logs: int
    inputs: int
    digests: set[str]  # of the wheels and their sdists, to drop from the cache as well
    dependants: list[Wheel]  # wheels that were built with these, which therefore stay as inputs


def remove_wheels(store: Store, wheels: Sequence[Wheel]) -> Removed:
    """Commit first and delete after, so that a crash leaves nothing that is offered."""
    with publishing(store):
        own = {wheel.untagged_sha256 for wheel in wheels}
        unneeded = own.union(*(_inputs_of(store, wheel) for wheel in wheels))
        sdists = {digest for wheel in wheels for digest in store.wheels.sdists_of(wheel)}
        unneeded |= sdists
        gone, dependants = {wheel.id for wheel in wheels}, []
        for other in store.wheels.all():
            if other.id not in gone:
                needed = _inputs_of(store, other) or unneeded  # if unknown, it may need any
                unneeded = unneeded - needed - {other.sdist_sha256}
                if not own.isdisjoint(needed - {other.untagged_sha256}):
                    dependants.append(other)
        with store.transaction():
            logs = {path for wheel in wheels for path in _delete_rows(store, wheel)}
            for wheel in wheels:
                store.projects.drop_private_files(wheel.name, unneeded)
            inputs = store.inputs.drop(unneeded - store.projects.private_digests())
        logs = {path for path in logs if path.exists()}
        for path in (*(path for wheel in wheels for path in wheel.files), *logs, *inputs):
            path.unlink(missing_ok=True)
        store.db.purge()
    return Removed(len(logs), len(inputs), (own | sdists) & unneeded, dependants)


def _inputs_of(store: Store, wheel: Wheel) -> set[str]:
    """The hashes that a wheel's record names; none if the record is lost."""
    text = store.records.copy(wheel)
    if text is None and wheel.record_path.is_file():
        text = wheel.record_path.read_bytes()
    return {digest.decode() for digest in re.findall(rb'sha256": "(\w{64})"', text or b"")}


def _delete_rows(store: Store, wheel: Wheel) -> list[Path]:
    """Delete what the database has on a wheel, and return the logs that go with it."""
    logs = [verify_log(store.root, wheel.release), *store.builds.delete_with(wheel)]
    queued = store.queue.find(wheel.release)
    if queued and not queued.requester:
        store.queue.finish(queued, retry=False)
        logs.append(store.root / queued.log)
    store.wheels.delete(wheel)
    store.removals.add(wheel)
    return logs

"""Has self-contained wheels made again once Debian has replaced a library that they carry."""

import logging

from builder.errors import UpstreamError
from builder.pipeline.bundled_libraries import replaced_libraries
from builder.sandbox.targets import Targets
from builder.store.store import Store
from builder.upstream.debian import Debian

log = logging.getLogger("builder")


def requeue_outdated(store: Store, targets: Targets, debian: Debian, target: str) -> None:
    """Queue a target's outdated wheels. They are looked at once for each change of the lists."""
    twins = store.wheels.current_self_contained(target)
    if not twins:
        return
    suite = targets.get(target).suite
    if problem := debian.refresh(suite):
        raise UpstreamError(problem)
    key, seen = f"bundled.{target}", f"{debian.archive(suite).state} {twins[-1].id}"
    if store.state.get(key) == seen:
        return
    for twin in twins:
        if replaced := replaced_libraries(store.records.read(twin), targets, debian):
            if store.queue.find(twin.release):
                seen = ""  # another job holds its place, so look again at the next poll
                continue
            log.info("Debian has updated %s in %s", ", ".join(replaced), twin.filename)
            job = store.builds.that_made(twin).details().job.afresh()
            store.queue.add(job.replace(self_contained=True, skip_upstream_wheel=False))
    store.state.set(key, seen)

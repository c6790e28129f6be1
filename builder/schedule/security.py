"""Has self-contained wheels made again once Debian has replaced a library that they carry."""

import logging

from builder.errors import UpstreamError
from builder.pipeline.build.bundled_libraries import replaced_libraries
from builder.sandbox import Targets
from builder.store import Store
from builder.upstream import Debian

log = logging.getLogger("builder")


def requeue_outdated(store: Store, targets: Targets, debian: Debian, target: str) -> None:
    """Queue a target's outdated wheels. They are looked at once for each change of the lists."""
    wheels = store.wheels.current_self_contained(target)
    if not wheels:
        return
    system = targets.get(target)
    if problem := debian.refresh(system):
        raise UpstreamError(problem)
    key, seen = f"bundled.{target}", f"{debian.archive(system).state} {wheels[-1].id}"
    if store.state.get(key) == seen:
        return
    for wheel in wheels:
        if replaced := replaced_libraries(store.records.read(wheel), targets, debian):
            if store.queue.find(wheel.release):
                seen = ""  # another job holds its place, so look again at the next poll
                continue
            log.info("Debian has updated %s in %s", ", ".join(replaced), wheel.filename)
            job = store.builds.that_made(wheel).details().job
            store.queue.add(job.as_self_contained() if wheel.bundled_from else job.afresh())
    store.state.set(key, seen)

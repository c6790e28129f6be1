"""Answers the pipeline's questions about what has been built."""

from dataclasses import dataclass

from builder.model.base import Release
from builder.model.causes import Cause, Status
from builder.model.job import Verdict
from builder.pipeline.built import BuiltWheel
from builder.store.store import Store


@dataclass(frozen=True)
class BuiltSoFar:
    """The store as one job sees it.

    A failure from before `since` is tried again if it was our error, if it is queued anyway, or
    if the job is `attended`: a person is waiting for it.
    """

    store: Store
    since: float
    attended: bool

    def lookup(self, release: Release, sdist_sha256: str | None) -> BuiltWheel | Verdict | None:
        store = self.store
        wheel = store.wheels.best(release, sdist_sha256)
        if wheel and wheel.yanked is not None and wheel.yanked_by == "user":
            detail = "Its wheel here is yanked."
            return Verdict(status=Status.FAILED, cause=Cause.YANKED, detail=detail)
        if wheel and wheel.path.exists():
            tagged = wheel.sha256 != wheel.untagged_sha256
            path = store.inputs.path(wheel.untagged_sha256) if tagged else wheel.path
            return BuiltWheel(wheel.record(), path)
        build = store.builds.latest(release)
        if build is None or build.cause in (None, Cause.UPSTREAM_WHEEL, Cause.INTERRUPTED):
            return None
        doubtful = self.attended or build.status == Status.ERROR or store.queue.find(release)
        return None if doubtful and build.finished < self.since else build.details().verdict

"""How the progress of jobs is reported."""

import logging

from builder.model import Job, SdistJob
from builder.store import Build

log = logging.getLogger("builder")


class Observer:
    """Hears of jobs as they go, and logs that. The command line overrides these."""

    def show(self, title: str, text: str) -> None:
        """Work goes on that belongs to no job, such as the pull of a target's image."""
        log.info("%s: %s", title, text)

    def hide(self, title: str) -> None:
        """That work has ended."""

    def progress(self, job: Job | SdistJob, text: str) -> None:
        log.debug("%s: %s", job, text)

    def left(self, job: Job | SdistJob) -> None:
        """The job no longer runs here, whether or not it has a result."""

    def finished(self, build: Build) -> None:
        outcome = f"{build.status}/{build.cause}: {build.detail}" if build.cause else build.status
        log.info("%s %s (%s): %s", build.name, build.version, build.target, outcome)

"""Mirrors upstream's yanks."""

import logging

from builder.resolve import releases
from builder.store.wheels import Wheels
from builder.upstream import PackageIndex, Project

VANISHED = "no longer listed upstream"
log = logging.getLogger("builder")


def mirror_yanks(project: Project, wheels: Wheels, index: PackageIndex) -> list[str]:
    """Yank and unyank our wheels as the project's page says, and return a line for each change."""
    changes: list[str] = []
    if project.quarantined:  # its wheels are withheld, and its empty page says nothing more
        return changes
    for wheel in wheels.of_project(project.name):
        by_user = wheel.yanked is not None and wheel.yanked_by == "user"
        from_index = any(file.url for file in project.files) or not wheel.private_sdist
        if by_user or wheel.private_sdist != project.private or not from_index:
            continue
        listed = project.release(wheel.version)
        if not listed and project.serial is None and wheel.yanked is None:
            # With no serial to show that the page is current, ask once more.
            listed = index.project(project.name, fresh=True).release(wheel.version)
        source = releases.best_sdist(listed) or next(iter(listed), None)
        reason = source.yanked if source else VANISHED
        if (reason is None) != (wheel.yanked is None):
            wheels.set_yanked(wheel, reason, "upstream")
            changes.append(f"{'unyanked' if reason is None else 'yanked'} {wheel.filename}")
            log.info("%s (%s), as upstream did", changes[-1], wheel.target)
    return changes

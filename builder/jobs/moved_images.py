"""Keeps a target's wheels fit for its image, whose tag may have moved to another system."""

import contextlib

from builder.config import Settings
from builder.errors import MachineError, UsageError
from builder.jobs.observer import Observer
from builder.model import Target
from builder.sandbox import Targets
from builder.store import Store


def check_images(settings: Settings, targets: Targets, store: Store, observer: Observer) -> None:
    """Fetch the image of each target. Raises UsageError if its wheels are for another system."""
    for name in (one for one in settings.targets if one in settings.target):
        # A job that needs the image will report this, and one that is reused can do without.
        with contextlib.suppress(MachineError):
            target, wheel = targets.get(name), store.wheels.newest_of_target(name)
            before = store.records.read(wheel).lock.target if wheel else target
            if _system(before) != _system(target):
                raise UsageError(
                    f"{target.image} is now {_system(target)}, and the wheels of target {name} "
                    f"are for {_system(before)}.",
                    "Name the image by a tag that states both, or by its digest. "
                    "In a config file, give the target a new name.",
                )
        observer.hide(name)


def _system(target: Target) -> str:
    python = target.python_name.removeprefix("python")
    return f"{target.suite} with Python {python} on {target.architecture.machine}"

"""Keeps a target's wheels fit for its image, whose tag may have moved to another system."""

import contextlib

from builder.errors import MachineError, UsageError
from builder.jobs.services import Services
from builder.model.target import Target


def check_images(services: Services) -> None:
    """Fetch the image of each target. Raises UsageError if its wheels are for another system."""
    context, store = services.context, services.store
    for name in context.settings.targets:
        if name not in context.settings.target:
            continue
        # A job that needs the image will report this, and one that is reused can do without.
        with contextlib.suppress(MachineError):
            target, wheel = context.targets.get(name), store.wheels.newest_of_target(name)
            before = store.records.read(wheel).lock.target if wheel else target
            if _system(before) != _system(target):
                raise UsageError(
                    f"{target.image} is now {_system(target)}, and the wheels of target {name} "
                    f"are for {_system(before)}.",
                    "Name the image by a tag that states both, or by its digest. "
                    "In a config file, give the target a new name.",
                )
        services.observer.hide(name)


def _system(target: Target) -> str:
    return f"{target.suite} with Python {target.python_short}"

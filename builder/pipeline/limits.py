"""Puts into words the limit that ended a container."""

from builder.errors import Refusal
from builder.model.causes import LIMIT_SETTINGS, Cause
from builder.model.recipe import Limits
from builder.sandbox.engine import Exit
from builder.text import size


def limit_refusal(ending: Exit, limits: Limits, what: str = "The build") -> Refusal | None:
    """Explain the limit that `what` met, if it met one."""
    if ending.limit is None:
        return None
    if ending.stalled:
        detail = f"{what} hung: it did nothing for five minutes."
        return Refusal(Cause.TIMEOUT, detail, "See what the end of its log was waiting for.")
    did = {
        Cause.TIMEOUT: f"ran past the time limit of {limits.time:g} s",
        Cause.OUT_OF_MEMORY: f"ran out of memory, with {size(limits.memory)} allowed",
        Cause.DISK_LIMIT: f"filled its {size(limits.disk)} of disk",
        Cause.LOG_LIMIT: f"wrote more than {size(limits.log)} of log",
        Cause.PROCESS_LIMIT: f"started more than {limits.processes} processes",
        Cause.WRONG_WHEEL: f"left several wheels, or one over {size(limits.wheel)}",
    }[ending.limit]
    setting = LIMIT_SETTINGS.get(ending.limit, "wheel")
    remedy = f"If it really needs more, raise limits.{setting} in the config or in a recipe."
    return Refusal(ending.limit, f"{what} {did}.", remedy)
